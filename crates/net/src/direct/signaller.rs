//! A matchbox signaller made of two queues.

use std::sync::{Mutex, PoisonError};

use futures::{
    StreamExt,
    channel::mpsc::{UnboundedReceiver, UnboundedSender},
    future,
};
use matchbox_socket::{
    PeerEvent, PeerRequest, PeerSignal, SignalingError, Signaller, SignallerBuilder, async_trait::async_trait,
};

/// It never fails or ends: matchbox panics if signaling stops during a handshake.
#[derive(Debug)]
pub struct MemorySignaller {
    events: UnboundedReceiver<PeerEvent>,
    signals: UnboundedSender<PeerSignal>,
}

impl MemorySignaller {
    pub fn builder(
        events: UnboundedReceiver<PeerEvent>,
        signals: UnboundedSender<PeerSignal>,
    ) -> impl SignallerBuilder {
        Once(Mutex::new(Some(Self { events, signals })))
    }
}

#[cfg_attr(target_arch = "wasm32", async_trait(?Send))]
#[cfg_attr(not(target_arch = "wasm32"), async_trait)]
impl Signaller for MemorySignaller {
    async fn send(&mut self, request: PeerRequest) -> Result<(), SignalingError> {
        if let PeerRequest::Signal { data, .. } = request {
            self.signals.unbounded_send(data).ok();
        }
        Ok(())
    }

    async fn next_message(&mut self) -> Result<PeerEvent, SignalingError> {
        match self.events.next().await {
            Some(event) => Ok(event),
            None => future::pending().await,
        }
    }
}

#[derive(Debug)]
struct Once(Mutex<Option<MemorySignaller>>);

#[cfg_attr(target_arch = "wasm32", async_trait(?Send))]
#[cfg_attr(not(target_arch = "wasm32"), async_trait)]
impl SignallerBuilder for Once {
    async fn new_signaller(&self, _: Option<u16>, _: String) -> Result<Box<dyn Signaller>, SignalingError> {
        match self.0.lock().unwrap_or_else(PoisonError::into_inner).take() {
            Some(signaller) => Ok(Box::new(signaller)),
            None => Err(SignalingError::UserImplementationError("a link has one signaller".into())),
        }
    }
}
