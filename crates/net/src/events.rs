//! What a node tells its owner.

use std::{
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::{Stream, StreamExt, channel::mpsc::UnboundedReceiver, stream::FusedStream};
use serde::Serialize;
use tabswarm_protocol::{ErrorCode, PeerId, SwarmError};

use crate::{Farewell, Lane, Node, link::Link};

/// For each peer the order is `Linked`, any messages, `Unlinked`, and perhaps the same again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// The peer has proved its identity, and a volunteer the secret too.
    Linked {
        peer: PeerId,
        route: Route,
    },
    /// A relayed link has become direct. No message is lost.
    Rerouted {
        peer: PeerId,
        route: Route,
    },
    Message {
        peer: PeerId,
        lane: Lane,
        message: Bytes,
    },
    /// Messages that were still queued are lost.
    Unlinked {
        peer: PeerId,
        reason: SwarmError,
    },
    /// The server is out of reach. Direct links live on, and the node keeps trying.
    SignalingDown(SwarmError),
    SignalingUp,
    /// The node has closed itself, because trying again would not help. This is the last event.
    Ended(SwarmError),
}

/// The way that a link's frames take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    /// WebRTC, through TURN if need be.
    Direct,
    /// The signaling server's WebSocket.
    Relay,
}

/// An event, and the link that it is about.
pub(crate) type Queued = (Event, Option<Rc<Link>>);

/// A node's events. Taking a message grants its sender more credit, so a slow reader slows the senders.
///
/// The stream ends when the node has closed, and dropping it closes the node.
pub struct Events {
    pub(crate) node: Node,
    pub(crate) queue: UnboundedReceiver<Queued>,
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        while let Some((event, link)) = ready!(self.queue.poll_next_unpin(context)) {
            let announced = &self.node.0.announced;
            match (&event, link) {
                (Event::Linked { peer, .. }, Some(link)) => drop(announced.borrow_mut().insert(*peer, link)),
                (Event::Unlinked { peer, .. }, _) => drop(announced.borrow_mut().remove(peer)),
                (Event::Message { peer, lane, message }, Some(link)) => {
                    link.release(*lane, message.len());
                    if !announced.borrow().contains_key(peer) {
                        continue;
                    }
                }
                _ => {}
            }
            return Poll::Ready(Some(event));
        }
        Poll::Ready(None)
    }
}

impl FusedStream for Events {
    fn is_terminated(&self) -> bool {
        self.queue.is_terminated()
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        let reason = SwarmError::new(ErrorCode::Closed, "the other side has stopped");
        self.node.0.begin_closing(&Farewell { reason, is_final: false });
    }
}
