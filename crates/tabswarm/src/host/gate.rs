//! Holding a job back until the stored arrays that it binds have been made.

use std::{collections::BTreeMap, sync::Arc};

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

/// The stored arrays of a job, by the name of the binding or operand.
pub type Arrays = BTreeMap<String, Arc<Contents>>;

type ComingArray = BoxFuture<'static, Result<(String, Arc<Contents>), SwarmError>>;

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
    pub(super) fn receive(&mut self, job: JobId, Submission { options, request, arrays, ending }: Submission) {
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
            return self.pass(job, arrays, Default::default());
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
    pub(super) fn pass(&mut self, job: JobId, arrays: Result<Arrays, SwarmError>, waited: std::time::Duration) {
        let Some(GatedJob { mut options, mut request, ending, .. }) = self.gated.remove(&job) else { return };
        options.timeout = options.timeout.map(|limit| limit.saturating_sub(waited));
        match arrays.and_then(|arrays| request.fill_in(&arrays).map(|()| arrays)) {
            Ok(arrays) => self.accept(job, options, request, arrays, ending),
            Err(error) => self.refuse(job, ending, error),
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
        for (name, contents) in arrays {
            let bytes = contents.hashed.bytes.clone();
            match self {
                Self::Matmul(..) if !matches!(contents.element, Element::F32 | Element::F16) => {
                    return Err(invalid(format!(
                        "{name} is a stored array of {:?}; a product needs f32 or f16",
                        contents.element
                    )));
                }
                Self::Matmul(a, b) => {
                    let matrix = if name == "A" { a } else { b };
                    (matrix.bytes, matrix.is_f16) = (bytes, contents.element == Element::F16);
                }
                Self::Shader(run) => match run.bindings.get_mut(name) {
                    Some(Bind::Whole(data) | Bind::Split { data, .. }) => *data = Data::Bytes(bytes),
                    Some(Bind::Output(Output { start, .. })) => *start = Start::Data(Data::Bytes(bytes)),
                    Some(Bind::Texture(Texture { texels, .. })) => *texels = Some(bytes),
                    _ => return Err(invalid(format!("`{name}` has a stored array, but no binding that takes bytes"))),
                },
            }
        }
        Ok(())
    }
}
