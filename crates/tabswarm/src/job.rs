//! A job, from its submitter's side.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{FutureExt, channel::oneshot, future::Shared};
use tabswarm_core::{PieceRecord, Priority, Progress, Report, Strategy};
use tabswarm_protocol::{ErrorCode, JobId, PeerId, SwarmError};

use crate::{
    Listener, Output, Outputs, StoredArray, Swarm, array::Contents, hashing::Hashed, host::Command, invalid,
    swarm::closed,
};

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

/// The driver's end of a [`Job`].
pub(crate) struct Ending {
    result: oneshot::Sender<Result<JobResult, SwarmError>>,
    kept: Kept,
}

/// Fails whatever is unsettled when it is dropped, which happens if the driver stops.
struct Kept(BTreeMap<String, StoredArray>);

impl Ending {
    pub fn fail(self, error: SwarmError) {
        self.kept.0.values().for_each(|array| array.settle(Err(error.clone())));
        self.result.send(Err(error)).ok();
    }

    /// `makers` are the volunteers whose work went into the outputs.
    pub async fn succeed(self, mut result: JobResult, makers: BTreeSet<PeerId>) {
        for (name, array) in &self.kept.0 {
            if let Some(Output::Array { element, bytes }) =
                result.outputs.insert(name.clone(), Output::Kept(array.clone()))
            {
                let hashed = Hashed::fine(bytes).await;
                array.settle(Ok(Contents::new(element, hashed, makers.clone())));
            }
        }
        self.result.send(Ok(result)).ok();
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.0.values().for_each(|array| array.settle(Err(closed())));
    }
}

/// A submitted job. It runs whether or not anyone awaits it, and keeps its swarm open.
#[derive(Clone)]
pub struct Job {
    id: JobId,
    swarm: Swarm,
    kept: BTreeMap<String, StoredArray>,
    result: Shared<oneshot::Receiver<Result<JobResult, SwarmError>>>,
}

impl Job {
    pub(crate) fn new(id: JobId, swarm: Swarm, kept: BTreeMap<String, StoredArray>) -> (Self, Ending) {
        let (sender, result) = oneshot::channel();
        (Self { id, swarm, kept: kept.clone(), result: result.shared() }, Ending { result: sender, kept: Kept(kept) })
    }

    pub fn id(&self) -> JobId {
        self.id
    }

    /// Waits for the end. Every error of the job comes here, a bad shader or binding included.
    pub async fn result(&self) -> Result<JobResult, SwarmError> {
        self.result.clone().await.map_err(|_| closed())?
    }

    /// An output that the job keeps, before or after it has been made. A job that binds it waits for this one, and fails
    /// if this one does.
    pub fn kept(&self, name: &str) -> Result<StoredArray, SwarmError> {
        let missing = || invalid(format!("the job does not keep an output `{name}`; mark it with `keep`"));
        self.kept.get(name).cloned().ok_or_else(missing)
    }

    /// Every output that the job keeps.
    pub fn all_kept(&self) -> impl Iterator<Item = (&str, &StoredArray)> {
        self.kept.iter().map(|(name, array)| (name.as_str(), array))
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
