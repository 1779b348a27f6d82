//! Sparing the coordinator's own device the hashes, which only other peers need.
//!
//! Large inputs may come under [names](ArrayRef::name), and are hashed once a volunteer is to have a piece. Until then
//! a large result is *private*: it has a name too, so nothing can be compared with it.
//!
//! The own device reads named inputs straight from the driver's store, and may hold some of which that has no bytes.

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

/// Where the bytes of a job's inputs are.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Whereabouts {
    InStore,
    /// Some are only on the own device, which can bind them whole.
    OnDevice,
    /// The driver is reading them back, or having them made again.
    Awaited,
}

impl Whereabouts {
    pub fn of(plan: &JobPlan) -> Self {
        if plan.has_inputs_on_device { Self::OnDevice } else { Self::InStore }
    }
}

impl Job {
    /// Whether the peer can be sent a piece now. If not, the inputs are fetched or hashed for it.
    pub(super) fn make_ready_for(&mut self, cx: &mut Context, peer: PeerId) -> bool {
        if !cx.peers[&peer].is_local() {
            self.fetch_inputs(cx);
            if self.whereabouts == Whereabouts::InStore && matches!(self.labels, Labels::Names) {
                self.labels = Labels::Awaited;
                cx.act(Action::HashInputs { job: self.id });
            }
        }
        !self.awaits_inputs(&cx.peers[&peer])
    }

    pub(super) fn awaits_inputs(&self, peer: &Peer) -> bool {
        self.whereabouts == Whereabouts::Awaited || (!peer.is_local() && matches!(self.labels, Labels::Awaited))
    }

    /// Has the driver get the bytes that are only on the device, if there are any.
    pub(super) fn fetch_inputs(&mut self, cx: &mut Context) {
        if self.whereabouts == Whereabouts::OnDevice {
            self.whereabouts = Whereabouts::Awaited;
            cx.act(Action::FetchInputs { job: self.id });
        }
    }

    pub fn on_fetched(&mut self, cx: &mut Context) {
        self.whereabouts = Whereabouts::InStore;
        cx.has_new_work = true;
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
