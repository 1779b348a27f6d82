//! What one piece of a program has on the device. Its batches use it in turn.

use std::{num::NonZeroU64, ops::Range, rc::Rc};

use bytes::Bytes;
use tabswarm_data::program::States;
use tabswarm_kernel::{BatchBinding, Resource, Slot, Stage, Stages};
use tabswarm_platform::yield_if_due;
use tabswarm_protocol::{First, PieceError, ProgramTask, Purpose, StepAction};
use wgpu::{BindingResource, BufferUsages};

use super::{
    plan::{Pipelines, Plan},
    submit::TURN_BUFFER_BYTES,
};
use crate::{
    memory::{BINDABLE, Buffer},
    ops::{readback, upload},
    pipeline::Pipeline,
    stream::CommandStream,
    work::{
        executor::PieceRequest,
        rewritten::shadow_buffer,
        textures::{self, Texture},
    },
};

const SEAT_BYTES: u64 = 16;
/// Of [`Turn::words`](tabswarm_kernel::Turn::words), and of each span after them.
const TURN_BYTES: (u64, u64) = (96, 16);

pub(in crate::work) struct Resources {
    /// The most instances in a batch.
    pub(super) seats: u64,
    pub(super) turns: Buffer,
    /// Of the next indirect dispatch, and then the most workgroups that one instance has in it.
    pub(super) sizes: Buffer,
    seat_words: Buffer,
    status: Buffer,
    shadow: Option<Buffer>,
    /// By variable. A sampler has none, and nor has a shared texture that is only sampled.
    buffers: Vec<Option<Rc<Buffer>>>,
    /// By variable: what each instance's copy starts from, or all of theirs in turn.
    firsts: Vec<Bytes>,
    pub(super) steps: Vec<Bound>,
}

/// The bind groups of one step.
#[derive(Default)]
pub(super) struct Bound {
    pub kernel: Option<wgpu::BindGroup>,
    /// For its test, or for its indirect size.
    pub steering: Option<wgpu::BindGroup>,
    pub sweep: Option<wgpu::BindGroup>,
    pub mirrors: Vec<Mirror>,
    /// The shared textures, which stay alive with it.
    textures: Vec<Rc<Texture>>,
}

/// A texture that a step samples, and the buffer that its texels are copied from first.
pub(super) struct Mirror {
    pub texture: Rc<Texture>,
    pub buffer: Rc<Buffer>,
}

/// What a batch left on its device.
pub(super) struct Left {
    pub status: Vec<u8>,
    /// Of the last loop that each seat has left.
    pub tickets: Vec<u32>,
    /// For each carried variable. Scratch that is not wanted is empty.
    copies: Vec<Vec<u8>>,
}

impl Resources {
    pub(super) async fn new(
        stream: &CommandStream,
        plan: &Plan,
        pipelines: &Pipelines,
        program: &ProgramTask,
        request: &PieceRequest<'_>,
    ) -> Result<Self, PieceError> {
        let (gpu, count) = (&stream.gpu, request.units.end - request.units.start);
        // Batches of one size run at one pace.
        let seats = count.div_ceil(count.div_ceil(program.batch.into()));
        let (mut buffers, mut firsts, mut parts) = (Vec::new(), Vec::new(), request.parts.iter());
        for (number, variable) in program.variables.iter().enumerate() {
            let first = match variable.first {
                First::Fill(_) => None,
                First::Whole(array) => request.arrays.get(array),
                First::Each => parts.next(),
            };
            buffers.push(match first {
                _ if variable.is_own() => Some(Rc::new(stream.buffer(seats * variable.stride_bytes()).await?)),
                Some(array) if is_buffer(plan, program, number) => Some(upload::array(stream, array).await?),
                _ => None,
            });
            firsts.push(match first.filter(|_| variable.is_own()) {
                Some(first) => first.joined_in_steps(&yield_if_due).await,
                None => Bytes::new(),
            });
        }
        let shadow_bytes = |stage: &Stage| {
            4 * (stage.shadow_words(seats) + stage.shadowed_workgroups().map_or(0, |(most, words)| most * words))
        };
        let shadow = match plan.stages.iter().map(shadow_bytes).max().filter(|_| plan.is_inspected) {
            Some(len_bytes) => Some(shadow_buffer(stream, len_bytes.max(4)).await?),
            None => None,
        };
        let (turns, sizes, seat_words, status) = futures::try_join!(
            stream.buffer(TURN_BUFFER_BYTES),
            gpu.memory.buffer(&gpu.device, 16, BINDABLE | BufferUsages::INDIRECT),
            stream.buffer(SEAT_BYTES * u64::from(ProgramTask::MAX_BATCH)),
            stream.buffer(Stages::STATUS_BYTES),
        )?;
        buffers.iter().flatten().for_each(|buffer| stream.rely_on(buffer));
        let mut resources =
            Self { seats, turns, sizes, seat_words, status, shadow, buffers, firsts, steps: Vec::new() };
        for index in 0..program.steps.len() {
            let bound = resources.bind(stream, plan, pipelines, program, request, index).await?;
            resources.steps.push(bound);
        }
        Ok(resources)
    }

    /// Gives each seat the instance at that place of `batch`, from its state if it `has_started`.
    pub(super) async fn load(
        &self,
        stream: &CommandStream,
        program: &ProgramTask,
        states: &States,
        batch: &[usize],
        has_started: bool,
    ) {
        let seats = batch.iter().flat_map(|&index| [0, 0, 0, (states.first_instance + index as u64) as u32]);
        upload::write_segments(stream, &self.seat_words, &[Vec::from_iter(seats.flat_map(u32::to_le_bytes))]).await;
        let (mut blank, mut stack) = (Vec::from_iter([&self.status].into_iter().chain(&self.shadow)), 0);
        for ((variable, buffer), first) in program.variables.iter().zip(&self.buffers).zip(&self.firsts) {
            let Some(buffer) = buffer.as_deref().filter(|_| variable.is_own()) else { continue };
            let len_bytes = variable.len_bytes as usize;
            let stacked = match variable.first {
                _ if has_started && variable.is_written() => Some(&states.stacks[stack][..]),
                First::Each => Some(&first[..]),
                First::Whole(_) | First::Fill(_) => None,
            };
            let padding = &[0; 16][..variable.stride_bytes() as usize - len_bytes];
            let are_one_run =
                |&before: &usize, &after: &usize| stacked.is_some() && padding.is_empty() && before + 1 == after;
            let copies =
                |run: &[usize]| stacked.map_or(&first[..], |all| &all[run[0] * len_bytes..][..run.len() * len_bytes]);
            match variable.first {
                First::Fill(0) if !has_started => blank.push(buffer),
                First::Fill(bits) if !has_started => upload::fill(stream, buffer, 0, bits).await,
                _ => {
                    let segments: Vec<_> = batch.chunk_by(are_one_run).flat_map(|run| [copies(run), padding]).collect();
                    upload::write_segments(stream, buffer, &segments).await;
                }
            }
            stack += usize::from(variable.is_written());
        }
        stream.encode(|encoder| blank.iter().for_each(|buffer| encoder.clear_buffer(&buffer.raw, 0, None)));
    }

    /// The ticket of the last loop that each of the first `seats` has left.
    pub(super) async fn tickets(&self, stream: &CommandStream, seats: u64) -> Result<Vec<u32>, PieceError> {
        Ok(tickets_in(&readback::spans(stream, &[(&self.seat_words, 0..SEAT_BYTES * seats)]).await?.concat()))
    }

    pub(super) async fn read_back(
        &self,
        stream: &CommandStream,
        program: &ProgramTask,
        seats: usize,
        wants_scratch: bool,
    ) -> Result<Left, PieceError> {
        let copies = program.carried().map(|(number, variable)| {
            let is_wanted = wants_scratch || variable.purpose != Purpose::Scratch;
            (self.buffer(number), 0..u64::from(is_wanted) * seats as u64 * variable.stride_bytes())
        });
        let own = [(&self.status, 0..Stages::STATUS_BYTES), (&self.seat_words, 0..SEAT_BYTES * seats as u64)];
        let mut copies = readback::spans(stream, &own.into_iter().chain(copies).collect::<Vec<_>>()).await?;
        Ok(Left { status: copies.remove(0), tickets: tickets_in(&copies.remove(0)), copies })
    }

    pub(super) fn clear_shadow(&self, encoder: &mut wgpu::CommandEncoder, bytes: Range<u64>) {
        self.shadow
            .iter()
            .for_each(|shadow| encoder.clear_buffer(&shadow.raw, bytes.start, Some(bytes.end - bytes.start)));
    }

    async fn bind(
        &self,
        stream: &CommandStream,
        plan: &Plan,
        pipelines: &Pipelines,
        program: &ProgramTask,
        request: &PieceRequest<'_>,
        index: usize,
    ) -> Result<Bound, PieceError> {
        let (stage, action, mut bound) = (plan.stages.of_step(index), &program.steps[index].action, Bound::default());
        let group = |pipeline: &Pipeline, slots: u64, entries: Vec<(u32, BindingResource<'_>)>| {
            let turn = start_of(&self.turns, TURN_BYTES.0 + TURN_BYTES.1 * slots.max(1));
            let own = [(BatchBinding::Turn, turn), (BatchBinding::Seats, self.seat_words.binding())];
            let own = own.into_iter().chain([(BatchBinding::Status, self.status.binding())]);
            let entries = entries.into_iter().chain(own.map(|(binding, resource)| (binding as u32, resource)));
            Some(stream.create(|device| pipeline.bind_at(device, entries)))
        };
        let whole = |number: usize| start_of(self.buffer(number), self.buffer(number).len_bytes.next_multiple_of(16));
        if let Some(steering) = &pipelines.steering {
            let steer = |pipeline, source, sink| group(pipeline, 0, vec![(0, source), (1, Buffer::binding(sink))]);
            bound.steering = match (stage.and_then(Stage::indirect), action) {
                (Some(sizes), _) => steer(&steering.size, whole(sizes), &self.sizes),
                (_, &StepAction::Until(flag)) => steer(&steering.test, whole(flag), &self.sizes),
                _ => None,
            };
            bound.sweep =
                stage.and(self.shadow.as_ref()).and_then(|it| steer(&steering.sweep, self.sizes.binding(), it));
        }
        let Some(pipeline) = &pipelines.of_steps[index] else { return Ok(bound) };
        let Some(stage) = stage else {
            let StepAction::Product(product) = action else { return Ok(bound) };
            let matrices = product.factors.into_iter().chain([product.into]).map(whole);
            return Ok(Bound { kernel: group(pipeline, 0, (0..).zip(matrices).collect()), ..bound });
        };

        let mut samplers = Vec::new();
        for slot in stage.slots() {
            match slot.resource {
                Resource::Texture { array } => {
                    let texture = texture(stream, plan, program, request, slot, array).await?;
                    let buffer = self.buffers[array].clone().filter(|_| program.variables[array].is_own());
                    bound.mirrors.extend(buffer.map(|buffer| Mirror { texture: texture.clone(), buffer }));
                    bound.textures.push(texture);
                }
                Resource::Sampler(spec) => samplers.push(textures::sampler(stream, spec)),
                _ => {}
            }
        }
        let (mut textures, mut samplers) = (bound.textures.iter(), samplers.iter());
        let entries = (0..).zip(stage.slots()).filter_map(|(binding, slot)| {
            let resource = match slot.resource {
                Resource::Texture { .. } => BindingResource::TextureView(&textures.next()?.view),
                Resource::Sampler(_) => BindingResource::Sampler(samplers.next()?),
                _ => start_of(self.buffer(Stage::variable_of(slot)?), stage.binding_bytes(slot, self.seats)),
            };
            Some((binding, resource))
        });
        let shadow = self.shadow.as_ref().map(|shadow| (BatchBinding::Shadow as u32, shadow.binding()));
        let kernel = group(pipeline, stage.slots().len() as u64, entries.chain(shadow).collect());
        Ok(Bound { kernel, ..bound })
    }

    fn buffer(&self, variable: usize) -> &Buffer {
        self.buffers[variable].as_deref().expect("the stages bind only what has bytes as a buffer")
    }
}

impl Left {
    /// Copies what `seat` has to the instance at `index` among `states`. A finished one keeps only its outputs.
    pub fn store(&self, program: &ProgramTask, seat: usize, states: &mut States, index: usize, is_finished: bool) {
        for (stack, ((_, variable), copies)) in program.carried().zip(&self.copies).enumerate() {
            let copy = states.copy_mut(stack, index);
            match variable.purpose {
                Purpose::Scratch if is_finished => copy.fill(0),
                _ => copy.copy_from_slice(&copies[seat * variable.stride_bytes() as usize..][..copy.len()]),
            }
        }
    }
}

/// Whether a shared variable is ever bound as anything but a texture.
fn is_buffer(plan: &Plan, program: &ProgramTask, variable: usize) -> bool {
    let binds = |slot: &Slot| Stage::variable_of(slot) == Some(variable) && slot.texture.is_none();
    program.variables[variable].texture.is_none() || plan.stages.iter().flat_map(Stage::slots).any(binds)
}

async fn texture(
    stream: &CommandStream,
    plan: &Plan,
    program: &ProgramTask,
    request: &PieceRequest<'_>,
    slot: &Slot,
    variable: usize,
) -> Result<Rc<Texture>, PieceError> {
    let shape = slot.texture.expect("a texture's slot has its shape");
    let (First::Whole(array), false) = (program.variables[variable].first, program.variables[variable].is_own()) else {
        return Texture::sampled(stream, shape).map(Rc::new);
    };
    if let Some(known) = plan.textures.borrow().get(&(variable, shape.dimension)) {
        return Ok(known.clone());
    }
    let texture = Rc::new(Texture::upload(stream, shape, &request.arrays[array]).await?);
    plan.textures.borrow_mut().insert((variable, shape.dimension), texture.clone());
    Ok(texture)
}

fn tickets_in(seats: &[u8]) -> Vec<u32> {
    bytemuck::pod_collect_to_vec::<u8, [u32; 4]>(seats).into_iter().map(|[_, _, ticket, _]| ticket).collect()
}

fn start_of(buffer: &Buffer, len_bytes: u64) -> BindingResource<'_> {
    BindingResource::Buffer(wgpu::BufferBinding { buffer: &buffer.raw, offset: 0, size: NonZeroU64::new(len_bytes) })
}
