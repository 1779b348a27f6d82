//! The slow part of submitting: hashing a job's inputs and opening its checkpoint. Jobs pass through in order.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, channel::mpsc};
use tabswarm_core::{JobPlan, JobSnapshot, SplitSource};
use tabswarm_data::{TileCheck, pack_panel, steps, widen};
use tabswarm_platform::{breathe, random_bytes, spawn};
use tabswarm_protocol::{ErrorCode, Hash, JobId, MatmulTask, SwarmError, Task, limits::CHUNK_BYTES};

use super::{
    Inbox, Input,
    draft::{Draft, Inputs},
};
use crate::{
    array::Contents,
    hashing::Hashed,
    invalid,
    store::{
        Claim, Store,
        checkpoint::{Checkpoint, stored_name},
        claim_soon,
    },
};

pub(super) struct Intake(mpsc::UnboundedSender<(JobId, Entry)>);

pub struct Entry {
    pub draft: Draft,
    /// The stored arrays among the draft's inputs. They keep their chunks, which peers may hold.
    pub stored: Vec<Arc<Contents>>,
    pub checkpoint: Option<String>,
}

/// A job that is ready for the core, but for its options.
pub struct Admitted {
    pub plan: JobPlan,
    pub arrays: Vec<Hashed>,
    pub checkpoint: Option<OpenCheckpoint>,
}

pub struct OpenCheckpoint {
    pub store: Arc<dyn Store>,
    pub name: String,
    pub fingerprint: Hash,
    pub claim: Claim,
    /// What was merged before, if the job resumes.
    pub outputs: Option<Bytes>,
}

impl Intake {
    pub fn start(store: Option<Arc<dyn Store>>, inbox: Inbox) -> Self {
        let (sender, mut entries) = mpsc::unbounded();
        spawn(async move {
            while let Some((job, entry)) = entries.next().await {
                inbox.post(Input::Admitted(job, admit(entry, store.clone()).await.map(Box::new)));
            }
        });
        Self(sender)
    }

    pub fn push(&self, job: JobId, entry: Entry) {
        self.0.unbounded_send((job, entry)).ok();
    }
}

async fn admit(entry: Entry, store: Option<Arc<dyn Store>>) -> Result<Admitted, SwarmError> {
    let Entry { mut draft, stored, checkpoint } = entry;
    let hash = async |bytes: Bytes| match stored.iter().find(|stored| stored.hashed.is_of(&bytes)) {
        Some(stored) => stored.hashed.clone(),
        None => Hashed::new(bytes).await,
    };
    let (whole, split) = match draft.inputs {
        Inputs::Shader { arrays, splits } => (arrays, splits),
        Inputs::Matmul { task, a, b, check } => {
            let (wide_a, wide_b) = (widened(&task, &a).await?, widened(&task, &b).await?);
            check_finite("A", &wide_a, task.k).await?;
            check_finite("B", &wide_b, task.n).await?;
            let wide_panels = pack(&task.widened(), wide_b).await?;
            let panels = if task.is_f16 { pack(&task, b).await? } else { wide_panels.clone() };
            check.replace(Some(TileCheck::new(task, wide_a, wide_panels, random_bytes())));
            (Vec::new(), vec![Some(a), Some(panels)])
        }
    };
    let mut arrays = Vec::new();
    for bytes in whole {
        arrays.push(hash(bytes).await);
    }
    let task = Task {
        work: draft.work,
        arrays: arrays.iter().map(|hashed| hashed.array.clone()).collect(),
        needs: draft.needs,
    };
    let mut plan = JobPlan::new(Arc::new(task));
    (plan.verify, plan.is_exact, plan.max_piece_units) = (draft.verify, draft.is_exact, draft.max_piece_units);
    plan.has_stored_inputs = !stored.is_empty();
    for bytes in split {
        plan.splits.push(match bytes {
            Some(bytes) => {
                let hashed = hash(bytes).await;
                let source = SplitSource::Array(hashed.array.clone());
                arrays.push(hashed);
                source
            }
            None => SplitSource::OnDemand,
        });
    }

    let Some(name) = checkpoint else { return Ok(Admitted { plan, arrays, checkpoint: None }) };
    for hashed in &arrays {
        draft.fingerprint.update(&hashed.array.id().0);
    }
    let store = store.ok_or_else(|| invalid("a checkpoint needs somewhere to go; give the swarm a store"))?;
    let (checkpoint, restored) = open_checkpoint(store, name, Hash(draft.fingerprint.finalize().into())).await?;
    plan.restored = restored;
    Ok(Admitted { plan, arrays, checkpoint: Some(checkpoint) })
}

async fn open_checkpoint(
    store: Arc<dyn Store>,
    name: String,
    fingerprint: Hash,
) -> Result<(OpenCheckpoint, Option<JobSnapshot>), SwarmError> {
    let unusable = |why: &str| SwarmError::new(ErrorCode::InvalidCheckpoint, format!("the checkpoint `{name}` {why}"));
    let claim = claim_soon(&*store, &stored_name(&name)).await?;
    let claim = claim.ok_or_else(|| unusable("is in use by another job; let that end, or choose another name"))?;
    let (mut outputs, mut snapshot) = (None, None);
    if let Some(bytes) = store.load(&stored_name(&name)).await? {
        let saved = Checkpoint::open(&bytes, breathe).await?;
        if saved.header.fingerprint != fingerprint {
            return Err(unusable(
                "belongs to a job with another shader, grid, inputs or verification; delete it, or choose another name",
            ));
        }
        (outputs, snapshot) = (Some(saved.outputs), Some(JobSnapshot::decode(&saved.header.snapshot)?));
    }
    Ok((OpenCheckpoint { store, name, fingerprint, claim, outputs }, snapshot))
}

/// An operand as f32, in which it is checked.
async fn widened(task: &MatmulTask, matrix: &Bytes) -> Result<Bytes, SwarmError> {
    if !task.is_f16 {
        return Ok(matrix.clone());
    }
    let mut floats = steps::zeroed(matrix.len() as u64 * 2, "a matrix", &breathe).await?;
    for (halves, floats) in matrix.chunks(CHUNK_BYTES).zip(floats.chunks_mut(2 * CHUNK_BYTES)) {
        breathe().await;
        widen(halves, floats);
    }
    Ok(floats.into())
}

async fn check_finite(name: &str, matrix: &[u8], columns: u32) -> Result<(), SwarmError> {
    for (step, bytes) in matrix.chunks(CHUNK_BYTES).enumerate() {
        breathe().await;
        let values = || bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        // A fold has no early exit, so it compiles to SIMD.
        if values().fold(true, |all, value| all & value.is_finite()) {
            continue;
        }
        if let Some((index, value)) = values().enumerate().find(|(_, value)| !value.is_finite()) {
            let (index, columns) = (step * CHUNK_BYTES / 4 + index, columns as usize);
            return Err(invalid(format!(
                "{name}[{}][{}] is {value}, and WGSL does not say what a GPU makes of that; replace it with a number",
                index / columns,
                index % columns
            )));
        }
    }
    Ok(())
}

async fn pack(task: &MatmulTask, b: Bytes) -> Result<Bytes, SwarmError> {
    if task.units() == task.bands() {
        return Ok(b);
    }
    let mut panels = steps::zeroed(b.len() as u64, "B", &breathe).await?;
    for unit in (0..task.units()).step_by(task.bands() as usize) {
        breathe().await;
        pack_panel(task, &b, &task.tile(unit..unit + 1), &mut panels);
    }
    Ok(panels.into())
}
