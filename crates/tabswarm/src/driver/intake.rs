//! The slow part of submitting: preparing a job and opening its checkpoint. Each client's jobs pass through in order.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, channel::mpsc, future::join_all};
use tabswarm_core::{JobSnapshot, SplitSource};
use tabswarm_platform::{spawn, yield_if_due};
use tabswarm_protocol::{ErrorCode, Hash, JobNumber, SwarmError};

use super::{Inbox, Input};
use crate::{
    Source,
    chunked::Chunked,
    invalid,
    source::Stock,
    store::{
        Claim, Store,
        checkpoint::{Checkpoint, stored_name},
        claim_soon,
        made::MadeParts,
        standings::Standings,
    },
    work::{Prepared, Request},
};

pub(super) struct Intake {
    store: Option<Arc<dyn Store>>,
    inbox: Inbox,
    /// By client.
    lines: BTreeMap<u32, Line>,
}

type Line = mpsc::UnboundedSender<(JobNumber, Entry)>;

pub struct Entry {
    pub request: Box<dyn Request>,
    pub stored: Stock,
    pub checkpoint: Option<String>,
}

pub struct Admitted {
    /// With what its checkpoint held.
    pub prepared: Prepared,
    pub checkpoint: Option<OpenCheckpoint>,
}

pub struct OpenCheckpoint {
    pub store: Arc<dyn Store>,
    pub name: String,
    pub fingerprint: Hash,
    pub made: MadeParts,
    pub claim: Claim,
    /// As they are stored now, if the job resumes.
    pub standings: Standings,
}

impl Intake {
    pub fn new(store: Option<Arc<dyn Store>>, inbox: Inbox) -> Self {
        Self { store, inbox, lines: BTreeMap::new() }
    }

    /// A job whose inputs are late joins the line once they have come, so that it holds up no other.
    pub fn push(&mut self, client: u32, job: JobNumber, entry: Entry) {
        let late = entry.request.sources().into_iter().filter_map(|source| match source {
            Source::Late(bytes, _) => Some(bytes.clone()),
            _ => None,
        });
        let line = self.lines.entry(client).or_insert_with(|| open_line(self.store.clone(), self.inbox.clone()));
        let (late, line): (Vec<_>, _) = (late.collect(), line.clone());
        let join_line = move || drop(line.unbounded_send((job, entry)));
        if late.is_empty() {
            return join_line();
        }
        spawn(async move {
            join_all(late).await;
            join_line();
        });
    }
}

fn open_line(store: Option<Arc<dyn Store>>, inbox: Inbox) -> Line {
    let (line, mut entries) = mpsc::unbounded();
    spawn(async move {
        while let Some((job, entry)) = entries.next().await {
            inbox.post(Input::Admitted(job, admit(entry, store.clone()).await.map(Box::new)));
        }
    });
    line
}

async fn admit(entry: Entry, store: Option<Arc<dyn Store>>) -> Result<Admitted, SwarmError> {
    let Entry { request, stored, checkpoint } = entry;
    let has_stored_inputs = !stored.arrays.is_empty();
    // Neither the call's copies nor the parsing of a shader can be cut, so each gets a turn of its own.
    yield_if_due().await;
    let mut prepared = request.prepare(stored).await?;
    yield_if_due().await;
    prepared.plan.has_stored_inputs = has_stored_inputs;

    let Some(name) = checkpoint else { return Ok(Admitted { prepared, checkpoint: None }) };
    let store = store.ok_or_else(|| invalid("a checkpoint needs somewhere to go; give the swarm a store"))?;
    let (checkpoint, saved) = open_checkpoint(store, name, Hash(prepared.fingerprint.finalize().into())).await?;
    if let Some((snapshot, outputs)) = saved {
        check_made_parts(&prepared, &checkpoint).await?;
        prepared.results.restore(&outputs).await?;
        prepared.plan.restored = Some(snapshot);
    }
    Ok(Admitted { prepared, checkpoint: Some(checkpoint) })
}

/// Has the job's functions give again what they gave before the checkpoint.
async fn check_made_parts(
    Prepared { plan, results, .. }: &Prepared,
    checkpoint: &OpenCheckpoint,
) -> Result<(), SwarmError> {
    for (split, units, id) in checkpoint.made.iter() {
        let is_made = matches!(plan.splits.get(split), Some(SplitSource::OnDemand)) && results.is_users(split);
        let is_sound = is_made && !units.is_empty() && units.end <= plan.task.units();
        let span = is_sound.then(|| plan.task.part_spans(units.clone()).swap_remove(split));
        if let Some(span) = span
            && Chunked::new(results.make_part(split, units.clone(), span).await?).await.array.id() == id
        {
            continue;
        }
        let message = format!(
            "the checkpoint `{}` was made from other data than a function now gives for {} {} to {}; delete it, or choose another name",
            checkpoint.name,
            plan.task.unit_name(),
            units.start,
            units.end.saturating_sub(1)
        );
        return Err(SwarmError::new(ErrorCode::InvalidCheckpoint, message));
    }
    Ok(())
}

/// Gives the snapshot and the outputs too, if the job resumes.
async fn open_checkpoint(
    store: Arc<dyn Store>,
    name: String,
    fingerprint: Hash,
) -> Result<(OpenCheckpoint, Option<(JobSnapshot, Bytes)>), SwarmError> {
    let unusable = |why: &str| SwarmError::new(ErrorCode::InvalidCheckpoint, format!("the checkpoint `{name}` {why}"));
    let claim = claim_soon(&*store, &stored_name(&name)).await?;
    let claim = claim.ok_or_else(|| unusable("is in use by another job; let that end, or choose another name"))?;
    let (mut progress, mut standings, mut made) = (None, Standings::default(), MadeParts::default());
    if let Some(bytes) = store.load(&stored_name(&name)).await? {
        let saved = Checkpoint::open(&bytes, yield_if_due).await?;
        if saved.header.fingerprint != fingerprint {
            return Err(unusable(
                "belongs to a job with another shader, grid, inputs, verification or arithmetic; delete it, or choose another name",
            ));
        }
        progress = Some((JobSnapshot::decode(&saved.header.snapshot)?, saved.outputs));
        (standings, made) = (Standings::load(&*store).await?, saved.made);
    }
    Ok((OpenCheckpoint { store, name, fingerprint, made, claim, standings }, progress))
}
