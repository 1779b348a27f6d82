//! Checking and assembling the tiles of a matrix product.
//!
//! Freivalds' test compares `c · r` with `a · (B r)` for each row of a tile and a secret vector `r`, which costs about
//! as much as reading the row. The worst-case rounding bound would let large errors through, so the test uses the size
//! that rounding errors have in practice. A row that fails it is computed again in f64, and rejected only if an element
//! breaks the worst-case bound, `(k + 2) 2^-23 (|A| |B|)`. An honest device is therefore never rejected.

use std::collections::BTreeMap;

use bytes::Bytes;
use half::f16;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tabswarm_protocol::{MatmulTask, SwarmError, Tile};

use crate::{ArrayData, delta::Malformed, merge::misfit, steps};

/// WGSL lets a device round either way, so one operation may be off by this much, relatively.
const ROUNDING: f64 = f32::EPSILON as f64;
/// Devices may flush anything smaller to zero.
const SMALLEST: f64 = f32::MIN_POSITIVE as f64;

/// Copies the panel `tile.columns` of the row-major `b` to its place in `panels`.
pub fn pack_panel(task: &MatmulTask, b: &[u8], tile: &Tile, panels: &mut [u8]) {
    let [_, span] = task.part_spans(tile);
    let [first, width, row_bytes] =
        [tile.columns.start, tile.width(), task.n.into()].map(|count| count as usize * task.element_bytes());
    for (to, row) in panels[span.start as usize..span.end as usize].chunks_mut(width).zip(b.chunks(row_bytes)) {
        to.copy_from_slice(&row[first..first + width]);
    }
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
    contents: Vec<u8>,
}

impl Product {
    pub async fn new(task: MatmulTask, pause: &impl AsyncFn()) -> Result<Self, SwarmError> {
        let len_bytes = (u64::from(task.m) * u64::from(task.n)).saturating_mul(4);
        let what = format!("a product of {} x {}", task.m, task.n);
        Ok(Self { task, contents: steps::zeroed(len_bytes, &what, pause).await? })
    }

    pub fn merge(&mut self, tile: &Tile, result: &ArrayData) -> Result<(), Malformed> {
        if result.len_bytes() != tile.height() * tile.width() * 4 {
            return Err(Malformed("the tile is of the wrong size"));
        }
        for (row, values) in tile.rows.clone().zip(result.rows(tile.width() as usize * 4)) {
            let start = (row * u64::from(self.task.n) + tile.columns.start) as usize * 4;
            self.contents[start..start + values.len()].copy_from_slice(&values);
        }
        Ok(())
    }

    pub fn contents(&self) -> &[u8] {
        &self.contents
    }

    pub fn finish(self) -> Vec<u8> {
        self.contents
    }

    /// Takes over earlier [`Product::contents`].
    pub async fn restore(&mut self, saved: &[u8], pause: &impl AsyncFn()) -> Result<(), SwarmError> {
        if saved.len() != self.contents.len() {
            return Err(misfit());
        }
        steps::copy(saved, &mut self.contents, pause).await;
        Ok(())
    }
}

/// Freivalds' test for one product of finite matrices.
#[derive(Debug)]
pub struct TileCheck {
    task: MatmulTask,
    a: Bytes,
    panels: Bytes,
    secret: ChaCha8Rng,
    /// By the panel's first column.
    probes: BTreeMap<u64, Probe>,
    /// Grows when honest rows keep failing the quick test, as they do where rounding errors all lean one way.
    slack: f64,
}

#[derive(Debug)]
struct Probe {
    r: Vec<f64>,
    panel_times_r: Vec<f64>,
    panel_norm: f64,
}

impl TileCheck {
    /// `panels` is B as [`pack_panel`] leaves it. Operands of f16 come [widened](widen). Peers must not learn `seed`.
    pub fn new(task: MatmulTask, a: Bytes, panels: Bytes, seed: [u8; 32]) -> Self {
        Self { task, a, panels, secret: ChaCha8Rng::from_seed(seed), probes: BTreeMap::new(), slack: 1.0 }
    }

    /// Whether `claimed` is `row` of the product, in the columns of `tile`, within rounding.
    pub fn accepts_row(&mut self, tile: &Tile, row: u64, claimed: &[u8]) -> bool {
        let tile = Tile { rows: row..row + 1, columns: tile.columns.clone() };
        let [a, panel] = self.task.widened().part_spans(&tile).map(|span| span.start as usize..span.end as usize);
        let (a, panel, width) = (&self.a[a], &self.panels[panel], tile.width() as usize);
        if claimed.len() != width * 4 {
            return false;
        }
        let probe = self.probes.entry(tile.columns.start).or_insert_with(|| Probe::new(panel, width, &mut self.secret));

        let (expected, a_squares) = dot_and_squares(a, &probe.panel_times_r);
        let (found, c_squares) = dot_and_squares(claimed, &probe.r);
        let k = f64::from(self.task.k);
        let usual_error = ROUNDING * (a_squares.sqrt() * probe.panel_norm + (k * c_squares).sqrt());
        let error = (found - expected).abs();
        if error.is_finite() && error <= self.slack * usual_error {
            return true;
        }
        let is_honest = is_within_worst_case(a, panel, claimed, self.task.is_f16);
        if is_honest && error.is_finite() {
            self.slack = self.slack.max((2.0 * error / usual_error).min(k));
        }
        is_honest
    }
}

impl Probe {
    fn new(panel: &[u8], width: usize, secret: &mut ChaCha8Rng) -> Self {
        // Away from zero, so that no column is overlooked; not just signs, so that two errors cannot cancel.
        let draw = |_| secret.random_range(0.5..1.0) * if secret.random() { 1.0 } else { -1.0 };
        let r: Vec<f64> = (0..width).map(draw).collect();
        let (panel_times_r, squares): (Vec<_>, Vec<_>) =
            panel.chunks(width * 4).map(|row| dot_and_squares(row, &r)).unzip();
        Self { r, panel_times_r, panel_norm: squares.iter().sum::<f64>().sqrt() }
    }
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f64> {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into())
}

/// `row · vector` and `row · row`, in independent lanes so that the compiler can use SIMD.
fn dot_and_squares(row: &[u8], vector: &[f64]) -> (f64, f64) {
    const LANES: usize = 4;
    let (mut dots, mut squares) = ([0.0; LANES], [0.0; LANES]);
    let mut add = |row: &[u8], vector: &[f64]| {
        for (lane, (value, weight)) in floats(row).zip(vector).enumerate() {
            dots[lane] += value * weight;
            squares[lane] += value * value;
        }
    };
    let ((blocks, row_rest), (weights, vector_rest)) = (row.as_chunks::<{ LANES * 4 }>(), vector.as_chunks::<LANES>());
    blocks.iter().zip(weights).for_each(|(block, weights)| add(block, weights));
    add(row_rest, vector_rest);
    (dots.iter().sum(), squares.iter().sum())
}

fn is_within_worst_case(a: &[u8], panel: &[u8], claimed: &[u8], is_f16: bool) -> bool {
    // A flushed factor is wholly lost, which is what rounding would do to one of this size.
    let size = |value: f64| value.abs().max(SMALLEST / ROUNDING);
    // Unpacking may flush a subnormal f16, although it is a normal f32.
    let smallest_kept = if is_f16 { f16::MIN_POSITIVE.to_f64() } else { 0.0 };
    let mut sums = vec![(0.0, 0.0, 0.0); claimed.len() / 4];
    for (a, row) in floats(a).zip(panel.chunks(claimed.len())) {
        for ((sum, magnitude, flushable), b) in sums.iter_mut().zip(floats(row)) {
            *sum += a * b;
            *magnitude += size(a) * size(b);
            *flushable += if a.abs().min(b.abs()) < smallest_kept { (a * b).abs() } else { 0.0 };
        }
    }
    let steps = (a.len() / 4 + 2) as f64;
    floats(claimed).zip(sums).all(|(value, (sum, magnitude, flushable))| {
        // Past the range of f32, WGSL leaves the result open.
        magnitude > f32::MAX.into()
            || (value - sum).abs() <= steps * (ROUNDING * magnitude + 2.0 * SMALLEST) + flushable
    })
}
