//! A job's progress, in a form that outlives its coordinator.

use serde::{Deserialize, Serialize};
use tabswarm_protocol::{ErrorCode, SwarmError};

use super::{Job, audit::Audits, lots::Lots, share::Share};
use crate::{Action, PeerReport, context::Context, ranges::len};

/// The first byte of an encoded snapshot. Its layout is that of the types below, in postcard.
const VERSION: u8 = 1;

/// Which units each lot holds, whose work they are, and how far they have been checked.
///
/// It holds the draws to come, so it should not be shown to volunteers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobSnapshot {
    units: u64,
    lots: Lots,
    audits: Audits,
    peers: Vec<PeerReport>,
    answered_items: u64,
}

impl JobSnapshot {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![VERSION]).expect("every snapshot has an encoding")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, SwarmError> {
        match bytes.split_first() {
            Some((&VERSION, rest)) => match postcard::take_from_bytes(rest) {
                Ok((snapshot, [])) => Ok(snapshot),
                _ => Err(invalid("is damaged")),
            },
            Some(_) => Err(invalid("was written by another version of tabswarm")),
            None => Err(invalid("is empty")),
        }
    }

    /// The items that it holds.
    pub fn done_items(&self) -> u64 {
        self.lots.items
    }
}

impl Job {
    /// Holds back merges until a snapshot is taken, which is as soon as those under way are answered.
    pub fn request_snapshot(&mut self) {
        self.held_merges.get_or_insert_default();
    }

    /// Takes a snapshot if one is wanted and can be, and says whether it did.
    pub(super) fn take_snapshot(&mut self, cx: &mut Context) -> bool {
        let Some(held) = self.held_merges.take_if(|_| self.merges_under_way == 0) else { return false };
        self.dirty.extend(held);
        let mut audits = self.audits.clone();
        self.pieces.values().filter_map(|piece| piece.recalled.clone()).for_each(|record| audits.put(record));
        if !self.plan.is_exact {
            audits.forget_all();
        }
        let snapshot = JobSnapshot {
            units: self.plan.task.units(),
            lots: self.lots.clone(),
            audits,
            peers: self.shares.values().map(|share| share.report.clone()).collect(),
            answered_items: self.answered_items,
        };
        cx.act(Action::Snapshot { job: self.id, snapshot: Box::new(snapshot) });
        true
    }

    pub(super) fn restore(&mut self, snapshot: JobSnapshot) -> Result<(), SwarmError> {
        let JobSnapshot { units, lots, audits, peers, answered_items } = snapshot;
        if units != self.plan.task.units() || audits.base_rate != self.audits.base_rate {
            return Err(invalid("belongs to a job of another size or audit rate"));
        }
        for (lot, units) in lots.ranges() {
            if lot >= self.plan.max_lots || !self.uncut.remove(units.clone()) {
                return Err(invalid("is damaged"));
            }
            self.uncut_units -= len(&units);
        }
        self.shares = peers.into_iter().map(|report| (report.id, Share::from_report(report))).collect();
        let is_sound = audits.is_valid()
            && lots.items == lots.total().items
            && lots.items <= self.plan.task.items()
            && audits.records().all(|record| {
                let is_piece = !record.units.is_empty() && record.units.end <= units;
                is_piece && self.plan.is_exact && self.shares.contains_key(&record.peer)
            });
        if !is_sound {
            return Err(invalid("is damaged"));
        }
        (self.restored_items, self.answered_items) = (lots.items, answered_items);
        (self.lots, self.audits) = (lots, audits);
        Ok(())
    }
}

fn invalid(fault: &str) -> SwarmError {
    SwarmError::new(ErrorCode::InvalidCheckpoint, format!("the checkpoint {fault}; delete it to start the job afresh"))
}
