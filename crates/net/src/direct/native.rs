//! Guards a native matchbox socket, which unwraps the results of reading a peer's SDP.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    task::{Context, Poll},
};

use futures::channel::mpsc::UnboundedSender;
use matchbox_socket::{MessageLoopFuture, PeerSignal, RtcIceServerConfig};
use tabswarm_protocol::signal::IceServer;

pub struct Guard;

impl Guard {
    /// Also gives the one ICE server entry that matchbox takes. A native socket signals its own candidates.
    pub fn new(ice_servers: &[IceServer], _: UnboundedSender<PeerSignal>) -> Option<(Self, RtcIceServerConfig)> {
        let is_udp = |url: &&String| url.starts_with("stun:") || (url.starts_with("turn:") && !url.ends_with("=tcp"));
        let config = RtcIceServerConfig {
            urls: ice_servers.iter().flat_map(|server| &server.urls).filter(is_udp).cloned().collect(),
            username: ice_servers.iter().find_map(|server| server.username.clone()),
            credential: ice_servers.iter().find_map(|server| server.credential.clone()),
        };
        Some((Self, config))
    }

    /// Ready once the socket is of no more use. Do not poll again then: a panic may have left it in any state.
    pub fn poll(&mut self, message_loop: &mut MessageLoopFuture, context: &mut Context<'_>) -> Poll<()> {
        catch_unwind(AssertUnwindSafe(|| message_loop.as_mut().poll(context).map(drop))).unwrap_or(Poll::Ready(()))
    }
}
