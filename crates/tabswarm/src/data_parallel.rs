//! Gradient descent with the batch spread over the swarm.

use std::collections::BTreeMap;

use tabswarm_kernel::{Bind, Extent, OutputOptions, Start, Words};
use tabswarm_protocol::{ReduceOp, SwarmError};

use crate::{Array, Element, JobResult, Run, StoredArray, Swarm, array::Contents, chunked::Chunked, invalid};

const PARAMETERS: &str = "parameters";
const GRADIENT: &str = "gradient";

const DESCENT: &str = "
    @group(0) @binding(0) var<storage, read_write> parameters: array<f32>;
    @group(0) @binding(1) var<storage> gradient: array<f32>;
    @group(0) @binding(2) var<uniform> rate: f32;

    @compute @workgroup_size(256)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&parameters) { parameters[id.x] -= rate * gradient[id.x]; }
    }";

/// A model's parameters, and an optimiser's state, in a swarm. From [`Swarm::data_parallel`].
pub struct DataParallel {
    swarm: Swarm,
    len: u32,
    /// The parameters and the state, by variable name.
    arrays: BTreeMap<String, StoredArray>,
}

/// How the parameters follow the gradient.
#[derive(Clone)]
pub enum Update {
    /// Plain gradient descent at this rate.
    Descent(f32),
    /// A kernel with one item for each parameter. It reads `gradient`, and changes `parameters` and the state in place.
    Kernel(Box<Run>),
}

impl Swarm {
    /// Starts training from `parameters`. Each name in `state` is an array as long, of zeros, for [`Update::Kernel`].
    pub async fn data_parallel(&self, parameters: &[f32], state: &[&str]) -> Result<DataParallel, SwarmError> {
        let len = u32::try_from(parameters.len()).ok().filter(|&len| len > 0);
        let len = len.ok_or_else(|| invalid("a model needs from 1 to 2^32 - 1 parameters"))?;
        let mut arrays = BTreeMap::new();
        for &name in state {
            arrays.insert(name.to_owned(), self.store(Array::new(&vec![0f32; parameters.len()]), &[]).await?);
        }
        arrays.insert(PARAMETERS.to_owned(), self.store(Array::new(parameters), &[]).await?);
        Ok(DataParallel { swarm: self.clone(), len, arrays })
    }
}

impl DataParallel {
    /// As of the last step. Bind it to a job of your own to use the model.
    pub fn parameters(&self) -> &StoredArray {
        &self.arrays[PARAMETERS]
    }

    /// Runs `batch`, a job with one item for each sample, and then `update`. A step that fails changes nothing.
    ///
    /// The batch's kernel reads `parameters: array<f32>`, and adds each sample's gradient to
    /// `gradient: array<atomic<u32>>`, whose words hold floats; both are bound here. Peers get shards by their speed, and
    /// the total is divided by the number of samples, which weights each shard by its size. The result has the batch's
    /// other outputs, such as a loss.
    pub async fn step(&mut self, batch: Run, update: Update) -> Result<JobResult, SwarmError> {
        let Extent::Items(sides) = batch.extent else {
            return Err(invalid("a batch needs `items`, as the gradient is averaged over them"));
        };
        let sum = OutputOptions {
            merge: Some(ReduceOp::Sum),
            words: Some(Words::F32),
            keep: true,
            ..OutputOptions::default()
        };
        let job = self.swarm.run(
            batch.stored(PARAMETERS, self.parameters()).bind(GRADIENT, Bind::Output(Start::Len(self.len.into()), sum)),
        );
        let mut result = job.result().await?;
        result.outputs.remove(GRADIENT);
        let gradient = self.mean(&job.kept(GRADIENT)?, sides.map(f64::from).iter().product()).await?;

        let mut run = match update {
            Update::Descent(rate) => Run::new(DESCENT, [1; 3]).value("rate", rate),
            Update::Kernel(run) => *run,
        };
        run.extent = Extent::Items([self.len, 1, 1]);
        run = run.split_stored(GRADIENT, &gradient, 1);
        for (name, array) in &self.arrays {
            run = run.updated(name, array, Some(1)).keep(name);
        }
        let job = self.swarm.run(run);
        job.result().await?;
        self.arrays =
            self.arrays.keys().map(|name| Ok((name.clone(), job.kept(name)?))).collect::<Result<_, SwarmError>>()?;
        Ok(result)
    }

    async fn mean(&self, sum: &StoredArray, samples: f64) -> Result<StoredArray, SwarmError> {
        let sum = sum.take_for(&self.swarm).await?;
        let totals: Vec<f32> = bytemuck::pod_collect_to_vec(&sum.chunked.bytes);
        let means: Vec<f32> = totals.into_iter().map(|total| (f64::from(total) / samples) as f32).collect();
        let hashed = Chunked::fine(Array::new(&means).bytes).await;
        Ok(StoredArray::new(&self.swarm, Contents::new(Element::F32, hashed, sum.reliance.clone()), Vec::new()).0)
    }
}
