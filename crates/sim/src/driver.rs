//! The coordinator's driver: it carries out actions on modelled bytes.

use std::time::{Duration, Instant};

use rand::RngExt;
use tabswarm_core::{Action, Event, JobSnapshot};

use crate::{
    Flaw, World,
    store::{Content, input},
    world::{Happening, Packet},
};

impl World {
    pub(crate) fn feed(&mut self, event: Event) {
        let start = self.timings.is_some().then(Instant::now);
        self.coordinator.handle_event(self.now, event);
        if let Some((timings, start)) = self.timings.as_mut().zip(start) {
            timings.push(start.elapsed());
        }
        while let Some(action) = self.coordinator.poll_action() {
            self.act(action);
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Send { peer, message } => self.transmit(self.indices[&peer], false, Packet::Message(message)),
            Action::SendChunk { peer, hash } => {
                self.transmit(self.indices[&peer], false, Packet::Chunk(self.store.get(hash)));
            }
            Action::ReleaseChunk { hash } => self.store.release(hash),
            Action::Disconnect { peer } => self.transmit(self.indices[&peer], false, Packet::Close),
            Action::MakeParts { ticket, spans, .. } => {
                let parts: Vec<_> = spans.iter().map(|(_, span)| input(!span.start, span.end - span.start)).collect();
                parts.iter().for_each(|part| self.store.insert_all(part));
                self.answer(Event::PartsMade { ticket, parts: Ok(parts) });
            }
            Action::Check { ticket, job, result, .. } => {
                self.store.assert_holds(&result);
                let has_passed =
                    Content::of(&result).lie == 0 && self.jobs[&job].spec.flaw != Some(Flaw::FailsItsCheck);
                self.answer(Event::Judged { ticket, has_passed: Ok(has_passed) });
            }
            Action::Compare { ticket, reference, result, .. } => {
                self.store.assert_holds(&reference);
                self.store.assert_holds(&result);
                let has_passed = Content::of(&reference).lie == Content::of(&result).lie;
                self.answer(Event::Judged { ticket, has_passed: Ok(has_passed) });
            }
            Action::Merge { ticket, job, lot, units, result } => {
                self.store.assert_holds(&result);
                let outcome = self.job_mut(job).merge(lot, units, Content::of(&result));
                self.answer(Event::Merged { ticket, outcome });
            }
            Action::DropLot { job, lot } => _ = self.job_mut(job).lots.remove(&lot),
            Action::Snapshot { job, snapshot } => {
                let (job, bytes) = (self.job_mut(job), snapshot.encode());
                job.outcome.snapshot_bytes = job.outcome.snapshot_bytes.max(bytes.len());
                job.checkpoint = Some((JobSnapshot::decode(&bytes).expect("a snapshot reads back"), job.lots.clone()));
            }
            Action::Progress { job, progress } => self.job_mut(job).outcome.progress = Some(progress),
            Action::PieceEnded { job, record } if self.keeps_timelines => {
                self.job_mut(job).outcome.timeline.push(record)
            }
            Action::JobEnded { job: id, result } => {
                let job = self.jobs.get_mut(&id).expect("only submitted jobs end");
                assert!(job.outcome.result.is_none(), "job {id} ended twice");
                if let Ok(report) = &result {
                    job.tally(report);
                }
                job.spec.inputs().flat_map(|array| &array.chunks).for_each(|chunk| self.store.release(chunk.hash));
                (job.outcome.result, job.outcome.ended_at) = (Some(result.map(|report| *report)), self.now);
                self.unfinished -= 1;
            }
            Action::Placed { id, result } => self.end_placement(id, result),
            Action::PeerConvicted { peer } => self.convicted.push(peer),
            Action::PieceEnded { .. } | Action::PeersChanged => {}
        }
    }

    /// Answers after a moment, so that other events come in between.
    fn answer(&mut self, event: Event) {
        let delay = Duration::from_micros(self.rng.random_range(0..=self.driver_delay.as_micros() as u64));
        self.driver_free_at = self.driver_free_at.max(self.now + delay);
        self.schedule(self.driver_free_at - self.now, Happening::Answer { run: self.restarts, event: Box::new(event) });
    }
}
