//! What a worker must know to run any piece of a job.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    ArrayRef, ErrorCode, MatmulTask, Needs, OutputKind, ShaderTask, SwarmError,
    limits::{MAX_PIECE_WINDOW_BYTES, MAX_TILE_WINDOW_BYTES, MAX_WGSL_BYTES},
};

/// A job's work, numbered in *units*. A piece is a range of them.
///
/// The scheduler needs only the methods here, and never looks inside [`Work`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub work: Work,
    /// The inputs that every piece needs whole.
    pub arrays: Vec<ArrayRef>,
    pub needs: Needs,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Shader(ShaderTask),
    Matmul(MatmulTask),
}

impl Task {
    /// Whether the other methods can be used. Ask this of a task that came over a link.
    pub fn is_valid(&self) -> bool {
        self.arrays.iter().all(ArrayRef::is_well_formed)
            && match &self.work {
                Work::Shader(shader) => shader.grid.is_valid() && shader.wgsl.len() <= MAX_WGSL_BYTES,
                Work::Matmul(matmul) => matmul.is_valid(),
            }
    }

    pub fn units(&self) -> u64 {
        match &self.work {
            Work::Shader(shader) => shader.grid.workgroup_count(),
            Work::Matmul(matmul) => matmul.units(),
        }
    }

    /// The items of all units.
    pub fn items(&self) -> u64 {
        match &self.work {
            Work::Shader(shader) => shader.grid.item_count(),
            Work::Matmul(matmul) => u64::from(matmul.m) * u64::from(matmul.n),
        }
    }

    /// What reports count: grid items, or elements of the product. `units` must be a piece that [fits](Self::fit).
    pub fn items_in(&self, units: Range<u64>) -> u64 {
        match &self.work {
            Work::Shader(shader) => shader.grid.items_in(units),
            Work::Matmul(matmul) => {
                let tile = matmul.tile(units);
                tile.height() * tile.width()
            }
        }
    }

    /// The floating-point operations in one unit, where they are known beforehand.
    pub fn flops_per_unit(&self) -> Option<f64> {
        match &self.work {
            Work::Shader(_) => None,
            Work::Matmul(matmul) => {
                Some(2.0 * f64::from(matmul.m) * f64::from(matmul.k) * f64::from(matmul.n) / matmul.units() as f64)
            }
        }
    }

    /// The longest piece at the start of `wanted` that a device meeting [`Task::needs`] can run: one unit at least.
    pub fn fit(&self, wanted: Range<u64>) -> Range<u64> {
        let (last_end, usual_bytes) = match &self.work {
            Work::Shader(_) => (wanted.end, MAX_PIECE_WINDOW_BYTES),
            Work::Matmul(matmul) => {
                (wanted.end.min((wanted.start + 1).next_multiple_of(matmul.bands())), MAX_TILE_WINDOW_BYTES)
            }
        };
        // A workgroup of a 2D or 3D grid spans many rows, so even one may need more than the usual bound.
        let allowed_bytes = usual_bytes.max(self.widest_window_bytes(wanted.start..wanted.start + 1));
        let (mut fitting, mut most) = (wanted.start + 1, last_end);
        if self.widest_window_bytes(wanted.start..most) <= allowed_bytes {
            return wanted.start..most;
        }
        while fitting < most {
            let middle = most - (most - fitting) / 2;
            if self.widest_window_bytes(wanted.start..middle) <= allowed_bytes {
                fitting = middle;
            } else {
                most = middle - 1;
            }
        }
        wanted.start..fitting
    }

    /// For each split source, in order, the bytes that the piece `units` needs.
    pub fn part_spans(&self, units: Range<u64>) -> Vec<Range<u64>> {
        match &self.work {
            Work::Shader(shader) => shader
                .split_sources()
                .map(|(item_bytes, len_bytes)| shader.window(units.clone(), item_bytes, len_bytes))
                .collect(),
            Work::Matmul(matmul) => matmul.part_spans(&matmul.tile(units)).into(),
        }
    }

    /// No honest result of the piece `units` is longer than this.
    pub fn max_result_bytes(&self, units: Range<u64>) -> u64 {
        /// Covers a delta's length and its first run's header.
        const HEADER_BYTES: u64 = 32;
        match &self.work {
            Work::Shader(shader) => shader.outputs().fold(0, |total: u64, (_, output)| {
                let window = shader.output_window(units.clone(), output);
                // Run headers can add half to the words, and exact sums double them.
                let growth = if matches!(output.kind, OutputKind::Append { .. }) { 1 } else { 3 };
                total.saturating_add((window.end - window.start).saturating_mul(growth)).saturating_add(HEADER_BYTES)
            }),
            Work::Matmul(_) => self.items_in(units) * 4,
        }
    }

    /// Whether a device that gave this `refusal` of the piece `units` might have the memory for a smaller one.
    pub fn might_fit_smaller(&self, units: Range<u64>, refusal: &SwarmError) -> bool {
        refusal.code == ErrorCode::LimitExceeded
            && self.widest_window_bytes(units.start..units.start + 1) < self.widest_window_bytes(units)
    }

    /// The size of the largest buffer that grows with the piece `units`.
    pub fn widest_window_bytes(&self, units: Range<u64>) -> u64 {
        let len = |span: Range<u64>| span.end - span.start;
        match &self.work {
            Work::Shader(shader) => {
                let windowed = shader.outputs().filter(|(_, output)| output.item_bytes.is_some());
                let outputs = windowed.map(|(_, output)| shader.output_window(units.clone(), output));
                self.part_spans(units.clone()).into_iter().chain(outputs).map(len).max().unwrap_or(0)
            }
            Work::Matmul(matmul) => {
                let tile = matmul.tile(units);
                tile.height() * tile.width().max(matmul.k.into()) * 4
            }
        }
    }
}

/// Why a worker has no result for a piece. From an untrusted peer, each is only a claim.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum PieceError {
    /// An append output ran out of slots. Fewer units may fit; the error is for when one unit does not.
    Overflow(SwarmError),
    /// The kernel is at fault and would fail anywhere: it passed its loop bound or left its part.
    Kernel(SwarmError),
    /// This worker will not run this task: it does not compile here, needs too much, or is not allowed. It still takes
    /// smaller pieces where those [might fit](Task::might_fit_smaller).
    Refused(SwarmError),
    /// The device was lost or failed while running the piece, perhaps because of it.
    Device(SwarmError),
    /// The worker gave the piece back unfinished: it was cancelled, or the volunteer paused.
    Cancelled,
}
