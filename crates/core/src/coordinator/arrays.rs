//! The arrays that stay in the swarm: who makes them, who waits for them, who holds them and whose word they rest on.

use std::collections::{BTreeMap, BTreeSet};

use tabswarm_protocol::{ArrayRef, ErrorCode, Hash, JobNumber, PeerId, SwarmError};

use super::{Action, ArrayId, ensure};
use crate::{Reliance, context::Context};

#[derive(Debug, Default)]
pub(super) struct Arrays {
    entries: BTreeMap<ArrayId, Entry>,
    /// The chunks of the arrays that are made.
    by_chunk: BTreeSet<(Hash, ArrayId)>,
}

#[derive(Debug)]
struct Entry {
    state: State,
    /// Complete once its maker has succeeded.
    reliance: Reliance,
    /// The jobs that bind it and are not yet being prepared.
    users: BTreeSet<JobNumber>,
    holders: BTreeSet<PeerId>,
    is_released: bool,
}

#[derive(Debug)]
enum State {
    Awaited,
    Made(ArrayRef),
    Lost(SwarmError),
}

impl Arrays {
    /// Enters an array that is yet to be made.
    pub fn expect(&mut self, id: ArrayId) {
        let (reliance, users, holders) = Default::default();
        self.entries.insert(id, Entry { state: State::Awaited, reliance, users, holders, is_released: false });
    }

    pub fn add_reliance(&mut self, id: ArrayId, reliance: &Reliance) {
        self.entries.entry(id).and_modify(|entry| entry.reliance.include(reliance));
    }

    /// Gives the jobs that wait for it. It may be made again under other labels, but one that was lost stays lost.
    pub fn make(&mut self, cx: &mut Context, id: ArrayId, contents: ArrayRef) -> Vec<JobNumber> {
        let Some(entry) = self.entries.get_mut(&id).filter(|entry| !matches!(entry.state, State::Lost(_))) else {
            return Vec::new();
        };
        unindex(&mut self.by_chunk, id, &entry.state);
        self.by_chunk.extend(contents.chunks.iter().map(|chunk| (chunk.hash, id)));
        entry.holders = holders_of(cx, &contents);
        if !entry.holders.is_empty() {
            entry.announce_holders(cx, id);
        }
        entry.state = State::Made(contents);
        entry.users.iter().copied().collect()
    }

    /// Gives the jobs that wait for it. The first error stands.
    pub fn lose(&mut self, cx: &mut Context, id: ArrayId, error: SwarmError) -> Vec<JobNumber> {
        let Some(entry) = self.entries.get_mut(&id).filter(|entry| !matches!(entry.state, State::Lost(_))) else {
            return Vec::new();
        };
        unindex(&mut self.by_chunk, id, &std::mem::replace(&mut entry.state, State::Lost(error.clone())));
        (entry.reliance, entry.holders) = Default::default();
        cx.act(Action::ArrayLost { array: id, error });
        entry.users.iter().copied().collect()
    }

    /// What the array rests on if it is made, and `None` while it is awaited.
    pub fn readiness(&self, id: ArrayId) -> Result<Option<&Reliance>, SwarmError> {
        let entry = self.entries.get(&id).ok_or_else(array_released)?;
        match &entry.state {
            State::Awaited => Ok(None),
            State::Made(_) => Ok(Some(&entry.reliance)),
            State::Lost(error) => Err(error.clone()),
        }
    }

    pub fn reliances(&self) -> impl Iterator<Item = (ArrayId, &Reliance)> {
        self.entries.iter().map(|(&id, entry)| (id, &entry.reliance))
    }

    pub fn add_user(&mut self, id: ArrayId, job: JobNumber) -> Result<(), SwarmError> {
        let entry = self.entries.get_mut(&id).filter(|entry| !entry.is_released).ok_or_else(array_released)?;
        entry.users.insert(job);
        Ok(())
    }

    pub fn remove_user(&mut self, cx: &mut Context, id: ArrayId, job: JobNumber) {
        self.change(cx, id, |entry| _ = entry.users.remove(&job));
    }

    pub fn release(&mut self, cx: &mut Context, id: ArrayId) {
        self.change(cx, id, |entry| entry.is_released = true);
    }

    /// Brings the holders up to date with the chunks that peers have gained and lost.
    pub fn follow_chunks(&mut self, cx: &mut Context) {
        let arrays_with = |hash| self.by_chunk.range((hash, ArrayId(0))..=(hash, ArrayId(u64::MAX)));
        let touched =
            cx.moved_chunks.drain(..).flat_map(|(peer, hash)| arrays_with(hash).map(move |&(_, id)| (id, peer)));
        for (id, peer) in touched.collect::<BTreeSet<_>>() {
            let Some(entry) = self.entries.get_mut(&id) else { continue };
            let is_holder = matches!(&entry.state, State::Made(contents) if holds(cx, peer, contents));
            if if is_holder { entry.holders.insert(peer) } else { entry.holders.remove(&peer) } {
                entry.announce_holders(cx, id);
            }
        }
    }

    pub fn validate(&self, cx: &Context, is_waiting: impl Fn(JobNumber) -> bool) -> Result<(), String> {
        for entry in self.entries.values() {
            ensure!(!(entry.is_released && entry.users.is_empty()));
            ensure!(entry.users.iter().all(|&job| is_waiting(job)));
            if let State::Made(contents) = &entry.state {
                ensure!(entry.holders == holders_of(cx, contents));
            }
        }
        Ok(())
    }

    fn change(&mut self, cx: &mut Context, id: ArrayId, change: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        change(entry);
        if entry.is_released && entry.users.is_empty() {
            unindex(&mut self.by_chunk, id, &entry.state);
            self.entries.remove(&id);
            cx.act(Action::DropArray { array: id });
        }
    }
}

impl Entry {
    fn announce_holders(&self, cx: &mut Context, array: ArrayId) {
        cx.act(Action::HoldersChanged { array, peers: self.holders.iter().copied().collect() });
    }
}

/// The error for any use of an array after its release.
pub fn array_released() -> SwarmError {
    SwarmError::new(ErrorCode::ArrayGone, "the array was released; store it again, or release it later")
}

fn unindex(by_chunk: &mut BTreeSet<(Hash, ArrayId)>, id: ArrayId, state: &State) {
    if let State::Made(contents) = state {
        contents.chunks.iter().for_each(|chunk| _ = by_chunk.remove(&(chunk.hash, id)));
    }
}

fn holders_of(cx: &Context, contents: &ArrayRef) -> BTreeSet<PeerId> {
    cx.peers.keys().copied().filter(|&peer| holds(cx, peer, contents)).collect()
}

fn holds(cx: &Context, peer: PeerId, contents: &ArrayRef) -> bool {
    let peer = cx.peers.get(&peer).filter(|peer| !peer.is_local() && !contents.chunks.is_empty());
    // Chunks mostly arrive in order, so the last is the quickest to be found missing.
    peer.is_some_and(|peer| contents.chunks.iter().rev().all(|chunk| peer.holds(&chunk.hash)))
}
