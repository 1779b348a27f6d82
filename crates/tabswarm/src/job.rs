//! A job, from its submitter's side.

use std::time::Duration;

use futures::{FutureExt, channel::oneshot, future::Shared};
use tabswarm_core::{PieceRecord, Priority, Progress, Report, Strategy};
use tabswarm_protocol::{ErrorCode, JobId, PeerId, SwarmError};

use crate::{Listener, Output, Outputs, Swarm, host::Command, invalid, swarm::closed};

/// What every kind of job can be told.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct JobOptions {
    /// Shown to volunteers.
    pub name: String,
    pub priority: Priority,
    /// Earlier jobs of this swarm that must succeed first. If one fails, so does this one.
    pub after: Vec<JobId>,
    pub strategy: Strategy,
    /// The only peers that may take a share.
    pub peers: Option<Vec<PeerId>>,
    pub timeout: Option<Duration>,
    /// Saves progress under this name in the swarm's store. The same job with the same name resumes from there.
    pub checkpoint: Option<String>,
    /// Leaves the last checkpoint after success, for a caller that deletes it once the outputs are safely written.
    pub keeps_checkpoint: bool,
    pub on_event: Option<Listener<JobEvent>>,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum JobEvent {
    Progress(Progress),
    Piece(PieceRecord),
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct JobResult {
    pub outputs: Outputs,
    pub report: Report,
}

pub(crate) type Ending = oneshot::Sender<Result<JobResult, SwarmError>>;

/// A submitted job. It runs whether or not anyone awaits it, and keeps its swarm open.
#[derive(Clone)]
pub struct Job {
    id: JobId,
    swarm: Swarm,
    result: Shared<oneshot::Receiver<Result<JobResult, SwarmError>>>,
}

impl Job {
    pub(crate) fn new(id: JobId, swarm: Swarm) -> (Self, Ending) {
        let (ending, result) = oneshot::channel();
        (Self { id, swarm, result: result.shared() }, ending)
    }

    pub fn id(&self) -> JobId {
        self.id
    }

    /// Waits for the end. Every error of the job comes here, a bad shader or binding included.
    pub async fn result(&self) -> Result<JobResult, SwarmError> {
        self.result.clone().await.map_err(|_| closed())?
    }

    /// The merge so far of one output. It may hold work that an audit later takes back.
    pub async fn read(&self, name: &str) -> Result<Output, SwarmError> {
        let (reply, answer) = oneshot::channel();
        self.swarm.send(Command::Read { job: self.id, name: name.to_owned(), reply });
        if let Ok(output) = answer.await {
            return output;
        }
        let mut outputs = self.result().await?.outputs;
        outputs.remove(name).ok_or_else(|| no_such_output(name, outputs.keys()))
    }

    /// Fails the job, and those that come after it, with `Aborted`. Its checkpoint stays.
    pub fn abort(&self) {
        let error = SwarmError::new(ErrorCode::Aborted, format!("job {} was aborted", self.id));
        self.swarm.send(Command::Abort { job: self.id, error });
    }
}

pub(crate) fn no_such_output<'a>(name: &str, names: impl Iterator<Item = &'a String>) -> SwarmError {
    let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    invalid(format!("the job has no output `{name}`; its outputs are {}", names.join(", ")))
}
