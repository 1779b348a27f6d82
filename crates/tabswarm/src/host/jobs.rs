//! A job's life in the driver, from its acceptance to its result.

use std::{collections::BTreeMap, ops::Range};

use bytes::Bytes;
use futures::future::LocalBoxFuture;
use tabswarm_core::{Event, JobSnapshot, Lot, MAX_JOBS, Report, Ticket};
use tabswarm_platform::spawn;
use tabswarm_protocol::{ArrayRef, ErrorCode, JobId, SwarmError};

use super::{
    Host, Input, Request,
    draft::{self, PartMaker},
    intake::Admitted,
    results::{Results, outcome},
    saver::Saver,
};
use crate::{
    JobEvent, JobOptions, JobResult,
    hashing::Hashed,
    invalid,
    job::Ending,
    lock,
    store::checkpoint::{Header, SavedJob},
};

pub(super) struct ActiveJob {
    pub results: Results,
    options: JobOptions,
    makers: BTreeMap<usize, PartMaker>,
    ending: Ending,
    /// The inputs whose chunks it holds in the store. `None` until the core has the job.
    arrays: Option<Vec<ArrayRef>>,
    saver: Option<Saver>,
    fraction: f64,
}

impl ActiveJob {
    pub fn saver_ended(&self) -> Option<impl Future + use<>> {
        self.saver.as_ref().map(|saver| saver.ended.clone())
    }

    fn mark_stale(&mut self) {
        self.saver.iter_mut().for_each(|saver| saver.is_stale = true);
    }
}

impl Host {
    pub(super) fn accept(
        &mut self,
        job: JobId,
        options: JobOptions,
        request: Result<Request, SwarmError>,
        ending: Ending,
    ) {
        let drafted = request.and_then(|request| {
            if self.jobs.len() >= MAX_JOBS {
                let message = format!("the queue is full with {MAX_JOBS} jobs; wait for some to end");
                return Err(SwarmError::new(ErrorCode::LimitExceeded, message));
            }
            if options.after.iter().any(|parent| *parent >= job) {
                return Err(invalid("`after` names a job that is not an earlier one of this swarm"));
            }
            match request {
                Request::Shader(run) => draft::shader(*run),
                Request::Matmul(a, b) => draft::matmul(a, b),
            }
        });
        match drafted {
            Ok((draft, results, makers)) => {
                self.intake.push(job, draft, options.checkpoint.clone());
                self.jobs.insert(
                    job,
                    ActiveJob { results, options, makers, ending, arrays: None, saver: None, fraction: 0.0 },
                );
            }
            Err(error) => {
                self.feed(Event::JobAborted { job, error: error.clone() });
                self.count_ended();
                ending.send(Err(error)).ok();
            }
        }
    }

    /// Hands a job that has passed the intake to the core.
    pub(super) fn submit(&mut self, job: JobId, admitted: Result<Box<Admitted>, SwarmError>) {
        let Some(active) = self.jobs.get_mut(&job) else { return };
        let restored = admitted.and_then(|admitted| {
            let saved = admitted.checkpoint.as_ref().and_then(|checkpoint| checkpoint.outputs.as_ref());
            saved.map(|saved| active.results.restore(saved)).transpose()?;
            Ok(*admitted)
        });
        let Admitted { mut plan, arrays, checkpoint } = match restored {
            Ok(admitted) => admitted,
            Err(error) => return self.fail(job, error),
        };
        let JobOptions { name, priority, after, strategy, peers, timeout, .. } = active.options.clone();
        (plan.name, plan.priority, plan.after, plan.strategy, plan.peers, plan.timeout) =
            (name, priority, after, strategy, peers, timeout);
        plan.max_lots = active.results.max_lots();
        active.arrays = Some(arrays.into_iter().map(|array| array.put_in(&mut self.chunks)).collect());
        active.saver = checkpoint.map(|checkpoint| Saver::start(job, checkpoint, self.inbox.clone()));
        self.feed(Event::JobSubmitted { job, plan: Box::new(plan) });
        // Saving at once shows a store that cannot be written before any work depends on it.
        self.ask_for_snapshot(job);
    }

    pub(super) async fn abort(&mut self, job: JobId, error: SwarmError) {
        self.ask_for_snapshot(job);
        self.drain().await;
        self.fail(job, error);
        self.drain().await;
    }

    fn fail(&mut self, job: JobId, error: SwarmError) {
        let Some(active) = self.jobs.get(&job) else { return };
        self.feed(Event::JobAborted { job, error: error.clone() });
        if active.arrays.is_none() {
            self.end(job, Err(error));
        }
    }

    pub(super) fn end(&mut self, job: JobId, report: Result<Report, SwarmError>) {
        let Some(active) = self.jobs.remove(&job) else { return };
        active
            .arrays
            .iter()
            .flatten()
            .flat_map(|array| &array.chunks)
            .for_each(|chunk| self.chunks.release(&chunk.hash));
        self.count_ended();
        let result = report.map(|report| JobResult { outputs: active.results.finish(), report });
        let Some(saver) = active.saver else { return drop(active.ending.send(result)) };
        if result.is_ok() && !active.options.keeps_checkpoint {
            saver.delete();
        }
        // Whoever awaits the job may run it again at once, so the checkpoint must be free by then.
        let ended = saver.ended.clone();
        spawn(async move {
            ended.await.ok();
            active.ending.send(result).ok();
        });
    }

    pub(super) fn tell(&mut self, job: JobId, event: JobEvent) {
        let Some(active) = self.jobs.get_mut(&job) else { return };
        if let JobEvent::Progress(progress) = &event {
            active.fraction = progress.fraction;
        }
        if let Some(listener) = &active.options.on_event {
            listener(event);
        }
    }

    pub(super) fn make_parts(&self, ticket: Ticket, job: JobId, spans: Vec<(usize, Range<u64>)>) {
        let Some(active) = self.jobs.get(&job) else { return };
        let wanted: Vec<_> = spans.into_iter().map(|(split, span)| (active.makers[&split].clone(), span)).collect();
        let inbox = self.inbox.clone();
        spawn(async move {
            let parts = futures::future::try_join_all(wanted.into_iter().map(|(maker, span)| make_part(maker, span)));
            inbox.post(Input::PartsMade(ticket, parts.await));
        });
    }

    pub(super) fn check(&self, ticket: Ticket, job: JobId, units: Range<u64>, result: &ArrayRef) {
        if let Some(active) = self.jobs.get(&job) {
            self.judge(ticket, active.results.check(units, self.bytes_of(result)));
        }
    }

    pub(super) fn compare(&self, ticket: Ticket, job: JobId, units: Range<u64>, [reference, result]: [&ArrayRef; 2]) {
        if let Some(active) = self.jobs.get(&job) {
            self.judge(ticket, active.results.compare(units, &self.bytes_of(reference), self.bytes_of(result)));
        }
    }

    pub(super) fn merge(&mut self, ticket: Ticket, job: JobId, lot: Lot, units: Range<u64>, result: &ArrayRef) {
        let result = self.bytes_of(result);
        let Some(active) = self.jobs.get_mut(&job) else { return };
        active.mark_stale();
        let outcome = outcome(active.results.merge(lot, units, &result));
        self.feed(Event::Merged { ticket, outcome });
    }

    pub(super) fn drop_lot(&mut self, job: JobId, lot: Lot) {
        if let Some(active) = self.jobs.get_mut(&job) {
            active.mark_stale();
            active.results.drop_lot(lot);
        }
    }

    pub(super) fn ask_for_snapshot(&self, job: JobId) {
        if self.jobs.get(&job).and_then(|active| active.saver.as_ref()).is_some_and(|saver| saver.is_stale) {
            self.feed(Event::SnapshotWanted { job });
        }
    }

    pub(super) fn save(&mut self, job: JobId, snapshot: &JobSnapshot) {
        let Some(ActiveJob { saver: Some(saver), results, options, fraction, .. }) = self.jobs.get_mut(&job) else {
            return;
        };
        let header = Header {
            job: SavedJob { checkpoint: saver.name.clone(), name: options.name.clone(), fraction: *fraction },
            fingerprint: saver.fingerprint,
            roster: self.keys.is_lasting().then(|| self.keys.roster.clone()),
            snapshot: snapshot.encode().into(),
        };
        saver.save(results.save(header.write()));
    }

    fn judge(&self, ticket: Ticket, verdict: LocalBoxFuture<'static, Result<bool, SwarmError>>) {
        let inbox = self.inbox.clone();
        spawn(async move { inbox.post(Input::Core(Event::Judged { ticket, has_passed: verdict.await })) });
    }

    /// A result whose chunks are not as long as its peer said reads as empty, which is malformed.
    fn bytes_of(&self, result: &ArrayRef) -> Bytes {
        self.chunks.resolve(result).map(|data| data.joined()).unwrap_or_default()
    }

    fn count_ended(&self) {
        let mut state = lock(&self.state);
        state.unfinished_jobs -= 1;
        if state.unfinished_jobs == 0 {
            state.watchers.clear();
        }
    }
}

async fn make_part(maker: PartMaker, span: Range<u64>) -> Result<Hashed, SwarmError> {
    let (elements, needed) = (span.start / maker.element_bytes..span.end / maker.element_bytes, span.end - span.start);
    let bytes = if needed == 0 { Bytes::new() } else { (maker.make)(elements.clone()).await? };
    if bytes.len() as u64 != needed {
        let message = format!(
            "the function for `{}` gave {} bytes for elements {} to {}, which take {needed}; return exactly those elements",
            maker.name,
            bytes.len(),
            elements.start,
            elements.end
        );
        return Err(SwarmError::new(ErrorCode::InvalidBinding, message));
    }
    Ok(Hashed::new(bytes).await)
}
