//! The jobs, filed by what they wait for, so that an event costs the same however many there are.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use tabswarm_protocol::{ErrorCode, JobId, SwarmError};

use super::{Action, Coordinator, MAX_JOBS, QueueStats};
use crate::{JobPlan, Waiting, job::Job};

/// How many of a priority's oldest jobs a peer looks through for work.
pub(super) const WINDOW: usize = 64;
/// How many failed jobs are remembered for those that are submitted after them.
const MAX_REMEMBERED_FAILURES: usize = MAX_JOBS;

#[derive(Debug, Default)]
pub(super) struct Queue {
    pub jobs: BTreeMap<JobId, Job>,
    /// By priority, the jobs with units to hand out and peers to take them.
    pub cutting: [BTreeSet<JobId>; 4],
    /// By priority, how many pieces in a row have gone to more urgent jobs.
    pub passed_over: [u32; 4],
    /// The jobs with units to hand out and nobody to take them.
    pub parked: BTreeSet<JobId>,
    /// The jobs that want second opinions.
    pub reviewing: BTreeSet<JobId>,
    /// The job id from which the next look at those starts.
    pub next_reviewed: u64,
    /// The jobs that peers have had a part in.
    pub started: BTreeSet<JobId>,
    /// The jobs with open pieces, or about to fail for want of a peer.
    active: BTreeSet<JobId>,
    timeouts: BTreeSet<(Duration, JobId)>,
    dependents: BTreeMap<JobId, Vec<JobId>>,
    /// Jobs of which a parent has just ended, with the error that they inherit.
    pub released: VecDeque<(JobId, Option<SwarmError>)>,
    failures: BTreeMap<JobId, ErrorCode>,
    /// An abort may cross a job's success, and must not turn it into a failure.
    recent_successes: VecDeque<JobId>,
    done: u64,
    failed: u64,
}

impl Queue {
    pub fn has_work(&self) -> bool {
        !self.reviewing.is_empty() || self.cutting.iter().any(|jobs| !jobs.is_empty())
    }

    pub fn needs_watching(&self) -> bool {
        !self.active.is_empty() || self.has_work()
    }

    pub fn watched(&self) -> BTreeSet<JobId> {
        self.cutting.iter().flat_map(|jobs| jobs.iter().take(WINDOW)).chain(&self.active).copied().collect()
    }

    pub fn next_timeout(&self) -> Option<Duration> {
        self.timeouts.first().map(|&(at, _)| at)
    }

    pub fn stats(&self) -> QueueStats {
        let running = self.started.len() as u64;
        QueueStats { queued: self.jobs.len() as u64 - running, running, done: self.done, failed: self.failed }
    }
}

impl Coordinator {
    pub(super) fn submit(&mut self, id: JobId, plan: JobPlan) {
        let queue = &mut self.queue;
        if queue.jobs.contains_key(&id) {
            return;
        }
        let failed_parent = plan.after.iter().find_map(|parent| Some(inherit(*parent, *queue.failures.get(parent)?)));
        let job = match failed_parent {
            Some(error) => Err(error),
            None if queue.jobs.len() >= MAX_JOBS => {
                let message = format!("the queue is full at {MAX_JOBS} jobs; wait for some to end before adding more");
                Err(SwarmError::new(ErrorCode::LimitExceeded, message))
            }
            None => Job::new(id, plan, self.cx.now),
        };
        let mut job = match job {
            Ok(job) => job,
            Err(error) => {
                self.note_failure(id, &error);
                return self.cx.act(Action::JobEnded { job: id, result: Err(error) });
            }
        };
        for parent in job.plan.after.iter().filter(|parent| queue.jobs.contains_key(parent)) {
            queue.dependents.entry(*parent).or_default().push(id);
            job.parents += 1;
        }
        queue.timeouts.extend(timeout_of(&job));
        *self.cx.input_users.entry(job.inputs_id()).or_default() += 1;
        queue.jobs.insert(id, job);
        self.with_job(id, |job, cx| match job.parents {
            0 => job.take_census(cx),
            _ => job.set_waiting(cx, Some(Waiting::Jobs)),
        });
    }

    pub(super) fn abort(&mut self, id: JobId, error: SwarmError) {
        if self.queue.jobs.contains_key(&id) {
            self.with_job(id, |job, _| job.failure = Some(error));
        } else if !self.queue.recent_successes.contains(&id) && !self.queue.failures.contains_key(&id) {
            self.note_failure(id, &error);
        }
    }

    pub(super) fn expire_jobs(&mut self) {
        while let Some(&(at, id)) = self.queue.timeouts.first().filter(|(at, _)| *at <= self.cx.now) {
            let allowed_ms = (at - self.queue.jobs[&id].submitted_at).as_millis();
            let message = format!("the job did not end within {allowed_ms} ms; raise `timeoutMs` or add peers");
            self.abort(id, SwarmError::new(ErrorCode::Timeout, message));
        }
    }

    pub(super) fn release_dependent(&mut self, id: JobId, inherited: Option<SwarmError>) {
        self.with_job(id, |job, cx| {
            job.parents -= 1;
            job.failure = inherited;
            if job.parents == 0 && job.failure.is_none() {
                job.take_census(cx);
            }
        });
    }

    /// Files a job that has changed, or ends it.
    pub(super) fn refile(&mut self, id: JobId) {
        let queue = &mut self.queue;
        let job = &queue.jobs[&id];
        let is_over = job.failure.is_some() || job.is_done();
        let has_units = !is_over && job.parents == 0 && job.has_uncut();
        let file = |set: &mut BTreeSet<JobId>, belongs: bool| if belongs { set.insert(id) } else { set.remove(&id) };

        let cutting = &mut queue.cutting[job.plan.priority as usize];
        let is_cutting = has_units && job.has_workers();
        if file(cutting, is_cutting) && is_cutting && cutting.range(..id).nth(WINDOW).is_none() {
            self.cx.has_new_work = true;
        }
        self.cx.queued_jobs = queue.cutting.iter().map(BTreeSet::len).sum();
        file(&mut queue.parked, has_units && !job.has_workers());
        file(&mut queue.reviewing, !is_over && job.has_reviews());
        file(&mut queue.started, !is_over && job.has_started());
        file(&mut queue.active, !is_over && (job.has_open_pieces() || job.is_hopeless()));
        if is_over {
            self.end(id);
        }
    }

    fn end(&mut self, id: JobId) {
        let Some(mut job) = self.queue.jobs.remove(&id) else { return };
        if let Some(timeout) = timeout_of(&job) {
            self.queue.timeouts.remove(&timeout);
        }
        let users = self.cx.input_users.entry(job.inputs_id()).or_insert(1);
        *users -= 1;
        if *users == 0 {
            self.cx.input_users.remove(&job.inputs_id());
        }
        job.close(&mut self.cx);
        let result = match job.failure.take() {
            Some(error) => {
                self.note_failure(id, &error);
                Err(error)
            }
            None => {
                self.queue.done += 1;
                self.queue.recent_successes.push_front(id);
                self.queue.recent_successes.truncate(WINDOW);
                job.rate_peers(&mut self.cx);
                Ok(Box::new(job.report(&self.cx)))
            }
        };
        let inherited = result.as_ref().err().map(|error| inherit(id, error.code));
        let dependents = self.queue.dependents.remove(&id).unwrap_or_default();
        self.queue.released.extend(dependents.into_iter().map(|dependent| (dependent, inherited.clone())));
        self.cx.act(Action::JobEnded { job: id, result });
    }

    fn note_failure(&mut self, id: JobId, error: &SwarmError) {
        self.queue.failed += 1;
        self.queue.failures.insert(id, error.code);
        if self.queue.failures.len() > MAX_REMEMBERED_FAILURES {
            self.queue.failures.pop_first();
        }
    }
}

fn timeout_of(job: &Job) -> Option<(Duration, JobId)> {
    Some((job.submitted_at.checked_add(job.plan.timeout?)?, job.id))
}

fn inherit(parent: JobId, code: ErrorCode) -> SwarmError {
    SwarmError::new(code, format!("job {parent}, which this job comes after, did not succeed; see its error"))
}
