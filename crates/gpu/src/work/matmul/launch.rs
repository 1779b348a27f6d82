//! A plan's pipelines and buffers on the device.

use std::rc::Rc;

use tabswarm_protocol::PieceError;
use wgpu::BufferBindingType::{self, Storage, Uniform};

use super::{plan::Plan, wgsl::SUM_WGSL};
use crate::{
    gpu::Gpu,
    memory::Buffer,
    ops::dispatch,
    pipeline::{Pipeline, PipelineSource},
    sizer::SubmitSizer,
    stream::CommandStream,
};

const READ: BufferBindingType = Storage { read_only: true };
const WRITE: BufferBindingType = Storage { read_only: false };
/// What every device allows along one side of a dispatch.
const MAX_WORKGROUPS: u64 = 65_535;

pub(super) struct Launch {
    plan: Plan,
    kernel: Pipeline,
    parameters: Buffer,
    /// Where there are several slices: the kernel that adds them up, and their partial products.
    sum: Option<(Pipeline, Buffer)>,
    pub product: Rc<Buffer>,
    /// How many workgroups reached their end.
    pub finished: Buffer,
}

impl Launch {
    pub async fn prepare(stream: &CommandStream, plan: Plan) -> Result<Self, PieceError> {
        let compile = async |wgsl: String, buffers: &[BufferBindingType]| {
            stream.gpu.compiler.pipeline(&Rc::new(PipelineSource::of_buffers(wgsl, buffers))).await
        };
        let product_bytes = plan.shape.product_bytes();
        let sum = async {
            if plan.slices() == 1 {
                return Ok(None);
            }
            let partials = stream.buffer(product_bytes * u64::from(plan.slices())).await?;
            Ok(Some((compile(SUM_WGSL.into(), &[Uniform, READ, WRITE]).await?, partials)))
        };
        let (kernel, sum, parameters, product, finished) = futures::try_join!(
            compile(plan.wgsl(cfg!(target_arch = "wasm32")), &[Uniform, READ, READ, WRITE, WRITE]),
            sum,
            stream.buffer(size_of_val(&plan.parameters(0)) as u64),
            stream.buffer(product_bytes),
            stream.buffer(4),
        )?;
        Ok(Self { plan, kernel, parameters, sum, product: Rc::new(product), finished })
    }

    pub fn first_sizer(&self, gpu: &Gpu) -> Rc<SubmitSizer> {
        Rc::new(SubmitSizer::new(self.plan.first_units(gpu)))
    }

    /// Computes the product of `a` and `b`. Each submit makes its dispatches `repeats` times, to time a short one.
    pub async fn dispatch(
        &self,
        stream: &CommandStream,
        sizer: &Rc<SubmitSizer>,
        [a, b]: [&Buffer; 2],
        repeats: u32,
    ) -> Result<(), PieceError> {
        let Self { parameters, product, finished, .. } = self;
        stream.encode(|encoder| encoder.clear_buffer(&finished.raw, 0, None));
        let output = self.sum.as_ref().map_or(&**product, |(_, partials)| partials);
        let group = dispatch::bind(stream, &self.kernel, &[parameters, a, b, output, finished]);
        let sum = self.sum.as_ref().map(|(sum, _)| (sum, dispatch::bind(stream, sum, &[parameters, output, product])));
        let workgroups = u64::from(self.plan.workgroups());
        dispatch::in_submits(stream, sizer, 0..workgroups, |queue, encoder, wanted| {
            let end = wanted.end.min(wanted.start + MAX_WORKGROUPS);
            queue.write_buffer(&parameters.raw, 0, bytemuck::bytes_of(&self.plan.parameters(wanted.start as u32)));
            for _ in 0..repeats {
                self.kernel.dispatch(encoder, &group, [(end - wanted.start) as u32, 1, 1]);
                if let Some((sum, group)) = sum.as_ref().filter(|_| end == workgroups) {
                    sum.dispatch(encoder, group, [self.plan.sum_workgroups(), 1, 1]);
                }
            }
            end
        })
        .await
    }
}
