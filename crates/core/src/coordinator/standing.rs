//! Spreading what one job, or an earlier run, has found out about a peer.

use std::sync::Arc;

use tabswarm_protocol::{ErrorCode, Message, PeerId, SwarmError};

use super::{Action, ArrayId, Coordinator};
use crate::{Reliance, Standing};

impl Coordinator {
    /// Says whether that was news. A conviction ends the peer's part in every job, and voids what rests on its word.
    pub(super) fn lower_standing(&mut self, id: PeerId, standing: Standing) -> bool {
        let is_trusted = self.roster.is_trusted(id) || self.cx.trusted.contains(&id);
        if is_trusted || standing <= self.standing(id) {
            return false;
        }
        Arc::make_mut(&mut self.standings).insert(id, standing);
        if let Some(peer) = self.cx.peers.get_mut(&id) {
            peer.standing = standing;
            if peer.is_admitted() && peer.is_convicted() {
                self.cx.send(id, Message::Rejected);
            }
            self.cx.act(Action::PeersChanged);
        }
        if standing == Standing::Convicted {
            for job in self.queue.started.clone() {
                self.with_job(job, |job, _| job.reject(id));
            }
            self.void_derived();
        }
        true
    }

    /// Has an array rest on more, and with it the unfinished jobs that bind it.
    pub(super) fn add_reliance(&mut self, array: ArrayId, reliance: &Reliance) {
        self.arrays.add_reliance(array, reliance);
        self.dependencies.add_reliance(array, reliance);
        self.void_derived();
    }

    /// Loses the arrays, and fails the jobs, that hold or bind work for which only convicted peers vouched.
    fn void_derived(&mut self) {
        let arrays = self.arrays.reliances().filter_map(|(id, reliance)| Some((id, self.why_void(reliance)?)));
        for (id, error) in arrays.collect::<Vec<_>>() {
            self.lose_array(id, error);
        }
        let jobs = self.dependencies.iter().filter_map(|(id, job)| Some((id, self.why_void(&job.reliance)?)));
        for (id, error) in jobs.collect::<Vec<_>>() {
            self.abort(id, error);
        }
    }

    pub(super) fn why_void(&self, reliance: &Reliance) -> Option<SwarmError> {
        let peer = reliance.void_group(|&peer| self.standing(peer) == Standing::Convicted)?.first()?;
        let message = format!(
            "the array holds work of peer {peer}, which has since been caught returning wrong results; run the jobs that made it again"
        );
        Some(SwarmError::new(ErrorCode::ArrayGone, message))
    }

    pub(super) fn pardon(&mut self, id: PeerId) {
        if Arc::make_mut(&mut self.standings).remove(&id).is_none() {
            return;
        }
        self.cx.act(Action::StandingChanged { peer: id, standing: Standing::Good });
        // Its worker has been told that no more work will come, and a new link starts that afresh.
        if self.cx.peers.contains_key(&id) {
            self.part_with(id, 0);
            self.cx.act(Action::Disconnect { peer: id });
        }
    }

    pub(super) fn standing(&self, id: PeerId) -> Standing {
        self.standings.get(&id).copied().unwrap_or_default()
    }

    pub(super) fn convicts(&self) -> impl Iterator<Item = PeerId> {
        self.standings.iter().filter(|&(_, &standing)| standing == Standing::Convicted).map(|(&id, _)| id)
    }
}
