//! Waiting for state that other tasks on this thread change.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    rc::Rc,
    task::{Poll, Waker},
};

/// Asks a [`Device::run`](crate::Device::run) to stop. Clones share one flag.
#[derive(Debug, Clone, Default)]
pub struct Cancel(Rc<(Cell<bool>, Signal)>);

impl Cancel {
    pub fn new() -> Self {
        Self::default()
    }

    /// The run submits nothing more, and ends at once with `PieceError::Cancelled`.
    pub fn cancel(&self) {
        self.0.0.set(true);
        self.0.1.notify();
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.0.get()
    }

    pub async fn cancelled(&self) {
        self.0.1.until(|| self.is_cancelled().then_some(())).await;
    }
}

/// Wakes the tasks that wait for some condition, so that they look again.
#[derive(Debug, Default)]
pub(crate) struct Signal(RefCell<Vec<Waker>>);

impl Signal {
    pub fn notify(&self) {
        self.0.take().into_iter().for_each(Waker::wake);
    }

    /// The first value that `look` gives.
    pub async fn until<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        poll_fn(|context| {
            if let Some(value) = look() {
                return Poll::Ready(value);
            }
            let mut wakers = self.0.borrow_mut();
            if !wakers.iter().any(|waker| waker.will_wake(context.waker())) {
                wakers.push(context.waker().clone());
            }
            Poll::Pending
        })
        .await
    }
}
