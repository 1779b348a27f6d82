//! The kinds of work that a device runs. Each is one module, and this is the only place that tells them apart.

mod executor;
pub mod matmul;
mod program;
mod rewritten;
mod shader;
mod textures;
mod trial;

use std::rc::Rc;

use bytes::Bytes;
use executor::Executor;
pub(crate) use executor::PieceRequest;
pub use rewritten::most_flops;
use tabswarm_platform::yield_if_due;
use tabswarm_protocol::{PieceError, Work};

use crate::{memory::Buffer, stream::CommandStream};

/// A piece's result, and any [whole outputs](Executor::whole_outputs).
type Outcome = Result<(Bytes, Vec<Option<Rc<Buffer>>>), PieceError>;

pub(crate) async fn run(stream: &CommandStream, piece: &PieceRequest<'_>) -> Outcome {
    match &piece.task.work {
        Work::Shader(task) => run_as::<shader::ShaderExecutor>(stream, piece, task).await,
        Work::Program(task) => run_as::<program::ProgramExecutor>(stream, piece, task).await,
        Work::Matmul(task) => run_as::<matmul::MatmulExecutor>(stream, piece, task).await,
    }
}

async fn run_as<'a, E: Executor<'a>>(
    stream: &CommandStream,
    piece: &'a PieceRequest<'a>,
    task: &'a E::Task,
) -> Outcome {
    // Rewriting a shader cannot be cut, so it does not follow other long work.
    yield_if_due().await;
    let executor = E::prepare(stream, piece, task).await?;
    let buffers = executor.upload(stream).await?;
    executor.dispatch(stream, &buffers).await?;
    let result = executor.read_back(stream, &buffers).await?;
    Ok((result, if piece.is_private && piece.is_whole_job() { executor.whole_outputs(&buffers) } else { Vec::new() }))
}
