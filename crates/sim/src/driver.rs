//! The coordinator's driver: it carries out actions on modelled bytes.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use rand::RngExt;
use tabswarm_core::{Action, Event, Finding, JobSnapshot};
use tabswarm_protocol::{ArrayRef, Difference, JobNumber};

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
        self.events += 1;
        if self.events.is_multiple_of(self.events_per_validation) {
            self.coordinator.validate().unwrap_or_else(|fault| panic!("{fault}"));
        }
        let mut wanted = Vec::new();
        while let Some(action) = self.coordinator.poll_action() {
            match action {
                Action::Prepare { job } => wanted.push(job),
                action => self.act(action),
            }
        }
        wanted.into_iter().for_each(|job| self.prepare(job));
    }

    fn prepare(&mut self, id: JobNumber) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| job.outcome.result.is_none()) else { return };
        let label = |(part, input): (u32, &ArrayRef)| match job.spec.has_names {
            true => ArrayRef::named(id.0, part, input.len_bytes as usize),
            false => input.clone(),
        };
        job.held = (0..).zip(job.spec.plan.inputs()).map(label).collect();
        let mut plan = Box::new(job.spec.plan.with_inputs(job.held.clone()));
        let saved =
            job.checkpoint.clone().map(|(snapshot, accumulators, states)| (Some(snapshot), accumulators, states));
        (plan.restored, job.accumulators, job.states) = saved.unwrap_or_default();
        job.held.iter().for_each(|array| self.store.insert_all(array));
        job.outcome.prepared_at = Some(self.now);
        self.feed(Event::JobPrepared { job: id, plan });
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Send { peer, message } => self.transmit(self.indices[&peer], false, Packet::Message(message)),
            Action::SendChunk { peer, hash } => {
                self.transmit(self.indices[&peer], false, Packet::Chunk(self.store.get(hash)));
            }
            Action::ReleaseChunk { hash } => self.store.release(hash),
            Action::Disconnect { peer } => self.transmit(self.indices[&peer], false, Packet::Close),
            Action::HashInputs { job: id } => {
                let job = self.jobs.get_mut(&id).expect("only submitted jobs run");
                assert!(job.outcome.has_fetched || !job.spec.plan.has_inputs_on_device, "there are no bytes to hash");
                let inputs: Vec<_> = job.spec.plan.inputs().cloned().collect();
                inputs.iter().for_each(|array| self.store.insert_all(array));
                job.held.extend(inputs.iter().cloned());
                job.outcome.hashings += 1;
                self.answer(Event::InputsHashed { job: id, inputs });
            }
            Action::FetchInputs { job } => {
                self.job_mut(job).outcome.has_fetched = true;
                self.answer(Event::InputsFetched { job });
            }
            Action::MakeParts { ticket, job, units, spans, .. } => {
                let state = u64::from(self.jobs[&job].states.digest(units));
                let part = |(_, span): &(usize, Range<u64>)| input(!span.start << 16 | state, span.end - span.start);
                let parts: Vec<_> = spans.iter().map(part).collect();
                parts.iter().for_each(|part| self.store.insert_all(part));
                self.answer(Event::PartsMade { ticket, parts: Ok(parts) });
            }
            Action::Check { ticket, job, result, .. } => {
                self.store.assert_holds(&result);
                let has_passed =
                    Content::of(&result).lie == 0 && self.jobs[&job].spec.flaw != Some(Flaw::FailsItsCheck);
                let finding = if has_passed { Finding::Passed } else { Finding::Failed(None) };
                self.answer(Event::Judged { ticket, finding: Ok(finding) });
            }
            Action::Compare { ticket, units, results, needs_bits, .. } => {
                results.iter().for_each(|result| self.store.assert_holds(result));
                let [a, b] = results.each_ref().map(Content::of);
                let is_close = (a.lie, a.drift) == (b.lie, b.drift) && (a.rounding == b.rounding || !needs_bits);
                let values = [a, b].map(|content| format!("{content:?}"));
                let difference = Difference { output: "simulated".into(), index: units.start, leg: None, values };
                let finding = if is_close { Finding::Passed } else { Finding::Failed(Some(difference)) };
                self.answer(Event::Judged { ticket, finding: Ok(finding) });
            }
            Action::Merge { ticket, job, accumulator, units, result } => {
                self.store.assert_holds(&result);
                let outcome = self.job_mut(job).merge(accumulator, units, Content::of(&result));
                self.answer(Event::Merged { ticket, outcome });
            }
            Action::DropAccumulator { job, accumulator } => _ = self.job_mut(job).accumulators.remove(&accumulator),
            Action::Restart { job, units } => self.job_mut(job).states.restart(units),
            Action::Snapshot { job, snapshot } => {
                let (job, bytes) = (self.job_mut(job), snapshot.encode());
                job.outcome.snapshot_bytes = job.outcome.snapshot_bytes.max(bytes.len());
                let snapshot = JobSnapshot::decode(&bytes).expect("a snapshot reads back");
                job.checkpoint = Some((snapshot, job.accumulators.clone(), job.states.clone()));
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
                job.held.drain(..).flat_map(|array| array.chunks).for_each(|chunk| self.store.release(chunk.hash));
                let made = result.iter().flat_map(|report| {
                    job.spec.terms.kept.iter().map(|&array| (array, report.verification.rests_on.clone()))
                });
                let made: Vec<_> = made.collect();
                (job.outcome.result, job.outcome.ended_at) = (Some(result.map(|report| *report)), self.now);
                self.unfinished -= 1;
                for (array, reliance) in made {
                    let contents = self.make_array(array, reliance);
                    self.answer(Event::ArrayMade { array, contents });
                }
            }
            Action::Placed { array, result } => self.end_placement(array, result),
            Action::HoldersChanged { array, peers } => self.array_mut(array).holders = peers,
            Action::ArrayLost { array, error } => self.array_mut(array).loss = Some(error),
            Action::DropArray { array } => self.array_mut(array).is_dropped = true,
            Action::StandingChanged { peer, standing } => _ = self.standings.insert(peer, standing),
            Action::Prepare { .. } | Action::PieceEnded { .. } | Action::PeersChanged => {}
        }
    }

    /// Answers after a moment, so that other events come in between.
    fn answer(&mut self, event: Event) {
        let delay = Duration::from_micros(self.rng.random_range(0..=self.driver_delay.as_micros() as u64));
        self.driver_free_at = self.driver_free_at.max(self.now + delay);
        self.schedule(self.driver_free_at - self.now, Happening::Answer { run: self.restarts, event: Box::new(event) });
    }
}
