//! Matrix products for a coordinator that has no GPU.

use std::ops::Range;

use bytes::Bytes;
use tabswarm_data::{ArrayData, matmul::widen};
use tabswarm_gpu::{Cancel, PieceOutput};
use tabswarm_platform::{now, yield_if_due};
use tabswarm_protocol::{DeviceInfo, ErrorCode, Features, Limits, PieceError, SwarmError, Task, Work};

/// The rows, depth and columns of one step, which holds a page for a few milliseconds.
const BLOCK: [usize; 3] = [128, 256, 512];

/// Its limits are all zero, so no shader is ever given to it.
pub fn info() -> DeviceInfo {
    let [m, k, n] = BLOCK;
    let (a, b, mut c) = (vec![1.0; m * k], vec![1.0; k * n], vec![0.0; m * n]);
    let started = now();
    add_product([m, k, n], (&a, k), (&b, n), (&mut c, n));
    let seconds = (now() - started).as_secs_f64().max(1e-4);
    DeviceInfo {
        adapter: "CPU".into(),
        vendor: "cpu".into(),
        is_software: true,
        gflops: 2.0 * (m * k * n) as f64 / seconds / 1e9,
        features: Features::default(),
        limits: Limits::default(),
    }
}

/// Adds `a` (`m x k`) times `b` (`k x n`) to `product`, all row-major, on this thread's CPU and with no swarm.
///
/// # Panics
/// If a side is zero, or a slice is too short for its shape.
pub fn add_product_on_cpu(a: &[f32], b: &[f32], product: &mut [f32], [m, k, n]: [usize; 3]) {
    add_product([m, k, n], (a, k), (b, n), (product, n));
}

pub async fn run(
    task: &Task,
    units: Range<u64>,
    parts: &[ArrayData],
    cancel: Cancel,
) -> Result<PieceOutput, PieceError> {
    let (Work::Matmul(matmul), [a, b]) = (&task.work, parts) else {
        return Err(PieceError::Refused(SwarmError::new(
            ErrorCode::NoWebgpu,
            "a CPU runs no shaders; add a peer with WebGPU",
        )));
    };
    let tile = matmul.tile(units);
    let [m, k, n] = [tile.height(), matmul.k.into(), tile.width()].map(|side| side as usize);
    let [a, b] = [a, b].map(|array| floats(array, matmul.is_f16));
    let (mut c, mut busy) = (vec![0f32; m * n], Default::default());
    let starts = |side: usize, axis: usize| (0..side).step_by(BLOCK[axis]);
    for (row, column) in starts(m, 0).flat_map(|row| starts(n, 2).map(move |column| (row, column))) {
        for depth in starts(k, 1) {
            yield_if_due().await;
            if cancel.is_cancelled() {
                return Err(PieceError::Cancelled);
            }
            let (started, shape) =
                (now(), [(m - row).min(BLOCK[0]), (k - depth).min(BLOCK[1]), (n - column).min(BLOCK[2])]);
            add_product(
                shape,
                (&a[row * k + depth..], k),
                (&b[depth * n + column..], n),
                (&mut c[row * n + column..], n),
            );
            busy += now() - started;
        }
    }
    Ok(PieceOutput { result: Bytes::copy_from_slice(bytemuck::cast_slice(&c)), busy })
}

fn floats(array: &ArrayData, is_f16: bool) -> Vec<f32> {
    let bytes = array.joined();
    if !is_f16 {
        return bytemuck::pod_collect_to_vec(&bytes);
    }
    let mut floats = vec![0.0; bytes.len() / 2];
    widen(&bytes, bytemuck::cast_slice_mut(&mut floats));
    floats
}

/// `c += a × b`. Each comes with the distance between its rows.
fn add_product(
    [m, k, n]: [usize; 3],
    (a, a_row): (&[f32], usize),
    (b, b_row): (&[f32], usize),
    (c, c_row): (&mut [f32], usize),
) {
    let holds = |len: usize, rows: usize, columns: usize, row: usize| {
        let last_row = rows.checked_sub(1).and_then(|rows| rows.checked_mul(row));
        columns <= row && last_row.and_then(|start| start.checked_add(columns)).is_some_and(|end| end <= len)
    };
    assert!(holds(a.len(), m, k, a_row) && holds(b.len(), k, n, b_row) && holds(c.len(), m, n, c_row));
    let [a_row, b_row, c_row] = [a_row, b_row, c_row].map(|row| row as isize);
    #[allow(unsafe_code, reason = "the SIMD library takes pointers")]
    // SAFETY: the assertion keeps every element inside its slice, and the rows of `c` apart.
    unsafe {
        matrixmultiply::sgemm(m, k, n, 1.0, a.as_ptr(), a_row, 1, b.as_ptr(), b_row, 1, 1.0, c.as_mut_ptr(), c_row, 1);
    }
}
