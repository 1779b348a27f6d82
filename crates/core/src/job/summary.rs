//! A job's report.

use std::{collections::BTreeMap, time::Duration};

use super::{
    accumulators::{Accumulators, Tally},
    audit::{Audits, CONFIDENCE},
    cost::{Costs, KeptLocal},
    crew::Crew,
    ladder::Ladder,
    legs::Legs,
};
use crate::{
    JobPlan, PeerReport, Report, ShareStatus, Verdict, Verification, VerifyMode, Waiting, context::Context,
    peer::milliseconds,
};

const LONE_HELPER: &str = "a lone volunteer's work would all have to be confirmed here, which gains nothing; invite a \
    second volunteer, or trust this one";

/// What a job keeps only to tell its user.
#[derive(Debug, Default)]
pub(super) struct Account {
    pub submitted_at: Duration,
    pub waiting: Option<Waiting>,
    /// The items of every result that came in.
    pub answered_items: u64,
    pub restored_items: u64,
    pub restored_verdict: Option<Verdict>,
}

/// What a report is made from. It changes nothing.
pub(super) struct Summary<'a> {
    pub plan: &'a JobPlan,
    pub account: &'a Account,
    pub accumulators: &'a Accumulators,
    pub audits: &'a Audits,
    pub ladder: &'a Ladder,
    pub legs: &'a Legs,
    pub crew: &'a Crew,
    pub costs: &'a Costs,
}

impl Summary<'_> {
    pub fn report(&self, cx: &Context) -> Report {
        let mut tallies = BTreeMap::<_, Tally>::new();
        self.accumulators.tallies().for_each(|(&id, &tally)| tallies.entry(id).or_default().add(tally));
        let peers: Vec<_> = (self.crew.shares.iter())
            .map(|(id, share)| {
                let Tally { items, pieces, .. } = tallies.get(id).copied().unwrap_or_default();
                let status = match () {
                    () if share.is_excluded() => share.report.status,
                    () if share.refusal.is_some() => ShareStatus::Refused,
                    () if cx.peers.contains_key(id) => ShareStatus::Ok,
                    () => ShareStatus::Left,
                };
                PeerReport { items, pieces, status, ..share.report.clone() }
            })
            .collect();
        let total = self.accumulators.total();
        let kept_local = self.costs.kept_local.filter(|kept| !self.crew.shares.contains_key(&kept.peer)).map(explain);
        Report {
            elapsed_ms: milliseconds(cx.now - self.account.submitted_at),
            items: total.items,
            pieces: total.pieces,
            restored_items: self.account.restored_items,
            peers,
            verification: self.verification(&total),
            stayed_local: kept_local
                .or_else(|| (self.costs.had_lone_helper && total.untrusted_pieces == 0).then(|| LONE_HELPER.into())),
            stopped: None,
            non_finite: BTreeMap::new(),
        }
    }

    pub fn verdict(&self, total: &Tally) -> Verdict {
        let is_proved = self.plan.is_proved();
        let has_audits = total.untrusted_pieces > total.unproven_pieces;
        match () {
            () if is_proved => Verdict::Tolerance,
            () if self.plan.verify.mode == VerifyMode::None || total.waived_pieces > 0 => Verdict::Unverified,
            () if total.checked_pieces < total.untrusted_pieces => Verdict::Sampled,
            () if total.unproven_pieces > 0 && !has_audits => Verdict::PeerChecked,
            () if total.rounded_pieces > 0 && !self.plan.needs_bits(false) => Verdict::Tolerance,
            () => Verdict::Exact,
        }
    }

    /// What was checked, for someone who has not read the manual.
    fn sentence(&self, total: &Tally, max_wrong_fraction: f64) -> String {
        let Tally { untrusted_pieces: untrusted, checked_pieces: checked, waived_pieces: waived, .. } = *total;
        let percent = |fraction: f64| format!("{:.0}%", (100.0 * fraction).ceil());
        let audited = untrusted.saturating_sub(total.unproven_pieces);
        // A trusted device's own values are kept, so a piece that it ran may have differed and not be a rounded one.
        let closeness = match () {
            () if total.rounded_pieces + audited == 0 || self.plan.needs_bits(false) => "bit for bit",
            () if self.plan.numerics.is_tolerant && self.ladder.variance.is_none() => "within the job's tolerance",
            () => "within rounding",
        };
        let risk = format!("so up to {} of the result may be wrong", percent(max_wrong_fraction));
        match self.verdict(total) {
            _ if total.pieces == 0 => "No piece had been checked yet.".into(),
            _ if self.plan.is_proved() && untrusted < total.pieces => format!(
                "Trusted devices ran {} of the {} pieces, and any others were checked here, within rounding.",
                total.pieces - untrusted,
                total.pieces
            ),
            _ if self.plan.is_proved() => "All of the result was checked here, within rounding.".into(),
            Verdict::Unverified if waived == 0 => {
                "Nothing was run a second time, because checking was turned off.".into()
            }
            Verdict::Unverified => format!(
                "No second device was there, so {} of {} pieces were not checked.",
                untrusted.saturating_sub(checked),
                total.pieces
            ),
            Verdict::Sampled if self.plan.verify.mode.confirms() => format!(
                "New pieces were all confirmed, but the {} from a checkpoint had only been sampled, {risk}.",
                percent(self.account.restored_items as f64 / total.items.max(1) as f64)
            ),
            Verdict::Sampled => format!("Only {checked} of the volunteers' {untrusted} pieces were checked, {risk}."),
            _ if untrusted == 0 => "Every piece ran on a trusted GPU.".into(),
            Verdict::PeerChecked => format!(
                "A second volunteer confirmed every piece {closeness}, but no trusted GPU was there to audit them."
            ),
            _ if audited == untrusted => format!("A trusted GPU confirmed each of the volunteers' pieces {closeness}."),
            _ => format!(
                "A second device confirmed each of the volunteers' {untrusted} pieces {closeness}, and a trusted GPU audited {audited} of them."
            ),
        }
    }

    fn verification(&self, total: &Tally) -> Verification {
        let (max_wrong_pieces, max_wrong_items) = if self.plan.is_sampled() {
            self.audits.bound(total)
        } else {
            (total.unproven_pieces, total.unproven_items)
        };
        // An instance may be in the bound once for each of its legs.
        let max_wrong_fraction = (max_wrong_items as f64 / total.items.max(1) as f64).min(1.0);
        let needed_items = total.items.saturating_add(self.legs.items());
        Verification {
            verdict: self.verdict(total),
            summary: self.sentence(total, max_wrong_fraction),
            restored_verdict: self.account.restored_verdict,
            audit_rate: total.checked_pieces as f64 / total.untrusted_pieces.max(1) as f64,
            extra_work: self.account.answered_items.saturating_sub(needed_items) as f64 / needed_items.max(1) as f64,
            rejected_peers: self
                .crew
                .shares
                .iter()
                .filter(|(_, share)| share.is_excluded())
                .map(|(&id, _)| id)
                .collect(),
            max_wrong_fraction,
            max_wrong_pieces,
            confidence: CONFIDENCE,
            portable_fraction: total.portable_items as f64 / total.items.max(1) as f64,
            variance: self.ladder.variance.clone(),
            disagreements: self.ladder.disagreements.clone(),
            rests_on: self.accumulators.reliance(),
        }
    }
}

fn explain(KeptLocal { transfer_s, compute_s, .. }: KeptLocal) -> String {
    let comparison = match compute_s {
        Some(compute_s) => format!("against {:.1} ms to compute it here", compute_s * 1e3),
        None => "and this device was done before that could pay".into(),
    };
    format!("sending work to a peer would have taken {:.1} ms, {comparison}", transfer_s * 1e3)
}
