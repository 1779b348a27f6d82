//! A WebRTC connection to one peer: a matchbox socket of its own, signaled from memory.
//!
//! matchbox cannot close one of a socket's peers, and one bad signal stops the whole socket. With a socket for each
//! link, dropping it ends that link alone.

#[cfg_attr(target_arch = "wasm32", path = "web.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "native.rs")]
mod guard;
mod signaller;

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::{
    StreamExt,
    channel::mpsc::{self, UnboundedReceiver, UnboundedSender},
};
use matchbox_socket::{MessageLoopFuture, PeerEvent, PeerSignal, PeerState, WebRtcChannel, WebRtcSocket};
use tabswarm_protocol::{
    handshake::Setup,
    signal::{IceServer, SocketId},
};

use self::{guard::Guard, signaller::MemorySignaller};
use crate::Lane;

/// A machine offers a few candidates for each interface. More would only make us probe addresses of a peer's choice.
const MAX_CANDIDATES: usize = 64;

pub enum DirectEvent {
    /// To pass to the other side.
    Signal(Setup),
    Opened,
    Frame(Bytes),
    /// The connection has ended, or will never open.
    Closed,
}

pub struct Direct {
    // The guard goes first, so that the connection's handlers are gone before the channels that they write to.
    guard: Guard,
    message_loop: MessageLoopFuture,
    socket: WebRtcSocket,
    channels: [WebRtcChannel; 2],
    senders: [UnboundedSender<(SocketId, Bytes)>; 2],
    to_socket: UnboundedSender<PeerEvent>,
    from_socket: UnboundedReceiver<PeerSignal>,
    is_offerer: bool,
    is_open: bool,
    is_closed: bool,
    /// Candidates that came before the offer or answer, which a native socket would drop. `None` after it.
    early_candidates: Option<Vec<String>>,
    candidate_count: usize,
}

impl Direct {
    /// `None` where no connection can be made, as in a browser with WebRTC turned off or too many connections.
    pub fn start(is_offerer: bool, ice_servers: &[IceServer]) -> Option<Self> {
        let (to_socket, events) = mpsc::unbounded();
        let (signals, from_socket) = mpsc::unbounded();
        let (guard, ice_server) = Guard::new(ice_servers, signals.clone())?;
        let (mut socket, message_loop) = WebRtcSocket::builder("")
            .signaller_builder(Arc::new(MemorySignaller::builder(events, signals)))
            .ice_server(ice_server)
            .signaling_keep_alive_interval(None)
            .add_reliable_channel()
            .add_reliable_channel()
            .build();
        if is_offerer {
            to_socket.unbounded_send(PeerEvent::NewPeer(remote())).ok()?;
        }
        let channels = [socket.take_channel(0).ok()?, socket.take_channel(1).ok()?];
        Some(Self {
            guard,
            message_loop,
            socket,
            senders: channels.each_ref().map(WebRtcChannel::sender_clone),
            channels,
            to_socket,
            from_socket,
            is_offerer,
            is_open: false,
            is_closed: false,
            early_candidates: Some(Vec::new()),
            candidate_count: 0,
        })
    }

    /// Takes the other side's description or candidate. Any that is out of turn is ignored.
    pub fn handle_setup(&mut self, setup: Setup) {
        let description = match setup {
            Setup::Offer(sdp) if !self.is_offerer => PeerSignal::Offer(sdp),
            Setup::Answer(sdp) if self.is_offerer => PeerSignal::Answer(sdp),
            Setup::Candidate(candidate) if self.candidate_count < MAX_CANDIDATES => {
                self.candidate_count += 1;
                match &mut self.early_candidates {
                    Some(early) => early.push(candidate),
                    None => self.pass(PeerSignal::IceCandidate(candidate)),
                }
                return;
            }
            _ => return,
        };
        if let Some(early) = self.early_candidates.take() {
            self.pass(description);
            early.into_iter().for_each(|candidate| self.pass(PeerSignal::IceCandidate(candidate)));
        }
    }

    pub fn send(&self, lane: Lane, frame: Bytes) {
        // This fails only once the message loop has ended, which `poll_event` reports.
        self.senders[lane as usize].unbounded_send((remote(), frame)).ok();
    }

    /// Lets the socket work. Call it on every wake, then take the events.
    pub fn drive(&mut self, context: &mut Context<'_>) {
        self.is_closed = self.is_closed || self.guard.poll(&mut self.message_loop, context).is_ready();
    }

    pub fn poll_event(&mut self, context: &mut Context<'_>) -> Option<DirectEvent> {
        if let Poll::Ready(Some(signal)) = self.from_socket.poll_next_unpin(context) {
            return Some(DirectEvent::Signal(match signal {
                PeerSignal::Offer(sdp) => Setup::Offer(sdp),
                PeerSignal::Answer(sdp) => Setup::Answer(sdp),
                PeerSignal::IceCandidate(candidate) => Setup::Candidate(candidate),
            }));
        }
        match self.socket.poll_next_unpin(context) {
            Poll::Ready(Some((_, PeerState::Connected))) => {
                self.is_open = true;
                return Some(DirectEvent::Opened);
            }
            Poll::Ready(_) => self.is_closed = true,
            Poll::Pending => {}
        }
        // One channel can receive before both are open, and until then the socket would drop our answers.
        for channel in self.channels.iter_mut().filter(|_| self.is_open) {
            if let Poll::Ready(Some((_, frame))) = channel.poll_next_unpin(context) {
                return Some(DirectEvent::Frame(frame));
            }
        }
        self.is_closed.then_some(DirectEvent::Closed)
    }

    fn pass(&self, data: PeerSignal) {
        self.to_socket.unbounded_send(PeerEvent::Signal { sender: remote(), data }).ok();
    }
}

/// The socket's name for its only peer.
fn remote() -> SocketId {
    SocketId(Default::default())
}
