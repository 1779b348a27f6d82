//! The public `Device` on native wgpu. Without a GPU these need a software Vulkan driver, such as Mesa's.

mod device;
mod matmul;
mod shader;
