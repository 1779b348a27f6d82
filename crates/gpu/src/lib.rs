//! The wgpu executor, speed probe and matrix kernel.
