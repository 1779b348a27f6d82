//! Packing the operands of a matrix product, and assembling its tiles.

use std::borrow::Cow;

use half::f16;
use tabswarm_protocol::{MatmulTask, SwarmError, Tile};

use crate::{ArrayData, contents::Contents, delta::Malformed, merge::misfit, steps};

/// Copies the panel `tile.columns` of the row-major `b` to its place in `panels`.
pub fn pack_panel(task: &MatmulTask, b: &[u8], tile: &Tile, panels: &mut [u8]) {
    let [_, span] = task.operand_spans(tile);
    let [first, width, row_bytes] =
        [tile.columns.start, tile.width(), task.n.into()].map(|count| count as usize * task.element_bytes());
    for (to, row) in panels[span.start as usize..span.end as usize].chunks_mut(width).zip(b.chunks(row_bytes)) {
        to.copy_from_slice(&row[first..first + width]);
    }
}

/// The transpose of a row-major matrix of `rows` and `columns`, whose elements take `SIZE` bytes.
pub async fn transposed<const SIZE: usize>(
    matrix: &[u8],
    [rows, columns]: [u32; 2],
    pause: &impl AsyncFn(),
) -> Result<Vec<u8>, SwarmError> {
    /// The lines of a square of this side stay in the cache.
    const BLOCK: usize = 64;
    let mut bytes = steps::zeroed(matrix.len() as u64, "a transposed matrix", pause).await?;
    let (from, to) = (matrix.as_chunks::<SIZE>().0, bytes.as_chunks_mut::<SIZE>().0);
    let (rows, columns) = (rows as usize, columns as usize);
    let blocks = |len: usize| (0..len).step_by(BLOCK).map(move |start| start..len.min(start + BLOCK));
    for (count, (down, across)) in
        blocks(rows).flat_map(|down| blocks(columns).map(move |it| (down.clone(), it))).enumerate()
    {
        if count.is_multiple_of(BLOCK) {
            pause().await;
        }
        for column in across {
            down.clone().for_each(|row| to[column * rows + row] = from[row * columns + column]);
        }
    }
    Ok(bytes)
}

/// Copies the f16 values in `halves` to `floats` as f32.
pub fn widen(halves: &[u8], floats: &mut [u8]) {
    for (float, &half) in floats.as_chunks_mut().0.iter_mut().zip(halves.as_chunks().0) {
        *float = f16::from_le_bytes(half).to_f32().to_le_bytes();
    }
}

/// The product so far. A tile that is computed again simply replaces the old one, so there is nothing to undo.
#[derive(Debug)]
pub struct Product {
    task: MatmulTask,
    contents: Contents,
}

impl Product {
    pub async fn new(task: MatmulTask, pause: &impl AsyncFn()) -> Result<Self, SwarmError> {
        let len_bytes = (u64::from(task.m) * u64::from(task.n)).saturating_mul(4);
        let what = format!("a product of {} x {}", task.m, task.n);
        Ok(Self { task, contents: Contents::zeroed(len_bytes, true, &what, pause).await? })
    }

    pub fn merge(&mut self, tile: &Tile, result: &ArrayData) -> Result<(), Malformed> {
        if result.len_bytes() != tile.height() * tile.width() * 4 {
            return Err(Malformed("the tile is of the wrong size"));
        }
        for (row, values) in tile.rows.clone().zip(result.rows(tile.width() as usize * 4)) {
            self.set_row(tile, row, &values);
        }
        Ok(())
    }

    /// Sets `row` of the product, in the columns of `tile`.
    pub fn set_row(&mut self, tile: &Tile, row: u64, values: &[u8]) {
        let start = (row * u64::from(self.task.n) + tile.columns.start) as usize * 4;
        self.contents.write(start, values);
    }

    pub fn contents(&self) -> Cow<'_, [u8]> {
        self.contents.whole()
    }

    /// Whether it is known to have no NaN or infinity.
    pub fn is_finite(&self) -> bool {
        self.contents.is_finite
    }

    pub fn finish(mut self) -> Vec<u8> {
        std::mem::take(self.contents.whole_mut())
    }

    /// Takes over earlier [`Product::contents`].
    pub async fn restore(&mut self, saved: &[u8], pause: &impl AsyncFn()) -> Result<(), SwarmError> {
        if saved.len() != self.contents.len_bytes() {
            return Err(misfit());
        }
        steps::copy(saved, self.contents.whole_mut(), pause).await;
        Ok(())
    }
}
