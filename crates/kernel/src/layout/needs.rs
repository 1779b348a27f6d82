//! What a device must offer to run the rewritten kernel.

use tabswarm_protocol::{Limits, Needs, ShaderTask};

use super::{Layout, Resource};
use crate::{Dimension, kernel::Kernel, rewrite};

impl Layout {
    pub fn needs(&self, kernel: &Kernel, task: &ShaderTask) -> Needs {
        let size = task.grid.workgroup_size;
        let mut limits = Limits {
            storage_buffers: self.own_storage_buffers()
                + u32::from(self.status_host.is_none())
                + u32::from(self.has_shadow_buffer()),
            uniform_buffers: self.count(|resource| matches!(resource, Resource::Uniform(_))) + self.added_uniforms(),
            sampled_textures: self.count(|resource| matches!(resource, Resource::Texture { .. })),
            storage_textures: self.count(|resource| *resource == Resource::StorageTexture),
            workgroup_memory_bytes: u32::try_from(rewrite::workgroup_memory_bytes(kernel)).unwrap_or(u32::MAX),
            workgroup_invocations: size.into_iter().fold(1, u32::saturating_mul),
            workgroup_size: size,
            ..Limits::default()
        };
        // No workgroup spans more items than the first.
        let least_units = if task.is_one_piece { task.grid.workgroup_count() } else { 1 };
        let mut shadow_words = 0;
        for slot in &self.slots {
            let first_window = slot.share.map(|share| task.grid.window(0..least_units, share, slot.len_bytes).end);
            let buffer_bytes = || slot.buffer_bytes(kernel, first_window.unwrap_or(slot.len_bytes));
            shadow_words += slot.shadow_words(first_window.unwrap_or(slot.len_bytes));
            match slot.resource {
                Resource::Uniform(_) => limits.uniform_binding_bytes = limits.uniform_binding_bytes.max(buffer_bytes()),
                Resource::ReadOnly(_) | Resource::Written(_) => {
                    limits.storage_binding_bytes = limits.storage_binding_bytes.max(buffer_bytes());
                }
                Resource::Texture { .. } | Resource::StorageTexture => {
                    match slot.texture.map(|it| (it.dimension, it.size)) {
                        Some((Dimension::D3, size)) => {
                            limits.texture_3d_side = size.into_iter().fold(limits.texture_3d_side, u32::max)
                        }
                        Some((_, [width, height, layers])) => {
                            limits.texture_side = limits.texture_side.max(width).max(height);
                            limits.texture_layers = limits.texture_layers.max(layers);
                        }
                        None => {}
                    }
                }
                Resource::Sampler(_) | Resource::Counter(_) => {}
            }
        }
        limits.storage_binding_bytes = limits.storage_binding_bytes.max(4 * shadow_words);
        Needs { features: kernel.features(), limits }
    }
}
