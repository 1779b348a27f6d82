//! The matrix kernel: a family of tilings, generated as WGSL and chosen on the device.
//!
//! A cost model picks the [`Plan`] for the first product of a class of shapes. Once the device is idle, a short search
//! times the other [`candidates`], and later products use the fastest.
//!
//! Plans are public so that a benchmark can time exactly the kernels that pieces run.

mod batched;
mod direct;
mod launch;
mod plan;
mod search;
mod snippets;
mod staged;
#[cfg(test)]
mod tests;
mod wgsl;

use std::{cell::RefCell, num::NonZeroUsize, rc::Rc};

use bytes::Bytes;
use lru::LruCache;
pub use plan::{Plan, Shape, Tiling, candidates};
use tabswarm_protocol::{MatmulTask, PieceError};
pub use wgsl::SUM_WGSL;

pub(super) use self::batched::BatchedProduct;
use self::launch::Launch;
use super::executor::{Executor, PieceRequest};
use crate::{
    memory::Buffer,
    ops::{readback, upload},
    stream::CommandStream,
};

/// A job's pieces differ in height, and so use a few plans. Each has workgroups of its own cost.
const SIZERS_PER_TASK: NonZeroUsize = NonZeroUsize::new(8).unwrap();

/// Computes one tile, from its rows of A and its panel of B.
pub(super) struct MatmulExecutor<'a> {
    request: &'a PieceRequest<'a>,
    plan: Plan,
}

pub(super) struct Buffers {
    launch: Launch,
    operands: [Rc<Buffer>; 2],
}

impl<'a> Executor<'a> for MatmulExecutor<'a> {
    type Task = MatmulTask;
    type Buffers = Buffers;

    async fn prepare(
        stream: &CommandStream,
        request: &'a PieceRequest<'a>,
        matmul: &'a MatmulTask,
    ) -> Result<Self, PieceError> {
        let tile = matmul.tile(request.units.clone());
        let shape = Shape { m: tile.height() as u32, k: matmul.k, n: tile.width() as u32, is_f16: matmul.is_f16 };
        Ok(Self { request, plan: search::best_plan(&stream.gpu, shape) })
    }

    /// The kernels compile meanwhile.
    async fn upload(&self, stream: &CommandStream) -> Result<Buffers, PieceError> {
        let parts = self.request.parts;
        let operands = async { Ok([upload::array(stream, &parts[0]).await?, upload::array(stream, &parts[1]).await?]) };
        let (launch, operands) = futures::try_join!(Launch::prepare(stream, self.plan), operands)?;
        Ok(Buffers { launch, operands })
    }

    async fn dispatch(&self, stream: &CommandStream, buffers: &Buffers) -> Result<(), PieceError> {
        let (gpu, Buffers { launch, operands: [a, b] }) = (&stream.gpu, buffers);
        let sizers = gpu.states.of_task(self.request.task, || RefCell::new(LruCache::new(SIZERS_PER_TASK)));
        let key = (self.plan.tiling, self.plan.slice_k);
        let sizer = sizers.borrow_mut().get_or_insert(key, || launch.first_sizer(gpu)).clone();
        launch.dispatch(stream, &sizer, [a, b], 1).await
    }

    /// The result is the tile as row-major f32.
    async fn read_back(&self, stream: &CommandStream, Buffers { launch, .. }: &Buffers) -> Result<Bytes, PieceError> {
        let [product, finished] = readback::whole(stream, [&*launch.product, &launch.finished]).await?;
        if finished != self.plan.workgroups().to_le_bytes() {
            return Err(stream.left_undone("some workgroups of a matrix product"));
        }
        search::start(&stream.gpu, self.plan.shape);
        Ok(product.into())
    }

    fn whole_outputs(&self, buffers: &Buffers) -> Vec<Option<Rc<Buffer>>> {
        vec![Some(buffers.launch.product.clone()).filter(|product| product.len_bytes.is_multiple_of(16))]
    }
}
