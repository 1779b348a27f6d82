//! What each unfinished job waits for, until when, and who waits for it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tabswarm_protocol::{ErrorCode, JobNumber, SwarmError};

use super::{ArrayId, JobTerms, MAX_JOBS};
use crate::{Reliance, StopCause};

/// How many failed jobs are remembered for those that are submitted after them.
const MAX_REMEMBERED_FAILURES: usize = MAX_JOBS;

#[derive(Debug, Default)]
pub(super) struct Dependencies {
    unfinished: BTreeMap<JobNumber, Submission>,
    timeouts: BTreeSet<(Duration, JobNumber)>,
    /// Each unfinished job with each that comes after it.
    followers: BTreeSet<(JobNumber, JobNumber)>,
    failures: BTreeMap<JobNumber, ErrorCode>,
}

#[derive(Debug)]
pub(super) struct Submission {
    pub at: Duration,
    /// The stored arrays that it binds, until they are all made and it is being prepared.
    pub awaited: Option<Vec<ArrayId>>,
    inputs: Vec<ArrayId>,
    pub kept: Vec<ArrayId>,
    /// What its stored inputs rest on.
    pub reliance: Reliance,
    pub stops_at_timeout: bool,
    /// Whether its user has been told that it waits for its inputs.
    pub has_waited: bool,
    /// Set if it was stopped while it was being prepared.
    pub stop: Option<StopCause>,
    parents: BTreeSet<JobNumber>,
    deadline: Option<Duration>,
}

impl Dependencies {
    /// Enters a job. If that gives an error, the job is to be [finished](Self::finish) with it.
    pub fn submit(&mut self, id: JobNumber, terms: JobTerms, now: Duration) -> Result<(), SwarmError> {
        let JobTerms { after, inputs, kept, timeout, stops_at_timeout } = terms;
        let parents: BTreeSet<_> =
            after.iter().copied().filter(|parent| self.unfinished.contains_key(parent)).collect();
        let deadline = timeout.and_then(|timeout| now.checked_add(timeout));
        self.followers.extend(parents.iter().map(|&parent| (parent, id)));
        self.timeouts.extend(deadline.map(|at| (at, id)));
        let reliance = Reliance::default();
        self.unfinished.insert(
            id,
            Submission {
                at: now,
                awaited: Some(inputs.clone()),
                inputs,
                kept,
                reliance,
                stops_at_timeout,
                has_waited: false,
                stop: None,
                parents,
                deadline,
            },
        );

        if self.unfinished.len() > MAX_JOBS {
            let message = format!("the queue is full at {MAX_JOBS} jobs; wait for some to end before adding more");
            return Err(SwarmError::new(ErrorCode::LimitExceeded, message));
        }
        if after.iter().any(|&parent| parent >= id) {
            let message = "`after` names a job that is not an earlier one of this swarm";
            return Err(SwarmError::new(ErrorCode::InvalidArgument, message));
        }
        after.iter().find_map(|&parent| Some(inherit(parent, *self.failures.get(&parent)?))).map_or(Ok(()), Err)
    }

    /// Takes a job out, and gives it with the jobs that came after it.
    pub fn finish(&mut self, id: JobNumber, failure: Option<ErrorCode>) -> Option<(Submission, Vec<JobNumber>)> {
        let submission = self.unfinished.remove(&id)?;
        submission.deadline.into_iter().for_each(|at| _ = self.timeouts.remove(&(at, id)));
        submission.parents.iter().for_each(|&parent| _ = self.followers.remove(&(parent, id)));
        let its_own = self.followers.range((id, JobNumber(0))..=(id, JobNumber(u64::MAX)));
        let followers: Vec<_> = its_own.map(|&(_, follower)| follower).collect();
        for &follower in &followers {
            self.followers.remove(&(id, follower));
            // After a failure they stay blocked until they are failed in turn, so that none starts in between.
            self.unfinished
                .entry(follower)
                .and_modify(|it| it.parents.retain(|&other| other != id || failure.is_some()));
        }
        self.failures.extend(failure.map(|code| (id, code)));
        if self.failures.len() > MAX_REMEMBERED_FAILURES {
            self.failures.pop_first();
        }
        Some((submission, followers))
    }

    /// For the jobs that bind `array`.
    pub fn add_reliance(&mut self, array: ArrayId, reliance: &Reliance) {
        let users = self.unfinished.values_mut().filter(|submission| submission.inputs.contains(&array));
        users.for_each(|submission| submission.reliance.include(reliance));
    }

    pub fn get(&self, id: JobNumber) -> Option<&Submission> {
        self.unfinished.get(&id)
    }

    pub fn get_mut(&mut self, id: JobNumber) -> Option<&mut Submission> {
        self.unfinished.get_mut(&id)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (JobNumber, &Submission)> {
        self.unfinished.iter().map(|(&id, submission)| (id, submission))
    }

    /// Whether a job that it comes after has yet to succeed.
    pub fn is_blocked(&self, id: JobNumber) -> bool {
        self.unfinished.get(&id).is_some_and(|submission| !submission.parents.is_empty())
    }

    pub fn next_timeout(&self) -> Option<Duration> {
        self.timeouts.first().map(|&(at, _)| at)
    }

    /// A job whose time is up, with its error. Each is given once.
    pub fn take_overdue(&mut self, now: Duration) -> Option<(JobNumber, SwarmError)> {
        let &(at, id) = self.timeouts.first().filter(|(at, _)| *at <= now)?;
        self.timeouts.pop_first();
        let submission = &self.unfinished[&id];
        let (allowed_ms, is_waiting) = ((at - submission.at).as_millis(), submission.awaited.is_some());
        let stage = if is_waiting { ", as the arrays that it binds were still being made" } else { "" };
        let message = format!("the job did not end within {allowed_ms} ms{stage}; raise `timeoutMs` or add peers");
        Some((id, SwarmError::new(ErrorCode::Timeout, message)))
    }
}

/// The error of a job that comes after one that failed with `code`.
pub(super) fn inherit(parent: JobNumber, code: ErrorCode) -> SwarmError {
    SwarmError::new(code, format!("job {parent}, which this job comes after, did not succeed; see its error"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn submit(all: &mut Dependencies, id: u64, after: &[u64], timeout_s: Option<u64>) -> Result<(), ErrorCode> {
        let (after, timeout) = (after.iter().copied().map(JobNumber).collect(), timeout_s.map(Duration::from_secs));
        let terms = JobTerms { after, timeout, ..JobTerms::default() };
        all.submit(JobNumber(id), terms, Duration::from_secs(id)).map_err(|error| error.code)
    }

    #[test]
    fn a_job_is_blocked_until_every_parent_has_succeeded() {
        let mut all = Dependencies::default();
        for (id, after) in [(1, &[][..]), (2, &[]), (3, &[1, 2, 2]), (4, &[1])] {
            submit(&mut all, id, after, None).unwrap();
        }
        assert_eq!(all.finish(JobNumber(1), None).unwrap().1, [JobNumber(3), JobNumber(4)]);
        assert_eq!([3, 4].map(|id| all.is_blocked(JobNumber(id))), [true, false]);
        assert_eq!(all.finish(JobNumber(2), Some(ErrorCode::Aborted)).unwrap().1, [JobNumber(3)]);
        assert!(all.is_blocked(JobNumber(3)));
        assert_eq!(submit(&mut all, 5, &[1], None), Ok(()));
        assert_eq!(submit(&mut all, 6, &[1, 2], None), Err(ErrorCode::Aborted));
        assert_eq!(submit(&mut all, 7, &[7], None), Err(ErrorCode::InvalidArgument));
    }

    #[test]
    fn a_timeout_counts_from_submission_and_ends_with_its_job() {
        let mut all = Dependencies::default();
        submit(&mut all, 1, &[], Some(10)).unwrap();
        submit(&mut all, 2, &[], Some(3)).unwrap();
        assert!(all.take_overdue(Duration::from_secs(4)).is_none());
        assert_eq!(all.take_overdue(Duration::from_secs(5)).unwrap().0, JobNumber(2));
        all.finish(JobNumber(2), None);
        assert_eq!(all.next_timeout(), Some(Duration::from_secs(11)));
    }
}
