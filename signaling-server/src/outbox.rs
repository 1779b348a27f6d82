//! What waits to be written to one socket.
//!
//! Each sender has a lane of its own, and lanes take turns. So a sender never waits for a slow receiver, and a flood
//! fills only its own lane and delays others by one message.

use std::{
    collections::{HashMap, VecDeque},
    sync::Mutex,
};

use axum::extract::ws::Message;
use tabswarm_protocol::signal::{Event, RELAY_WINDOW_BYTES, Reason, Refusal, SocketId};
use tokio::sync::Notify;

use crate::{clients::Lease, lock, refusal};

/// A receiver with less than this waiting is keeping up.
const KEEPING_UP_BYTES: usize = 128 * 1024;

/// What a queued message costs besides its own bytes.
const OVERHEAD_BYTES: usize = 128;

pub enum Outgoing {
    /// From another peer, with the buffer space that it holds.
    Forwarded {
        message: Message,
        bytes: usize,
        _space: [Lease; 2],
    },
    /// From the server, about the lane's peer.
    Notice(Box<Event>),
    /// Made when it is written, so that its credentials are fresh.
    IceServers,
    Ping,
}

pub struct Outbox {
    state: Mutex<State>,
    max_notices: usize,
    has_mail: Notify,
    is_closed: Notify,
}

#[derive(Default)]
struct State {
    lanes: HashMap<SocketId, Lane>,
    turns: VecDeque<SocketId>,
    bytes: usize,
    notices: usize,
    wants_ping: bool,
    farewell: Option<Refusal>,
}

#[derive(Default)]
struct Lane {
    queue: VecDeque<Outgoing>,
    bytes: usize,
    /// Why a message was lost. The lane takes no more until it has drained, so one notice covers them all.
    loss: Option<Refusal>,
}

impl Outbox {
    /// Notices are never dropped, so a socket with more than `max_notices` unread is closed.
    pub fn new(max_notices: usize) -> Self {
        Self { state: Mutex::default(), max_notices, has_mail: Notify::new(), is_closed: Notify::new() }
    }

    /// Queues a peer's message of `len` bytes, or else a notice that it was dropped.
    ///
    /// `reserve` is given the message's cost and whether this receiver is keeping up.
    pub fn forward(
        &self,
        sender: SocketId,
        message: Message,
        len: usize,
        reserve: impl FnOnce(usize, bool) -> Result<[Lease; 2], Refusal>,
    ) -> Result<(), Refusal> {
        let mut state = lock(&self.state);
        let (bytes, is_keeping_up) = (len + OVERHEAD_BYTES, state.bytes < KEEPING_UP_BYTES);
        let lane = state.lane(sender);
        if let Some(loss) = &lane.loss {
            return Err(loss.clone());
        }
        self.has_mail.notify_one();
        match if lane.bytes < RELAY_WINDOW_BYTES { reserve(bytes, is_keeping_up) } else { Err(backlog()) } {
            Ok(space) => {
                lane.queue.push_back(Outgoing::Forwarded { message, bytes, _space: space });
                lane.bytes += bytes;
                state.bytes += bytes;
                Ok(())
            }
            Err(refusal) => {
                let notice = Event::Dropped { peer: sender, refusal: refusal.clone() };
                lane.queue.push_back(Outgoing::Notice(Box::new(notice)));
                lane.loss = Some(refusal.clone());
                state.notices += 1;
                Err(refusal)
            }
        }
    }

    /// Queues the server's own word about `peer`, behind what that peer has sent.
    pub fn notify(&self, peer: SocketId, event: Event) {
        self.push_notice(peer, Outgoing::Notice(Box::new(event)));
    }

    /// Queues fresh ICE servers, ahead of whatever `peer` sends next.
    pub fn renew_ice_servers(&self, peer: SocketId) {
        self.push_notice(peer, Outgoing::IceServers);
    }

    fn push_notice(&self, peer: SocketId, notice: Outgoing) {
        let mut state = lock(&self.state);
        if state.notices >= self.max_notices {
            drop(state);
            return self.close(refusal(Reason::Backlog, "this peer reads too slowly to follow the server; reconnect"));
        }
        let queue = &mut state.lane(peer).queue;
        if !matches!((queue.back(), &notice), (Some(Outgoing::Notice(last)), Outgoing::Notice(new)) if last == new) {
            queue.push_back(notice);
            state.notices += 1;
            self.has_mail.notify_one();
        }
    }

    /// Sends a ping ahead of everything queued.
    pub fn ping(&self) {
        lock(&self.state).wants_ping = true;
        self.has_mail.notify_one();
    }

    /// Ends the socket's session, with `farewell` as the last word.
    pub fn close(&self, farewell: Refusal) {
        lock(&self.state).farewell.get_or_insert(farewell);
        self.is_closed.notify_one();
    }

    pub async fn closed(&self) -> Refusal {
        loop {
            if let Some(farewell) = lock(&self.state).farewell.clone() {
                return farewell;
            }
            self.is_closed.notified().await;
        }
    }

    pub async fn next(&self) -> Outgoing {
        loop {
            if let Some(outgoing) = lock(&self.state).pop() {
                return outgoing;
            }
            self.has_mail.notified().await;
        }
    }
}

impl State {
    /// The caller must leave the lane with something in it.
    fn lane(&mut self, peer: SocketId) -> &mut Lane {
        self.lanes.entry(peer).or_insert_with(|| {
            self.turns.push_back(peer);
            Lane::default()
        })
    }

    fn pop(&mut self) -> Option<Outgoing> {
        if std::mem::take(&mut self.wants_ping) {
            return Some(Outgoing::Ping);
        }
        let peer = self.turns.pop_front()?;
        let lane = self.lanes.get_mut(&peer)?;
        let outgoing = lane.queue.pop_front()?;
        if let Outgoing::Forwarded { bytes, .. } = outgoing {
            lane.bytes -= bytes;
            self.bytes -= bytes;
        } else {
            self.notices -= 1;
        }
        if lane.queue.is_empty() {
            self.lanes.remove(&peer);
        } else {
            self.turns.push_back(peer);
        }
        Some(outgoing)
    }
}

pub fn backlog() -> Refusal {
    refusal(Reason::Backlog, "the server dropped messages because their receiver is too far behind; link again")
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use matchbox_protocol::PeerEvent;

    use super::*;
    use crate::clients::Gauge;

    fn id(n: u128) -> SocketId {
        SocketId(uuid::Uuid::from_u128(n))
    }

    fn send(outbox: &Outbox, sender: u128, text: &str, len: usize) -> Result<(), Refusal> {
        let space = [(); 2].map(|()| Gauge::default().lease(0, 0).unwrap());
        outbox.forward(id(sender), Message::text(text), len, |_, _| Ok(space))
    }

    fn drain(outbox: &Outbox) -> Vec<String> {
        let describe = |outgoing| match outgoing {
            Outgoing::Forwarded { message, .. } => message.to_text().unwrap().to_owned(),
            _ => "notice".to_owned(),
        };
        std::iter::from_fn(|| outbox.next().now_or_never()).map(describe).collect()
    }

    #[test]
    fn a_flood_delays_others_by_one_message() {
        let outbox = Outbox::new(10);
        (0..1000).for_each(|_| send(&outbox, 1, "flood", 100).unwrap());
        send(&outbox, 2, "offer", 100).unwrap();
        assert_eq!(drain(&outbox)[..3], ["flood", "offer", "flood"]);
    }

    #[test]
    fn a_full_lane_gives_one_notice_and_spares_the_others() {
        let outbox = Outbox::new(10);
        send(&outbox, 1, "big", RELAY_WINDOW_BYTES).unwrap();
        (0..100).for_each(|_| assert_eq!(send(&outbox, 1, "lost", 1), Err(backlog())));
        send(&outbox, 2, "other", 1).unwrap();
        assert_eq!(drain(&outbox), ["big", "other", "notice"]);
        assert_eq!(send(&outbox, 1, "again", 1), Ok(()));
    }

    #[test]
    fn unread_notices_close_the_socket() {
        let outbox = Outbox::new(10);
        let tell = |n| outbox.notify(id(n), Event::Matchbox(PeerEvent::PeerLeft(id(n))));
        (0..100).for_each(|_| tell(0));
        assert_eq!(outbox.closed().now_or_never(), None);
        (0..100).for_each(tell);
        assert_eq!(outbox.closed().now_or_never().unwrap().reason, Reason::Backlog);
    }
}
