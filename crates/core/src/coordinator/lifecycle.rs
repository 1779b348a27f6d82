//! A job's way from submission to its end, and what that does to the jobs and arrays that depend on it.

use tabswarm_protocol::{ArrayRef, ErrorCode, JobNumber, PeerId, SwarmError};

use super::{Action, ArrayId, Coordinator, JobTerms, dependencies::inherit};
use crate::{JobPlan, Progress, Reliance, Report, StopCause, Waiting, job::Job};

impl Coordinator {
    pub(super) fn submit(&mut self, id: JobNumber, terms: JobTerms) {
        if self.dependencies.get(id).is_some() {
            return;
        }
        let bound = terms.inputs.iter().try_for_each(|&array| self.arrays.add_user(array, id));
        terms.kept.iter().for_each(|&array| self.arrays.expect(array));
        match self.dependencies.submit(id, terms, self.cx.now).and(bound) {
            Ok(()) => self.advance(id),
            Err(error) => self.abort(id, error),
        }
    }

    /// Moves on a job for which something that it waits for has come, or has been lost.
    pub(super) fn advance(&mut self, id: JobNumber) {
        let is_blocked = self.dependencies.is_blocked(id);
        let Some(submission) = self.dependencies.get_mut(id) else { return };
        let Some(awaited) = &submission.awaited else {
            return self.with_job(id, |job, cx| match is_blocked {
                true => job.set_waiting(cx, Some(Waiting::Jobs)),
                false => job.take_census(cx),
            });
        };
        let readiness = awaited.iter().map(|&array| self.arrays.readiness(array));
        match readiness.collect::<Result<Vec<_>, _>>() {
            Err(error) => self.abort(id, error),
            Ok(inputs) if inputs.contains(&None) => {
                if !std::mem::replace(&mut submission.has_waited, true) {
                    self.cx.act(Action::Progress { job: id, progress: Progress::unstarted(Some(Waiting::Jobs)) });
                }
            }
            Ok(inputs) => {
                if submission.has_waited {
                    self.cx.act(Action::Progress { job: id, progress: Progress::unstarted(None) });
                }
                inputs.into_iter().flatten().for_each(|reliance| submission.reliance.include(reliance));
                self.cx.act(Action::Prepare { job: id });
                for array in submission.awaited.take().into_iter().flatten() {
                    self.arrays.remove_user(&mut self.cx, array, id);
                }
            }
        }
    }

    pub(super) fn on_prepared(&mut self, id: JobNumber, plan: JobPlan) {
        let Some(submission) = self.dependencies.get(id).filter(|_| !self.queue.jobs.contains_key(&id)) else { return };
        let convicts: Vec<_> = self.convicts().take_while(|_| plan.restored.is_some()).collect();
        let stop = submission.stop;
        match Job::new(id, plan, submission.at) {
            Ok(mut job) => {
                self.cx.note_input_user(job.inputs_id());
                job.resume_without(&mut self.cx, &convicts);
                if let Some(cause) = stop {
                    job.stop(&mut self.cx, cause);
                }
                self.queue.jobs.insert(id, job);
                self.advance(id);
            }
            Err(error) => self.abort(id, error),
        }
    }

    pub(super) fn abort(&mut self, id: JobNumber, error: SwarmError) {
        if self.queue.jobs.contains_key(&id) {
            self.with_job(id, |job, _| job.failure = Some(error));
        } else {
            self.conclude(id, Err(error));
        }
    }

    /// A job that waits for others has nothing to keep, and fails with `error`.
    pub(super) fn stop(&mut self, id: JobNumber, cause: StopCause, error: SwarmError) {
        let is_blocked = self.dependencies.is_blocked(id);
        let Some(submission) = self.dependencies.get_mut(id) else { return };
        if is_blocked || submission.awaited.is_some() {
            return self.abort(id, error);
        }
        submission.stop = Some(cause);
        self.with_job(id, |job, cx| job.stop(cx, cause));
    }

    /// Files a job that has changed, or ends it.
    pub(super) fn refile(&mut self, id: JobNumber) {
        if !self.queue.refile(&mut self.cx, id, self.dependencies.is_blocked(id)) {
            return;
        }
        let Some(job) = self.queue.jobs.remove(&id) else { return };
        self.cx.forget_input_user(job.inputs_id());
        let result = job.close(&mut self.cx);
        self.conclude(id, result);
    }

    fn conclude(&mut self, id: JobNumber, mut result: Result<Box<Report>, SwarmError>) {
        // No other job may take a part for the whole.
        let failure = match &result {
            Ok(report) => report.is_partial().then_some(ErrorCode::Aborted),
            Err(error) => Some(error.code),
        };
        let Some((submission, followers)) = self.dependencies.finish(id, failure) else { return };
        for array in submission.awaited.into_iter().flatten() {
            self.arrays.remove_user(&mut self.cx, array, id);
        }
        match &mut result {
            Ok(report) => {
                if let Some(code) = failure {
                    let binds_its_array =
                        |awaited: &Vec<ArrayId>| awaited.iter().any(|array| submission.kept.contains(array));
                    let users =
                        self.dependencies.iter().filter(|(_, user)| user.awaited.as_ref().is_some_and(binds_its_array));
                    self.woken.extend(users.map(|(user, _)| (user, Some(inherit(id, code)))));
                }
                let rests_on = &mut report.verification.rests_on;
                rests_on.include(&submission.reliance);
                submission.kept.iter().for_each(|&array| self.arrays.add_reliance(array, rests_on));
                self.counts.done += 1;
            }
            Err(error) => {
                submission.kept.iter().for_each(|&array| self.lose_array(array, error.clone()));
                self.counts.failed += 1;
            }
        }
        self.woken.extend(followers.into_iter().map(|follower| (follower, failure.map(|code| inherit(id, code)))));
        self.cx.act(Action::JobEnded { job: id, result });
    }

    pub(super) fn store(&mut self, id: ArrayId, contents: ArrayRef, reliance: Reliance, peers: Vec<PeerId>) {
        self.arrays.expect(id);
        if let Some(error) = self.why_void(&reliance) {
            self.lose_array(id, error.clone());
            return self.cx.act(Action::Placed { array: id, result: Err(error) });
        }
        self.arrays.add_reliance(id, &reliance);
        self.make_array(id, contents.clone());
        self.place(id, contents, peers);
    }

    pub(super) fn make_array(&mut self, id: ArrayId, contents: ArrayRef) {
        self.woken.extend(self.arrays.make(&mut self.cx, id, contents).into_iter().map(|job| (job, None)));
    }

    pub(super) fn lose_array(&mut self, id: ArrayId, error: SwarmError) {
        self.end_placement(id, error.clone());
        self.woken.extend(self.arrays.lose(&mut self.cx, id, error).into_iter().map(|job| (job, None)));
    }
}
