//! What every kind of work does for a piece.

use std::{ops::Range, rc::Rc, sync::Arc};

use bytes::Bytes;
use tabswarm_data::ArrayData;
use tabswarm_protocol::{Manner, PieceError, Task};

use crate::{memory::Buffer, stream::CommandStream};

/// A piece and its bytes, whose number and sizes have been checked against its task.
pub(crate) struct PieceRequest<'a> {
    pub task: &'a Arc<Task>,
    pub units: Range<u64>,
    pub manner: Manner,
    /// Whether its result stays on this machine, where the device can be asked for more of it later.
    pub is_private: bool,
    pub arrays: &'a [ArrayData],
    pub parts: &'a [ArrayData],
}

impl PieceRequest<'_> {
    pub fn is_whole_job(&self) -> bool {
        self.units == (0..self.task.units())
    }
}

/// One attempt at one piece, in stages. Only a program moves data while it dispatches, a batch at a time.
pub(super) trait Executor<'a>: Sized {
    /// This kind's part of a task.
    type Task;
    /// Handles to all that the piece has on the device.
    type Buffers;

    /// Chooses the kernels.
    async fn prepare(
        stream: &CommandStream,
        piece: &'a PieceRequest<'a>,
        task: &'a Self::Task,
    ) -> Result<Self, PieceError>;

    /// Puts the inputs on the device, unless they are there, and makes room for the outputs.
    async fn upload(&self, stream: &CommandStream) -> Result<Self::Buffers, PieceError>;

    /// Queues the computation.
    async fn dispatch(&self, stream: &CommandStream, buffers: &Self::Buffers) -> Result<(), PieceError>;

    /// The piece's result, if the outputs prove that every workgroup ran.
    async fn read_back(&self, stream: &CommandStream, buffers: &Self::Buffers) -> Result<Bytes, PieceError>;

    /// For each of the job's outputs, the buffer that holds just that output, given that the piece was all of the job.
    /// Zeros follow it up to a multiple of 16 bytes, as they do an uploaded array.
    fn whole_outputs(&self, _buffers: &Self::Buffers) -> Vec<Option<Rc<Buffer>>> {
        Vec::new()
    }
}
