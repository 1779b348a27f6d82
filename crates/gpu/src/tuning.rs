//! What searches for the fastest kernels have found, in a form that can outlast the device.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::channel::mpsc;

/// A search's question, which names the adapter, and its answer. Both are text that only this crate reads, and an
/// answer that it no longer understands is searched for again.
pub type Tuned = (String, String);

/// Clones share it.
#[derive(Debug, Clone, Default)]
pub struct Tuning {
    known: Arc<Mutex<BTreeMap<String, String>>>,
    listener: Option<mpsc::UnboundedSender<Tuned>>,
}

impl Tuning {
    /// One that starts from `known`, and what is found from now on.
    pub fn watched(known: impl IntoIterator<Item = Tuned>) -> (Self, mpsc::UnboundedReceiver<Tuned>) {
        let (listener, found) = mpsc::unbounded();
        (Self { known: Arc::new(Mutex::new(known.into_iter().collect())), listener: Some(listener) }, found)
    }

    pub(crate) fn recall(&self, question: &str) -> Option<String> {
        self.known().get(question).cloned()
    }

    pub(crate) fn note(&self, question: String, answer: String) {
        self.known().insert(question.clone(), answer.clone());
        self.listener.iter().for_each(|listener| drop(listener.unbounded_send((question.clone(), answer.clone()))));
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
