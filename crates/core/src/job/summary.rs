//! A job's progress and its report.

use std::collections::BTreeMap;

use super::{Job, audit::CONFIDENCE, cost::KeptLocal, is_sampled, lots::Tally};
use crate::{
    Action, Check, PeerReport, Progress, Report, ShareStatus, Verdict, Verification, VerifyMode, Waiting,
    context::Context, peer::milliseconds,
};

impl Job {
    pub fn set_waiting(&mut self, cx: &mut Context, waiting: Option<Waiting>) {
        if self.waiting != waiting {
            self.waiting = waiting;
            self.announce_progress(cx);
        }
    }

    pub(super) fn announce_progress(&self, cx: &mut Context) {
        let (done_items, total_items) = (self.lots.items, self.plan.task.items());
        let fraction = done_items as f64 / total_items as f64;
        let progress = Progress { fraction, done_items, total_items, waiting: self.waiting };
        cx.act(Action::Progress { job: self.id, progress });
    }

    pub fn report(&self, cx: &Context) -> Report {
        let mut tallies = BTreeMap::<_, Tally>::new();
        self.lots.tallies().for_each(|(&id, tally)| tallies.entry(id).or_default().add(tally));
        let peers: Vec<_> = (self.shares.iter())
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
        let total = self.lots.total();
        Report {
            elapsed_ms: milliseconds(cx.now - self.submitted_at),
            items: total.items,
            pieces: total.pieces,
            restored_items: self.restored_items,
            peers,
            verification: self.verification(&total),
            stayed_local: self.costs.kept_local.filter(|kept| !self.shares.contains_key(&kept.peer)).map(explain),
        }
    }

    fn verification(&self, total: &Tally) -> Verification {
        let is_proved = self.plan.verify.check == Some(Check::Proof);
        let verdict = match () {
            () if self.plan.verify.mode == VerifyMode::None && !is_proved => Verdict::Unverified,
            () if self.audits.has_waived => Verdict::Unverified,
            () if self.audits.has_peer_checks && total.unproven_pieces > 0 => Verdict::PeerChecked,
            () if self.plan.is_exact => Verdict::Exact,
            () => Verdict::Tolerance,
        };
        let (max_wrong_pieces, max_wrong_items) = if is_sampled(&self.plan) {
            self.audits.bound(total)
        } else {
            (total.unproven_pieces, total.unproven_items)
        };
        Verification {
            verdict,
            audit_rate: total.checked_pieces as f64 / total.untrusted_pieces.max(1) as f64,
            extra_work: self.answered_items.saturating_sub(total.items) as f64 / total.items as f64,
            rejected_peers: self.shares.iter().filter(|(_, share)| share.is_excluded()).map(|(&id, _)| id).collect(),
            max_wrong_fraction: max_wrong_items as f64 / total.items as f64,
            max_wrong_pieces,
            confidence: CONFIDENCE,
        }
    }

    /// Replaces each well-timed peer's claim of speed with what this job saw of it.
    pub fn rate_peers(&self, cx: &mut Context) {
        let is_timed = |speed: &super::share::Speed| speed.is_settled && speed.samples >= 8;
        let timed = self.shares.iter().filter(|(_, share)| share.is_usable() && is_timed(&share.speed));
        let rates: Vec<_> = timed.filter_map(|(id, share)| Some((cx.peers.get(id)?, share.speed.rate()?))).collect();
        // A kernel's units have no fixed worth, so a peer whose word is good sets the scale.
        let has_trusted = rates.iter().any(|(peer, _)| peer.is_trusted);
        let yardsticks = rates.iter().filter(|(peer, _)| peer.is_trusted == has_trusted);
        let mut scales: Vec<_> = yardsticks.map(|(peer, rate)| peer.gflops() / rate).collect();
        scales.sort_by(f64::total_cmp);
        let Some(&scale) = scales.get(scales.len().saturating_sub(1) / 2) else { return };
        for (id, gflops) in rates.iter().map(|(peer, rate)| (peer.id, rate * scale)).collect::<Vec<_>>() {
            cx.peers.entry(id).and_modify(|peer| peer.reputation.observed_gflops = Some(gflops));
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
