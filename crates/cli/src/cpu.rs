//! Matrix products without a GPU.

use std::{num::NonZeroUsize, thread};

/// Fills the `m x n` matrix `product` with `a` (`m x k`) times `b` (`k x n`), all row-major, on every core.
pub fn multiply(a: &[f32], b: &[f32], product: &mut [f32], [m, k, n]: [usize; 3]) {
    assert!(a.len() == m * k && b.len() == k * n && product.len() == m * n, "the shapes match the data");
    if a.is_empty() || b.is_empty() {
        return;
    }
    let band_rows = m.div_ceil(thread::available_parallelism().map_or(1, NonZeroUsize::get));
    thread::scope(|scope| {
        for (a, product) in a.chunks(band_rows * k).zip(product.chunks_mut(band_rows * n)) {
            scope.spawn(move || {
                let (rows, k_stride, n_stride) = (a.len() / k, k as isize, n as isize);
                #[allow(unsafe_code, reason = "the SIMD library takes pointers")]
                // SAFETY: the three slices hold `rows x k`, `k x n` and `rows x n` elements at these strides, and
                // only this thread has `product`.
                unsafe {
                    let (a, b, product) = (a.as_ptr(), b.as_ptr(), product.as_mut_ptr());
                    matrixmultiply::sgemm(rows, k, n, 1.0, a, k_stride, 1, b, n_stride, 1, 0.0, product, n_stride, 1);
                }
            });
        }
    });
}
