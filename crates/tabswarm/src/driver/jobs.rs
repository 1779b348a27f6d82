//! What the driver holds of a job from its submission to its result, and the actions that concern it.

use std::{collections::BTreeMap, ops::Range};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::OptionFuture, stream};
use tabswarm_core::{Accumulator, ArrayId, Event, JobSnapshot, JobTerms, Report, Strategy, Ticket};
use tabswarm_data::ArrayData;
use tabswarm_platform::spawn;
use tabswarm_protocol::{ArrayRef, JobNumber, SwarmError};

use super::{
    Driver, Input, Reply,
    gathering::Gathering,
    intake::{Admitted, Entry},
    saver::Saver,
};
use crate::{
    JobEvent, JobOptions, JobResult, Output, StoredArray,
    array::Keeper,
    chunked::Chunked,
    job::Ending,
    source::{Naming, Stock},
    store::{
        checkpoint::{Header, SavedJob},
        standings::Standings,
    },
    work::{Judging, Request, Supplied},
};

/// A job as a handle sends it.
pub struct Submission {
    pub options: JobOptions,
    pub request: Result<(Box<dyn Request>, JobTerms), SwarmError>,
    /// By the name of their output.
    pub kept: BTreeMap<String, StoredArray>,
    pub keepers: Vec<Keeper>,
    pub ending: Ending,
}

pub(super) struct ActiveJob {
    options: JobOptions,
    kept: BTreeMap<String, StoredArray>,
    ending: Ending,
    stage: Stage,
    /// Reads that came before it had anything to read.
    early_reads: Vec<(String, Reply<Output>)>,
}

enum Stage {
    Refused,
    /// For these stored arrays.
    Waiting(Box<dyn Request>, Vec<ArrayId>),
    Preparing,
    Running(Box<Gathering>),
}

impl Driver {
    pub(super) fn receive(&mut self, job: JobNumber, submission: Submission) {
        let Submission { options, request, kept, keepers, ending } = submission;
        let (stage, terms, fault) = match request {
            Ok((request, terms)) => (Stage::Waiting(request, terms.inputs.clone()), terms, None),
            Err(error) => (Stage::Refused, JobTerms::default(), Some(error)),
        };
        let terms = JobTerms { kept: keepers.iter().map(|keeper| keeper.id).collect(), ..terms };
        keepers.into_iter().for_each(|keeper| self.expect_array(keeper));
        self.jobs.insert(job, ActiveJob { options, kept, ending, stage, early_reads: Vec::new() });
        self.feed(Event::JobSubmitted { job, terms });
        fault.into_iter().for_each(|error| self.feed(Event::JobAborted { job, error }));
    }

    pub(super) fn prepare(&mut self, job: JobNumber) {
        let Some(active) = self.jobs.get_mut(&job) else { return };
        if matches!(active.stage, Stage::Waiting(..))
            && let Stage::Waiting(request, inputs) = std::mem::replace(&mut active.stage, Stage::Preparing)
        {
            let (checkpoint, client) = (active.options.checkpoint.clone(), active.options.client);
            let options = &self.jobs[&job].options;
            let stored = Stock { arrays: self.stored_inputs(&inputs), naming: self.naming(options) };
            self.intake.push(client, job, Entry { request, stored, checkpoint });
            self.jobs_under_way += 1;
        }
    }

    fn naming(&self, options: &JobOptions) -> Naming {
        let may_stay_here =
            options.peers.is_none() && matches!(options.strategy, Strategy::Throughput | Strategy::Single);
        match () {
            // A checkpoint's fingerprint is made of hashes.
            () if !(self.has_working_gpu() && may_stay_here) || options.checkpoint.is_some() => Naming::None,
            // Jobs that run side by side may have the same inputs, of which the device should hold one copy.
            () if self.jobs_under_way > 0 || options.reuses_inputs => Naming::Kept,
            () => Naming::All,
        }
    }

    pub(super) fn fetch_inputs(&mut self, job: JobNumber, must_hash: bool) {
        let Some(gathering) = self.gathering(job) else { return };
        let (unhashed, inbox) = (gathering.unhashed.clone(), self.inbox.clone());
        let fetch = async move |input: Supplied| {
            let input = input.fetched().await?;
            Ok(if must_hash { input.hashed().await } else { input })
        };
        spawn(async move {
            inbox.post(match stream::iter(unhashed).then(|input| fetch(input)).try_collect().await {
                Ok(inputs) if must_hash => Input::InputsHashed(job, inputs),
                Ok(inputs) => Input::InputsFetched(job, inputs),
                Err(error) => Input::Core(Event::JobAborted { job, error }),
            });
        });
    }

    /// Puts them in the store until the job ends, unless it has.
    pub(super) fn hold_inputs(&mut self, job: JobNumber, inputs: Vec<Chunked>) -> Vec<ArrayRef> {
        let Some(ActiveJob { stage: Stage::Running(gathering), .. }) = self.jobs.get_mut(&job) else {
            return Vec::new();
        };
        let inputs: Vec<_> = inputs.into_iter().map(|input| input.put_in(&mut self.chunks)).collect();
        gathering.inputs.extend(inputs.iter().cloned());
        inputs
    }

    /// Hands a job that has passed the intake to the core.
    pub(super) async fn start(&mut self, job: JobNumber, admitted: Result<Box<Admitted>, SwarmError>) {
        let Admitted { prepared, mut checkpoint } = match admitted {
            Ok(admitted) => *admitted,
            Err(error) => return self.feed(Event::JobAborted { job, error }),
        };
        // Another swarm with this store may have convicted a peer whose work is in the checkpoint.
        if let Some(checkpoint) = &mut checkpoint {
            self.restore_standings(std::mem::take(&mut checkpoint.standings));
        }
        let Some(active) = self.jobs.get_mut(&job) else { return };
        let saver = checkpoint.map(|checkpoint| Saver::start(job, checkpoint, self.inbox.clone()));
        let (gathering, mut plan) = Gathering::new(prepared, saver, &mut self.chunks);
        let JobOptions { name, priority, strategy, peers, saves_late, .. } = active.options.clone();
        (plan.name, plan.priority, plan.strategy, plan.peers) = (name, priority, strategy, peers);
        (plan.client, plan.saves_when_done) = (active.options.client, active.options.saves_when_done);
        plan.has_stored_inputs |= active.options.reuses_inputs;
        for (name, reply) in std::mem::take(&mut active.early_reads) {
            reply.send(gathering.read(&name).await).ok();
        }
        active.stage = Stage::Running(Box::new(gathering));
        self.feed(Event::JobPrepared { job, plan: Box::new(plan) });
        // Saving at once shows a store that cannot be written before any work depends on it.
        if !saves_late {
            self.ask_for_snapshot(job);
        }
    }

    pub(super) async fn read(&mut self, job: JobNumber, name: String, reply: Reply<Output>) {
        match self.jobs.get_mut(&job) {
            Some(ActiveJob { stage: Stage::Running(gathering), .. }) => drop(reply.send(gathering.read(&name).await)),
            Some(active) => active.early_reads.push((name, reply)),
            None => {}
        }
    }

    pub(super) async fn abort(&mut self, job: JobNumber, error: SwarmError) {
        self.ask_for_snapshot(job);
        self.drain().await;
        self.feed(Event::JobAborted { job, error });
        self.drain().await;
    }

    pub(super) fn end(&mut self, job: JobNumber, report: Result<Report, SwarmError>) {
        let Some(ActiveJob { options, kept, ending, stage, .. }) = self.jobs.remove(&job) else { return };
        self.jobs_under_way -= usize::from(matches!(stage, Stage::Preparing | Stage::Running(_)));
        let Stage::Running(mut gathering) = stage else {
            // Only a job that has run can succeed.
            let Err(error) = report else { return };
            return self.publish_then(|| drop(ending.send(Err(error))));
        };
        gathering.inputs.iter().for_each(|array| self.release_chunks(array));
        if report.as_ref().is_ok_and(|report| !report.is_partial()) && !options.keeps_checkpoint {
            gathering.saver.iter().for_each(Saver::delete);
        }
        // Whoever awaits the job may run it again at once, so the checkpoint must be free by then.
        let (saved, inbox) = (OptionFuture::from(gathering.saver.take().map(|saver| saver.ended)), self.inbox.clone());
        let (announcer, has_gpu) = (self.hashes.clone(), self.has_working_gpu());
        let finishing = async move {
            saved.await;
            let mut report = report?;
            let (outputs, made) = gathering.finish(&mut report, kept, announcer, has_gpu).await;
            made.into_iter().for_each(|(array, contents)| inbox.post(Input::ArrayMade(array, contents)));
            Ok(JobResult { outputs, report })
        };
        self.publish_then(|| spawn(async { drop(ending.send(finishing.await)) }));
    }

    pub(super) fn tell(&mut self, job: JobNumber, mut event: JobEvent) {
        if let (JobEvent::Progress(progress), Some(gathering)) = (&mut event, self.gathering_mut(job)) {
            progress.fraction = gathering.results.fraction().unwrap_or(progress.fraction);
            progress.unsaved = gathering.progress.unsaved.take();
            gathering.progress = progress.clone();
        }
        if let Some(listener) = self.jobs.get(&job).and_then(|active| active.options.on_event.as_ref()) {
            listener(event);
        }
    }

    pub(super) fn make_parts(
        &self,
        ticket: Ticket,
        job: JobNumber,
        units: Range<u64>,
        spans: Vec<(usize, Range<u64>)>,
        is_private: bool,
    ) {
        if let Some(gathering) = self.gathering(job) {
            let (parts, inbox) = (gathering.make_parts(units, spans, is_private), self.inbox.clone());
            spawn(async move { inbox.post(Input::PartsMade(ticket, parts.await)) });
        }
    }

    pub(super) async fn check(&self, ticket: Ticket, job: JobNumber, units: Range<u64>, result: &ArrayRef) {
        if let Some(gathering) = self.gathering(job) {
            self.judge(ticket, gathering.results.check(units, gathering.readable(self.resolve(result)).await));
        }
    }

    pub(super) async fn compare(
        &self,
        ticket: Ticket,
        job: JobNumber,
        units: Range<u64>,
        [reference, result]: &[ArrayRef; 2],
        needs_bits: bool,
    ) {
        if let Some(gathering) = self.gathering(job) {
            let results =
                [gathering.readable(self.resolve(reference)).await, gathering.readable(self.resolve(result)).await];
            self.judge(ticket, gathering.results.compare(units, results, needs_bits));
        }
    }

    pub(super) async fn merge(
        &mut self,
        ticket: Ticket,
        job: JobNumber,
        accumulator: Accumulator,
        units: Range<u64>,
        result: &ArrayRef,
    ) {
        let result = self.resolve(result);
        if let Some(gathering) = self.gathering_mut(job) {
            let outcome = gathering.merge(accumulator, units, result).await;
            self.feed(Event::Merged { ticket, outcome });
        }
    }

    pub(super) fn ask_for_snapshot(&mut self, job: JobNumber) {
        if self.gathering(job).and_then(|gathering| gathering.saver.as_ref()).is_some_and(|saver| saver.is_stale) {
            self.feed(Event::SnapshotWanted { job });
        }
    }

    /// Nothing is merged or undone meanwhile, so the outputs match `snapshot` however long they take to copy.
    pub(super) async fn save(&mut self, job: JobNumber, snapshot: &JobSnapshot) {
        let Some(ActiveJob { stage: Stage::Running(gathering), options, .. }) = self.jobs.get_mut(&job) else { return };
        let Some(saver) = gathering.saver.as_ref().filter(|saver| saver.is_stale) else { return };
        let header = Header {
            job: SavedJob {
                checkpoint: saver.name.clone(),
                name: options.name.clone(),
                fraction: gathering.progress.fraction,
            },
            fingerprint: saver.fingerprint,
            roster: self.keys.is_lasting().then(|| self.keys.membership.roster.clone()),
            snapshot: snapshot.encode().into(),
        };
        let header = header.write(&Standings::default(), &saver.made.borrow());
        if let Err(error) = gathering.save(header).await {
            self.on_saved(job, Some(error));
        }
    }

    /// A job whose checkpoint cannot be saved goes on, says so, and tries again.
    pub(super) fn on_saved(&mut self, job: JobNumber, error: Option<SwarmError>) {
        let Some(Gathering { saver: Some(saver), progress, .. }) = self.gathering_mut(job) else { return };
        let cause = error.map(|error| format!("its progress is not being saved: {error}"));
        saver.is_stale |= cause.is_some();
        if std::mem::replace(&mut progress.unsaved, cause) != progress.unsaved {
            let progress = progress.clone();
            self.tell(job, JobEvent::Progress(progress));
        }
    }

    pub(super) fn gathering(&self, job: JobNumber) -> Option<&Gathering> {
        if let Stage::Running(gathering) = &self.jobs.get(&job)?.stage { Some(gathering) } else { None }
    }

    pub(super) fn gathering_mut(&mut self, job: JobNumber) -> Option<&mut Gathering> {
        if let Stage::Running(gathering) = &mut self.jobs.get_mut(&job)?.stage { Some(gathering) } else { None }
    }

    fn judge(&self, ticket: Ticket, finding: Judging) {
        let inbox = self.inbox.clone();
        spawn(async move { inbox.post(Input::Core(Event::Judged { ticket, finding: finding.await })) });
    }

    /// A result whose chunks are not as long as its peer said reads as empty, which is malformed.
    fn resolve(&self, result: &ArrayRef) -> ArrayData {
        self.chunks.resolve(result).unwrap_or_else(|| ArrayData::new(Bytes::new()))
    }
}
