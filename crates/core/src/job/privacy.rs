//! Sparing the coordinator's own device the hashes, which only other peers need.
//!
//! Large inputs may come under [names](ArrayRef::name), and are hashed once a volunteer is to have a piece. Until then
//! a large result is *private*: it has a name too, so nothing can be compared with it.

use std::{ops::Range, sync::Arc};

use tabswarm_protocol::{ArrayRef, PeerId, limits::LEAST_NAMED_BYTES};

use super::{
    Job,
    piece::{Piece, Scrutiny},
};
use crate::{Action, Check, Finding, JobPlan, PieceKind, PieceOutcome, context::Context, peer::Peer};

/// How a job's inputs are known.
#[derive(Debug)]
pub(super) enum Labels {
    Hashes,
    Names,
    /// The driver is hashing them.
    Awaited,
    /// The job's plan has hashes now, and this device goes on with the names that it knows.
    Both(Arc<JobPlan>),
}

impl Labels {
    pub fn of(plan: &JobPlan) -> Self {
        if plan.named_bytes() > 0 { Self::Names } else { Self::Hashes }
    }
}

impl Job {
    /// Whether the peer can be sent a piece now. If not, the inputs are hashed for it.
    pub(super) fn make_ready_for(&mut self, cx: &mut Context, peer: PeerId) -> bool {
        if !cx.peers[&peer].is_local() && matches!(self.labels, Labels::Names) {
            self.labels = Labels::Awaited;
            cx.act(Action::HashInputs { job: self.id });
        }
        !self.awaits_hashes(&cx.peers[&peer])
    }

    pub(super) fn awaits_hashes(&self, peer: &Peer) -> bool {
        !peer.is_local() && matches!(self.labels, Labels::Awaited)
    }

    pub fn on_hashed(&mut self, cx: &mut Context, inputs: Vec<ArrayRef>) {
        if !matches!(self.labels, Labels::Awaited) {
            return;
        }
        let plan = Arc::new(self.plan.with_inputs(inputs));
        cx.forget_input_user(self.inputs_id());
        self.costs.replan(plan.clone());
        self.crew.replan(plan.clone(), self.costs.footprint);
        self.labels = Labels::Both(std::mem::replace(&mut self.plan, plan));
        cx.note_input_user(self.inputs_id());
        self.cursor.homes = None;
        cx.has_new_work = true;
    }

    /// With the inputs as the peer knows them.
    pub(super) fn plan_for(&self, peer: &Peer) -> &Arc<JobPlan> {
        match &self.labels {
            Labels::Both(named) if peer.is_local() => named,
            _ => &self.plan,
        }
    }

    /// Whether a new attempt at `units` is to have a private result.
    pub(super) fn is_private(&self, peer: &Peer, units: &Range<u64>, kind: PieceKind) -> bool {
        peer.is_local()
            && kind == PieceKind::Work
            && self.crew.shares.keys().all(|&id| id == peer.id)
            && self.plan.task.max_result_bytes(units.clone()) >= LEAST_NAMED_BYTES
    }

    /// Leaves the piece to the private answer of `lease`, and says whether it could. Others may have raced for it.
    pub(super) fn clear_for_private_answer(&mut self, cx: &mut Context, piece: &mut Piece, lease: u64) -> bool {
        let is_taken = piece.asked.is_some() || piece.climb.is_some() || piece.has_conflicted;
        self.end_attempts(cx, piece, PieceOutcome::Cancelled, |attempt| (attempt.lease == lease) == is_taken);
        if is_taken {
            return false;
        }
        self.call_off_audit(piece);
        (piece.draw, piece.scrutiny) = (None, Scrutiny::None);
        true
    }

    /// A proof is for others' work. The user's own check sees every result.
    pub(super) fn waive_proof(&self, piece: &mut Piece, index: usize) {
        if self.plan.verify.check == Some(Check::Proof) {
            piece.checks.push((piece.claim(index).digest, Finding::Passed));
        }
    }
}
