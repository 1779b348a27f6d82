//! A job's life in the driver, from its acceptance to its result.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use futures::future::{LocalBoxFuture, OptionFuture};
use tabswarm_core::{Event, JobSnapshot, Lot, Report, Ticket};
use tabswarm_data::ArrayData;
use tabswarm_platform::spawn;
use tabswarm_protocol::{ArrayRef, ErrorCode, JobId, PeerId, SwarmError};

use super::{
    Host, Input, Request,
    draft::{self, PartMaker},
    intake::{Admitted, Entry},
    results::{Results, outcome},
    saver::Saver,
};
use crate::{
    JobEvent, JobOptions, JobResult,
    array::{Contents, check_makers},
    hashing::Hashed,
    job::Ending,
    lock,
    store::checkpoint::{Header, SavedJob},
};

pub(super) struct ActiveJob {
    pub results: Results,
    options: JobOptions,
    part_makers: BTreeMap<usize, PartMaker>,
    /// The volunteers whose work is in its stored inputs.
    makers: BTreeSet<PeerId>,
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
    pub(super) async fn accept(
        &mut self,
        job: JobId,
        options: JobOptions,
        request: Request,
        stored: Vec<Arc<Contents>>,
        ending: Ending,
    ) {
        let makers = stored.iter().flat_map(|contents| &contents.makers).copied().collect();
        let is_void = check_makers(&makers, &lock(&self.state).convicted);
        let drafted = match (is_void, request) {
            (Err(error), _) => Err(error),
            (Ok(()), Request::Shader(run)) => draft::shader(*run).await,
            (Ok(()), Request::Matmul(a, b)) => draft::matmul(a, b).await,
        };
        let (draft, results, part_makers) = match drafted {
            Ok(drafted) => drafted,
            Err(error) => return self.refuse(job, ending, error),
        };

        self.intake.push(job, Entry { draft, stored, checkpoint: options.checkpoint.clone() });
        self.products += usize::from(matches!(results, Results::Matmul(_)));
        self.mind_cpu();
        let active =
            ActiveJob { results, options, part_makers, makers, ending, arrays: None, saver: None, fraction: 0.0 };
        self.jobs.insert(job, active);
    }

    /// Fails the jobs that compute from a convicted peer's earlier work. Stored arrays find out when they are next used.
    pub(super) fn void_work_of(&mut self, peer: PeerId) {
        lock(&self.state).convicted.insert(peer);
        let void = |(&job, active): (_, &ActiveJob)| Some((job, check_makers(&active.makers, &[peer].into()).err()?));
        for (job, error) in self.jobs.iter().filter_map(void).collect::<Vec<_>>() {
            self.fail(job, error);
        }
    }

    /// Hands a job that has passed the intake to the core.
    pub(super) async fn submit(&mut self, job: JobId, admitted: Result<Box<Admitted>, SwarmError>) {
        let Some(active) = self.jobs.get_mut(&job) else { return };
        let restored = async {
            let admitted = *admitted?;
            if let Some(saved) = admitted.checkpoint.as_ref().and_then(|checkpoint| checkpoint.outputs.as_ref()) {
                active.results.restore(saved).await?;
            }
            Ok(admitted)
        };
        let Admitted { mut plan, arrays, checkpoint } = match restored.await {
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
        let Some(active) = self.jobs.get(&job) else { return self.turn_away(job, error) };
        self.feed(Event::JobAborted { job, error: error.clone() });
        if active.arrays.is_none() {
            self.end(job, Err(error));
        }
    }

    pub(super) fn end(&mut self, job: JobId, report: Result<Report, SwarmError>) {
        let Some(ActiveJob { results, options, mut makers, ending, arrays, saver, .. }) = self.jobs.remove(&job) else {
            return;
        };
        arrays.iter().flatten().for_each(|array| self.release_chunks(array));
        self.products -= usize::from(matches!(results, Results::Matmul(_)));
        self.mind_cpu();
        self.count_ended();
        if report.is_ok() && !options.keeps_checkpoint {
            saver.iter().for_each(Saver::delete);
        }
        // Whoever awaits the job may run it again at once, so the checkpoint must be free by then.
        let saved = OptionFuture::from(saver.map(|saver| saver.ended));
        spawn(async move {
            saved.await;
            match report {
                Ok(report) => {
                    makers.extend(report.peers.iter().filter(|peer| peer.items > 0).map(|peer| peer.id));
                    ending.succeed(JobResult { outputs: results.finish(), report }, makers).await;
                }
                Err(error) => ending.fail(error),
            }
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
        let wanted: Vec<_> =
            spans.into_iter().map(|(split, span)| (active.part_makers[&split].clone(), span)).collect();
        let inbox = self.inbox.clone();
        spawn(async move {
            let parts = futures::future::try_join_all(wanted.into_iter().map(|(maker, span)| make_part(maker, span)));
            inbox.post(Input::PartsMade(ticket, parts.await));
        });
    }

    pub(super) async fn check(&self, ticket: Ticket, job: JobId, units: Range<u64>, result: &ArrayRef) {
        if let Some(active) = self.jobs.get(&job) {
            self.judge(ticket, active.results.check(units, self.contents_of(active, result).await));
        }
    }

    pub(super) async fn compare(
        &self,
        ticket: Ticket,
        job: JobId,
        units: Range<u64>,
        [reference, result]: [&ArrayRef; 2],
    ) {
        if let Some(active) = self.jobs.get(&job) {
            let (reference, result) =
                (self.contents_of(active, reference).await, self.contents_of(active, result).await);
            self.judge(ticket, active.results.compare(units, reference, result));
        }
    }

    pub(super) async fn merge(&mut self, ticket: Ticket, job: JobId, lot: Lot, units: Range<u64>, result: &ArrayRef) {
        let Some(active) = self.jobs.get(&job) else { return };
        let result = self.contents_of(active, result).await;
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

    /// Nothing is merged or undone meanwhile, so the outputs match `snapshot` however long they take to copy.
    pub(super) async fn save(&mut self, job: JobId, snapshot: &JobSnapshot) {
        let Some(ActiveJob { saver: Some(saver), results, options, fraction, .. }) = self.jobs.get_mut(&job) else {
            return;
        };
        let header = Header {
            job: SavedJob { checkpoint: saver.name.clone(), name: options.name.clone(), fraction: *fraction },
            fingerprint: saver.fingerprint,
            roster: self.keys.is_lasting().then(|| self.keys.roster.clone()),
            snapshot: snapshot.encode().into(),
        };
        match results.save(header.write()).await {
            Ok(unsealed) => saver.save(unsealed),
            Err(error) => self.fail(job, error),
        }
    }

    fn judge(&self, ticket: Ticket, verdict: LocalBoxFuture<'static, Result<bool, SwarmError>>) {
        let inbox = self.inbox.clone();
        spawn(async move { inbox.post(Input::Core(Event::Judged { ticket, has_passed: verdict.await })) });
    }

    /// A result whose chunks are not as long as its peer said reads as empty, which is malformed.
    async fn contents_of(&self, job: &ActiveJob, result: &ArrayRef) -> ArrayData {
        job.results.readable(self.chunks.resolve(result).unwrap_or_else(|| ArrayData::new(Bytes::new()))).await
    }

    pub(super) fn count_ended(&self) {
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
