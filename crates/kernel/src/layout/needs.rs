//! What a device must offer to run the rewritten kernel.

use tabswarm_protocol::{Limits, Needs, ShaderTask};

use super::{Layout, Resource};
use crate::{kernel::Kernel, rewrite};

impl Layout {
    pub fn needs(&self, kernel: &Kernel, task: &ShaderTask) -> Needs {
        let size = task.grid.workgroup_size;
        let mut limits = Limits {
            storage_buffers: self.storage_buffers() + u32::from(self.status_host.is_none()),
            // One more says which workgroups a submit runs.
            uniform_buffers: self.count(|resource| matches!(resource, Resource::Uniform(_))) + 1,
            sampled_textures: self.count(|resource| matches!(resource, Resource::Texture { .. })),
            storage_textures: self.count(|resource| matches!(resource, Resource::StorageTexture { .. })),
            workgroup_memory_bytes: u32::try_from(rewrite::workgroup_memory_bytes(kernel)).unwrap_or(u32::MAX),
            workgroup_invocations: size.into_iter().fold(1, u32::saturating_mul),
            workgroup_size: size,
            ..Limits::default()
        };
        for slot in &self.slots {
            // No workgroup spans more items than the first.
            let first_window = slot.item_bytes.map(|item_bytes| task.window(0..1, item_bytes, slot.len_bytes).end);
            let buffer_bytes = || slot.buffer_bytes(kernel, first_window.unwrap_or(slot.len_bytes));
            match slot.resource {
                Resource::Uniform(_) => limits.uniform_binding_bytes = limits.uniform_binding_bytes.max(buffer_bytes()),
                Resource::ReadOnly(_) | Resource::Written(_) => {
                    limits.storage_binding_bytes = limits.storage_binding_bytes.max(buffer_bytes());
                }
                Resource::Texture { size, .. } | Resource::StorageTexture { size, .. } => {
                    limits.texture_side = size.into_iter().fold(limits.texture_side, u32::max);
                }
                Resource::Sampler(_) => {}
            }
        }
        Needs { features: kernel.features(), limits }
    }
}
