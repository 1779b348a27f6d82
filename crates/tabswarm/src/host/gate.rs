//! Holding a job back until the stored arrays that it binds have been made, and its late inputs have come.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use futures::{
    FutureExt,
    channel::oneshot,
    future::{BoxFuture, Shared, join_all, try_join_all},
};
use tabswarm_core::{Event, MAX_JOBS};
use tabswarm_kernel::{Bind, Data, Output, Start, Texture};
use tabswarm_platform::{now, spawn, timeout};
use tabswarm_protocol::{ErrorCode, JobId, SwarmError};

use super::{Host, Input, Request};
use crate::{Element, JobOptions, array::Contents, invalid, job::Ending};

/// What a job has waited for, by the name of the binding or operand.
pub type Arrays = BTreeMap<String, Arrival>;

pub enum Arrival {
    Stored(Arc<Contents>),
    Late(Bytes),
}

type ComingArray = BoxFuture<'static, Result<(String, Arrival), SwarmError>>;

/// A job as a handle sends it.
pub struct Submission {
    pub options: JobOptions,
    pub request: Result<Request, SwarmError>,
    pub arrays: Vec<ComingArray>,
    pub ending: Ending,
}

pub(super) struct GatedJob {
    options: JobOptions,
    request: Request,
    ending: Ending,
    /// Completes when this is dropped. The core must meet a job before those that come after it.
    passed: Shared<oneshot::Receiver<()>>,
    _passing: oneshot::Sender<()>,
}

impl Host {
    pub(super) async fn receive(&mut self, job: JobId, Submission { options, request, arrays, ending }: Submission) {
        let request = match request.and_then(|request| self.check_room(job, &options).map(|()| request)) {
            Ok(request) => request,
            Err(error) => return self.refuse(job, ending, error),
        };
        let parents: Vec<_> =
            options.after.iter().filter_map(|parent| Some(self.gated.get(parent)?.passed.clone())).collect();
        let mut waiting = Box::pin(async {
            join_all(parents).await;
            try_join_all(arrays).await.map(Arrays::from_iter)
        });
        let (limit, (passing, passed)) = (options.timeout, oneshot::channel());
        self.gated.insert(job, GatedJob { options, request, ending, passed: passed.shared(), _passing: passing });
        if let Some(arrays) = waiting.as_mut().now_or_never() {
            return self.pass(job, arrays, Default::default()).await;
        }
        let (inbox, since) = (self.inbox.clone(), now());
        spawn(async move {
            let arrays = match limit {
                Some(limit) => timeout(limit, waiting).await.unwrap_or_else(|| {
                    let message = "the job timed out while the arrays that it binds were being made; raise `timeoutMs`";
                    Err(SwarmError::new(ErrorCode::Timeout, message))
                }),
                None => waiting.await,
            };
            inbox.post(Input::ArraysMade { job, arrays, waited: now() - since });
        });
    }

    /// Lets a job go on with its arrays, or fails it.
    pub(super) async fn pass(&mut self, job: JobId, arrays: Result<Arrays, SwarmError>, waited: std::time::Duration) {
        let Some(GatedJob { mut options, mut request, ending, .. }) = self.gated.remove(&job) else { return };
        options.timeout = options.timeout.map(|limit| limit.saturating_sub(waited));
        match arrays.and_then(|arrays| request.fill_in(&arrays).map(|()| arrays)) {
            Ok(arrays) => {
                let stored = arrays.into_values().filter_map(|arrival| match arrival {
                    Arrival::Stored(contents) => Some(contents),
                    Arrival::Late(_) => None,
                });
                self.accept(job, options, request, stored.collect(), ending).await;
            }
            Err(error) => self.refuse(job, ending, error),
        }
    }

    /// Fails a job that is waiting here.
    pub(super) fn turn_away(&mut self, job: JobId, error: SwarmError) {
        if let Some(GatedJob { ending, .. }) = self.gated.remove(&job) {
            self.refuse(job, ending, error);
        }
    }

    /// Fails a job that the core never had.
    pub(super) fn refuse(&mut self, job: JobId, ending: Ending, error: SwarmError) {
        self.feed(Event::JobAborted { job, error: error.clone() });
        self.count_ended();
        ending.fail(error);
    }

    fn check_room(&self, job: JobId, options: &JobOptions) -> Result<(), SwarmError> {
        if self.jobs.len() + self.gated.len() >= MAX_JOBS {
            let message = format!("the queue is full with {MAX_JOBS} jobs; wait for some to end");
            return Err(SwarmError::new(ErrorCode::LimitExceeded, message));
        }
        if options.after.iter().any(|parent| *parent >= job) {
            return Err(invalid("`after` names a job that is not an earlier one of this swarm"));
        }
        Ok(())
    }
}

impl Request {
    fn fill_in(&mut self, arrays: &Arrays) -> Result<(), SwarmError> {
        for (name, arrival) in arrays {
            let (bytes, element) = match arrival {
                Arrival::Stored(contents) => (contents.hashed.bytes.clone(), Some(contents.element)),
                Arrival::Late(bytes) => (bytes.clone(), None),
            };
            match self {
                Self::Matmul(a, b) => {
                    let matrix = if name == "A" { a } else { b };
                    matrix.bytes = bytes;
                    matrix.is_f16 = match element {
                        None => matrix.is_f16,
                        Some(Element::F32) => false,
                        Some(Element::F16) => true,
                        Some(other) => {
                            return Err(invalid(format!(
                                "{name} is a stored array of {other:?}; a product needs f32 or f16"
                            )));
                        }
                    };
                }
                Self::Shader(run) => match run.bindings.get_mut(name) {
                    Some(Bind::Whole(data) | Bind::Split { data, .. }) => *data = Data::Bytes(bytes),
                    Some(Bind::Output(Output { start, .. })) => *start = Start::Data(Data::Bytes(bytes)),
                    Some(Bind::Texture(Texture { texels, .. })) => *texels = Some(bytes),
                    _ => {
                        return Err(invalid(format!(
                            "`{name}` has a stored or late array, but no binding that takes bytes"
                        )));
                    }
                },
            }
        }
        Ok(())
    }
}
