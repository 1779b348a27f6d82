//! Runs pieces of work on one GPU through wgpu, in a tab or in a native process.
//!
//! A [`Device`] is a cheap handle for `!Send` futures on one thread. Start several [`Device::run`] calls at once: one
//! piece uploads while another computes and a third is read back.
//!
//! A running kernel cannot be interrupted, and a failed one can look like a finished one. So every piece is cut into
//! short submits that start small, every call to wgpu is made inside error scopes, and kernels leave a mark.

mod backend;
mod batch;
mod device;
mod gpu;
mod lru;
pub mod matmul;
mod memory;
mod pace;
mod pipeline;
mod probe;
mod run;
mod shader;
mod signal;
mod timeline;

#[cfg(not(target_arch = "wasm32"))]
pub use backend::adapters_on;
pub use backend::{Adapter, adapters};
pub use device::{Device, DeviceOptions, DeviceStats, PieceOutput, check_support};
pub use signal::Cancel;
