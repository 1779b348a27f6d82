//! The matrix kernel: a family of tilings, generated as WGSL and chosen on the device.
//!
//! A cost model picks the [`Plan`] for the first product of a class of shapes. Once the device is idle, a short search
//! times the other [`candidates`], and later products use the fastest.
//!
//! Plans are public so that a benchmark can time exactly the kernels that pieces run.

mod direct;
mod launch;
mod plan;
mod search;
mod staged;
#[cfg(test)]
mod tests;
mod wgsl;

use std::{ops::Range, rc::Rc, sync::Arc};

use bytes::Bytes;
pub use plan::{Plan, Shape, Tiling, candidates};
pub(crate) use search::Choices;
use tabswarm_data::ArrayData;
use tabswarm_protocol::{MatmulTask, PieceError, Task};
pub use wgsl::SUM_WGSL;

use self::launch::Launch;
use crate::{gpu::device_failed, lru::Lru, pace::Pace, run::Run};

/// A job's pieces differ in height, and so use a few plans. Each has workgroups of its own cost.
const PACES_PER_TASK: usize = 8;

/// The tile of `units`, from its rows of A and its panel of B.
pub(crate) async fn run(
    run: &Run,
    task: &Arc<Task>,
    matmul: &MatmulTask,
    units: Range<u64>,
    parts: &[ArrayData],
) -> Result<Bytes, PieceError> {
    let tile = matmul.tile(units);
    let shape = Shape { m: tile.height() as u32, k: matmul.k, n: tile.width() as u32, is_f16: matmul.is_f16 };
    let plan = run.gpu.matmul_choices.plan(&run.gpu, shape);
    let operands = async { Ok([run.array(&parts[0]).await?, run.array(&parts[1]).await?]) };
    let (launch, [a, b]) = futures::try_join!(Launch::prepare(run, plan), operands)?;

    let paces = run.gpu.task_state(task, || Lru::<_, Rc<Pace>>::new(PACES_PER_TASK));
    let pace = paces.get_or_insert_with((plan.tiling, plan.slice_k), || launch.first_pace(&run.gpu));
    launch.dispatch(run, &pace, [&a, &b], 1).await?;
    let [product, finished] = run.read([&launch.product, &launch.finished]).await?;
    if finished != plan.workgroups().to_le_bytes() {
        return Err(device_failed("some workgroups of a matrix product never ran"));
    }
    search::start(&run.gpu, shape);
    Ok(product.into())
}
