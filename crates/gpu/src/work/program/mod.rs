//! Runs a piece of a program: its instances in batches, each from one upload to one readback.

mod pace;
mod plan;
mod resources;
mod steering;
mod submit;
mod walk;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use bytes::Bytes;
use tabswarm_data::program::States;
use tabswarm_platform::yield_if_due;
use tabswarm_protocol::{ErrorCode, Manner, PieceError, ProgramTask, Schedule, SwarmError};

use self::{
    plan::{Pipelines, Plan},
    resources::Resources,
    walk::Walk,
};
use super::{
    executor::{Executor, PieceRequest},
    trial,
};
use crate::stream::CommandStream;

type Plans = RefCell<BTreeMap<Manner, Result<Rc<Plan>, SwarmError>>>;

pub(super) struct ProgramExecutor<'a> {
    request: &'a PieceRequest<'a>,
    program: &'a ProgramTask,
    schedule: Schedule<'a>,
    plan: Rc<Plan>,
    pipelines: Pipelines,
    /// Absent while the batches run.
    states: RefCell<Option<States>>,
}

impl<'a> Executor<'a> for ProgramExecutor<'a> {
    type Task = ProgramTask;
    type Buffers = Resources;

    async fn prepare(
        stream: &CommandStream,
        request: &'a PieceRequest<'a>,
        program: &'a ProgramTask,
    ) -> Result<Self, PieceError> {
        let (gpu, PieceRequest { task, manner, .. }) = (&stream.gpu, request);
        let schedule = Schedule::new(program).ok_or_else(malformed)?;
        let portable = if manner.is_portable { Some(trial::subnormals(stream).await?) } else { None };
        let make = || Plan::new(gpu, task, program, *manner, portable).map(Rc::new);
        let plan = gpu.states.of_task(task, Plans::default).borrow_mut().entry(*manner).or_insert_with(make).clone();
        let plan = plan.map_err(PieceError::Refused)?;
        let pipelines = plan.compile(gpu, program).await?;
        Ok(Self { request, program, schedule, plan, pipelines, states: RefCell::default() })
    }

    /// What is each instance's own is uploaded with its batch.
    async fn upload(&self, stream: &CommandStream) -> Result<Resources, PieceError> {
        // The volunteer's limit has a say in the buffers, and so before anything as large is made here.
        let resources = Resources::new(stream, &self.plan, &self.pipelines, self.program, self.request).await?;
        let instances = self.request.units.clone();
        let states = match self.request.parts.last().filter(|_| self.program.leg_steps.is_some()) {
            Some(part) => States::decode(self.program, instances, &part.joined_in_steps(&yield_if_due).await).ok(),
            None => Some(States::unstarted(self.program, instances)),
        };
        let is_sound = |states: &States| states.positions.iter().all(|&it| it <= self.schedule.total_steps());
        self.states.replace(Some(states.filter(is_sound).ok_or_else(malformed)?));
        Ok(resources)
    }

    /// Only instances at the same step can share a batch.
    async fn dispatch(&self, stream: &CommandStream, resources: &Resources) -> Result<(), PieceError> {
        let (mut states, total_steps) = (self.states.take().ok_or_else(malformed)?, self.schedule.total_steps());
        let mut waiting = BTreeMap::<u64, Vec<usize>>::new();
        states.positions.iter().enumerate().for_each(|(index, &start)| waiting.entry(start).or_default().push(index));
        while let Some((start, indices)) = waiting.pop_first().filter(|&(start, _)| start < total_steps) {
            let end = self.schedule.leg_end(start);
            for batch in indices.chunks(resources.seats as usize) {
                self.run_batch(stream, resources, &mut states, batch, start).await?;
                // An instance that has left a loop with little to do after it is spared a leg for that.
                for &index in batch {
                    let position = states.positions[index];
                    if position > end && self.schedule.leg_end(position) == total_steps {
                        waiting.entry(position).or_default().push(index);
                    }
                }
            }
        }
        self.states.replace(Some(states));
        Ok(())
    }

    /// Each batch has been read back, with its proof, by now.
    async fn read_back(&self, _: &CommandStream, _: &Resources) -> Result<Bytes, PieceError> {
        yield_if_due().await;
        let states = self.states.take().ok_or_else(malformed)?;
        Ok(if self.request.is_private { states.encode_whole(self.program) } else { states.encode(self.program) }.into())
    }
}

impl ProgramExecutor<'_> {
    /// Takes the instances at `batch` among `states` from the position `start` to the end of their leg.
    async fn run_batch(
        &self,
        stream: &CommandStream,
        resources: &Resources,
        states: &mut States,
        batch: &[usize],
        start: u64,
    ) -> Result<(), PieceError> {
        resources.load(stream, self.program, states, batch, start > 0).await;
        let (end, total_steps) = (self.schedule.leg_end(start), self.schedule.total_steps());
        let mut cursor = self.schedule.seek(start);
        let walk = Walk::new(stream, self.program, &self.plan, &self.pipelines, resources, batch.len() as u64);
        let mark = walk.run(&mut cursor, end).await?;

        let left = resources.read_back(stream, self.program, batch.len(), cursor.position < total_steps).await?;
        if !self.plan.stages.check_status(self.program, &left.status, mark)? {
            return Err(stream.left_undone("a dispatch"));
        }
        for (seat, &index) in batch.iter().enumerate() {
            let ended_early = cursor.loops.iter().find(|each| each.ticket == left.tickets[seat]);
            states.positions[index] = ended_early.map_or(cursor.position, |each| each.end);
            left.store(self.program, seat, states, index, states.positions[index] == total_steps);
            yield_if_due().await;
        }
        if self.request.manner.is_portable {
            let formats = self.program.carried().map(|(_, variable)| variable.texture.as_ref());
            for (stack, texture) in formats.enumerate() {
                let format = texture.and_then(|texture| tabswarm_kernel::Format::named(&texture.format));
                format.iter().for_each(|format| batch.iter().for_each(|&it| format.settle(states.copy_mut(stack, it))));
            }
        }
        Ok(())
    }
}

fn malformed() -> PieceError {
    let message = "the piece's states do not fit its program; reload both ends";
    PieceError::Refused(SwarmError::new(ErrorCode::ProtocolViolation, message))
}
