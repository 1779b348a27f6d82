//! Arithmetic in which every sound GPU gives the same bits, and the trial that a device must pass to use it.

use crate::Subnormals;

/// The `p_` functions, which read `piece.zero`.
pub(crate) fn library(subnormals: Subnormals) -> String {
    let flushes = subnormals == Subnormals::Flushed;
    format!("const FLUSHES = {flushes};\n{}{}", include_str!("exact.wgsl"), include_str!("functions.wgsl"))
}

/// Shows whether a device rounds as portable arithmetic needs. One that does not is sound all the same, so it must
/// decline such pieces rather than be blamed for them.
///
/// The shader's `main` takes a uniform of zeros and [`operands`](Self::operands), in one workgroup for each pair, and
/// fills a third buffer with [`expected`](Self::expected).
pub struct Trial {
    pub wgsl: String,
    pub operands: Vec<[f32; 2]>,
    pub expected: Vec<[u32; 9]>,
}

const TRIAL_WGSL: &str = "
struct Piece { zero: u32 }
@group(0) @binding(0) var<uniform> piece: Piece;
@group(0) @binding(1) var<storage> operands: array<vec2f>;
@group(0) @binding(2) var<storage, read_write> results: array<array<f32, 9>>;
@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3u) {
  let a = operands[id.x].x;
  let b = operands[id.x].y;
  results[id.x] = array(
    p_settle(p_add(a, b)), p_settle(p_sub(a, a)), p_settle(p_mul(a, b)), p_settle(p_mul(a, 0.0)),
    p_settle(p_fma(a, b, a)), p_settle(p_sub(p_add(a, b), a)), p_settle(p_div(a, b)), p_settle(p_sqrt(a)),
    f32(u32(p_lt(a, b)) + 2u * u32(p_le(a, b)) + 4u * u32(p_eq(a, b))),
  );
}";

impl Trial {
    pub fn new(subnormals: Subnormals) -> Self {
        let (least, step) = (f32::MIN_POSITIVE, f32::EPSILON);
        // Ties, the edges of the range, and products that round up to the least normal number or just fail to.
        let sizes = [0.0, least / 2.0, least, least * (1.0 + step), least * 1.5, step / 2.0, 0.1, 1.0 / 3.0];
        let more = [1.0 - step, 1.0 - step / 2.0, 1.0, 1.0 + step, 3.0, 1e30, f32::MAX, f32::INFINITY, f32::NAN];
        let values: Vec<f32> = sizes.into_iter().chain(more).flat_map(|size| [size, -size]).collect();
        let operands: Vec<_> = values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect();
        let expected = |&[a, b]: &[f32; 2]| {
            let [a, b] = [a, b].map(|operand| rounded(operand.into()));
            let order = f64::from(u8::from(a < b) + 2 * u8::from(a <= b) + 4 * u8::from(a == b));
            let (fused, undone) = (rounded(a * b) + a, rounded(a + b) - a);
            let results = [a + b, rounded(a) - a, a * b, a * 0.0, fused, undone, a / b, a.sqrt(), order];
            results.map(|result| if result.is_nan() { f32::NAN.to_bits() } else { (rounded(result) as f32).to_bits() })
        };
        Self { wgsl: library(subnormals) + TRIAL_WGSL, expected: operands.iter().map(expected).collect(), operands }
    }
}

/// To 24 bits, and then to zero if that is below the normal range. An f64 is wide enough for rounding twice to be safe.
fn rounded(exact: f64) -> f64 {
    let is_tiny = ((exact * 2f64.powi(64)) as f32).abs() < f32::MIN_POSITIVE * 2f32.powi(64);
    if is_tiny { 0f64.copysign(exact) } else { f64::from(exact as f32) }
}
