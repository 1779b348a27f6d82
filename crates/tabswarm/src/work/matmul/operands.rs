//! The factors of a product: as they are given, and as they are sent and checked.

use bytes::Bytes;
use tabswarm_data::{
    are_finite,
    matmul::{pack_panel, transposed, widen},
    steps,
};
use tabswarm_platform::yield_if_due;
use tabswarm_protocol::{ErrorCode, Geometry, MatmulTask, SwarmError, limits::CHUNK_BYTES};

use crate::{
    Element, LateBytes, Source, StoredArray, invalid,
    source::{Held, Stock, copy_of},
};

/// Row-major, little-endian f32 or f16.
#[derive(Debug, Clone)]
pub struct Matrix {
    pub bytes: Bytes,
    /// Rows, then columns.
    pub shape: [u32; 2],
    /// Both operands of a product must agree in this. Its sums and result are f32 either way.
    pub is_f16: bool,
}

impl Matrix {
    /// Copies `values`.
    pub fn new(values: &[f32], shape: [u32; 2]) -> Self {
        Self { bytes: copy_of(values), shape, is_f16: false }
    }
}

/// A factor of a matrix product.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Operand {
    Given(Matrix),
    /// The caller vouches that it has no NaN or infinity, which spares a pass over it.
    Finite(Matrix),
    /// Row-major f32, with its rows and columns. Peers that hold it are not sent it again.
    Stored(StoredArray, [u32; 2]),
    /// A [`Matrix`] whose bytes come later.
    Late {
        bytes: LateBytes,
        shape: [u32; 2],
        is_f16: bool,
    },
}

impl From<Matrix> for Operand {
    fn from(matrix: Matrix) -> Self {
        Self::Given(matrix)
    }
}

/// An [`Operand`] of any kind.
pub(super) struct Factor {
    name: &'static str,
    pub source: Source,
    shape: [u32; 2],
    /// A stored array has its own say.
    is_f16: bool,
    is_transposed: bool,
    pub is_finite: bool,
}

impl Factor {
    pub fn new(name: &'static str, operand: Operand, is_transposed: bool) -> Self {
        let is_finite = matches!(operand, Operand::Finite(_));
        let (source, shape, is_f16) = match operand {
            Operand::Given(Matrix { bytes, shape, is_f16 }) | Operand::Finite(Matrix { bytes, shape, is_f16 }) => {
                (Source::Bytes(bytes), shape, is_f16)
            }
            Operand::Stored(array, shape) => (Source::Stored(array), shape, false),
            Operand::Late { bytes, shape, is_f16 } => (Source::Late(bytes, Default::default()), shape, is_f16),
        };
        Self { name, source, shape, is_f16, is_transposed, is_finite }
    }

    /// As it is multiplied.
    fn sides(&self) -> [u32; 2] {
        if self.is_transposed { [self.shape[1], self.shape[0]] } else { self.shape }
    }

    /// Its bytes, which fill its sides, and whether they are f16.
    async fn fetch(&self, stored: &Stock) -> Result<(Held, bool), SwarmError> {
        let (Self { name, shape: [rows, columns], .. }, held) = (self, stored.fetch(&self.source).await?);
        let element = held.element().unwrap_or(if self.is_f16 { Element::F16 } else { Element::F32 });
        if !matches!(element, Element::F32 | Element::F16) {
            return Err(invalid(format!("{name} is a stored array of {element:?}; a product needs f32 or f16")));
        }
        let needed = u64::from(*rows) * u64::from(*columns);
        if needed == 0 {
            return Err(mismatch(format!("{name} is {rows} x {columns}; give it at least one row and one column")));
        }
        if held.bytes().len() as u128 != u128::from(needed) * element.size_bytes() as u128 {
            let found = held.bytes().len() / element.size_bytes();
            return Err(mismatch(format!(
                "{name} has {found} values, but its shape {rows} x {columns} needs {needed}; correct one of them"
            )));
        }
        let held = match (self.is_transposed, element) {
            (false, _) => held,
            (true, Element::F16) => Held::Plain(transposed::<2>(held.bytes(), self.shape, &yield_if_due).await?.into()),
            (true, _) => Held::Plain(transposed::<4>(held.bytes(), self.shape, &yield_if_due).await?.into()),
        };
        Ok((held, element == Element::F16))
    }
}

/// The product of two factors that fit each other, and their bytes.
pub(super) async fn fetch([a, b]: &[Factor; 2], stored: &Stock) -> Result<(MatmulTask, [Held; 2]), SwarmError> {
    let ([m, k], [b_rows, n]) = (a.sides(), b.sides());
    let after = if a.is_transposed || b.is_transposed { " after `transpose`" } else { "" };
    let ((a, is_f16), (b, is_b_f16)) = (a.fetch(stored).await?, b.fetch(stored).await?);
    if is_f16 != is_b_f16 {
        return Err(invalid("one matrix is f16 and the other f32; convert one of them"));
    }
    if k != b_rows {
        return Err(mismatch(format!(
            "A is {m} x {k} and B is {b_rows} x {n}{after}; A needs as many columns as B has rows"
        )));
    }
    let task = MatmulTask { m, k, n, is_f16 };
    if !task.is_valid() {
        let message =
            format!("A has {k} columns, and the most is {}; add up products of narrower parts", MatmulTask::MAX_K);
        return Err(SwarmError::new(ErrorCode::LimitExceeded, message));
    }
    Ok((task, [a, b]))
}

fn mismatch(message: String) -> SwarmError {
    SwarmError::new(ErrorCode::ShapeMismatch, message)
}

/// An operand as f32, in which it is checked.
pub(super) async fn widened(task: &MatmulTask, matrix: &Bytes) -> Result<Bytes, SwarmError> {
    if !task.is_f16 {
        return Ok(matrix.clone());
    }
    let mut floats = steps::zeroed(matrix.len() as u64 * 2, "a matrix", &yield_if_due).await?;
    for (halves, floats) in matrix.chunks(CHUNK_BYTES).zip(floats.chunks_mut(2 * CHUNK_BYTES)) {
        yield_if_due().await;
        widen(halves, floats);
    }
    Ok(floats.into())
}

pub(super) async fn check_finite(name: &str, matrix: &[u8], columns: u32) -> Result<(), SwarmError> {
    for (step, bytes) in matrix.chunks(CHUNK_BYTES).enumerate() {
        yield_if_due().await;
        if are_finite(bytes) {
            continue;
        }
        let values = bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        if let Some((index, value)) = values.enumerate().find(|(_, value)| !value.is_finite()) {
            let (index, columns) = (step * CHUNK_BYTES / 4 + index, columns as usize);
            return Err(invalid(format!(
                "{name}[{}][{}] is {value}, and WGSL does not say what a GPU makes of that; replace it with a number",
                index / columns,
                index % columns
            )));
        }
    }
    Ok(())
}

/// B as column panels. A narrow one is its only panel.
pub(super) async fn panels(task: &MatmulTask, b: Held) -> Result<Held, SwarmError> {
    if task.units() == task.bands() {
        return Ok(b);
    }
    let mut panels = steps::zeroed(b.bytes().len() as u64, "B", &yield_if_due).await?;
    for unit in (0..task.units()).step_by(task.bands() as usize) {
        yield_if_due().await;
        pack_panel(task, b.bytes(), &task.tile(unit..unit + 1), &mut panels);
    }
    Ok(Held::Plain(panels.into()))
}
