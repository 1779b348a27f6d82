//! Runs pieces of work on one GPU through wgpu, in a tab or in a native process.
//!
//! A [`Device`] is a cheap handle for `!Send` futures on one thread. Start several [`Device::run`] calls at once: one
//! piece uploads while another computes and a third is read back.
//!
//! A running kernel cannot be interrupted, and a failed one can look like a finished one. So every piece is cut into
//! short submits that start small, every call to wgpu is made inside error scopes, and both submits and kernels
//! leave a mark that is made from a fresh nonce.
//!
//! Each layer imports only from those below it:
//!
//! | layer | modules |
//! | --- | --- |
//! | the handle | `device`, `probe` |
//! | the kinds of work | [`work`] |
//! | upload, dispatch and readback, over buffer handles | `ops`, `stream` |
//! | what a device's pieces share | `gpu`, which holds `memory`, `batch`, `timeline`, `ledger` and `compiler` |
//! | wgpu on each target | `adapter`, `backend`, `pipeline`, `scope` |

mod adapter;
mod backend;
mod batch;
mod compiler;
mod device;
mod fault;
mod gpu;
mod ledger;
mod memory;
mod occupancy;
mod ops;
mod pipeline;
mod probe;
mod scope;
mod signal;
mod sizer;
mod state;
mod stream;
#[cfg(test)]
mod tests;
mod timeline;
mod tuning;
pub mod work;

#[cfg(not(target_arch = "wasm32"))]
pub use adapter::adapters_on;
pub use adapter::{Adapter, adapters, check_support};
pub use device::{Device, DeviceOptions, Meter, PieceOutput};
pub use signal::Cancel;
pub use tuning::{Tuned, Tuning};
pub use work::most_flops;
