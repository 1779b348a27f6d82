//! What differs between a browser's WebGPU and native wgpu.

use tabswarm_protocol::{ErrorCode, Features, SwarmError, limits::MAX_NAME_BYTES};

#[cfg_attr(target_arch = "wasm32", path = "web.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "native.rs")]
mod target;

pub use target::adapters;
#[cfg(not(target_arch = "wasm32"))]
pub use target::adapters_on;
pub(crate) use target::{Baton, Poller, best_adapter, compile, copy_mapped};

/// A GPU that can be opened.
#[derive(Debug, Clone)]
pub struct Adapter {
    /// For people: "nvidia hopper".
    pub name: String,
    /// Lower case.
    pub vendor: String,
    /// "vulkan", "metal", "dx12" or "webgpu".
    pub backend: &'static str,
    pub is_software: bool,
    handle: target::Handle,
}

impl Adapter {
    pub(crate) async fn open(&self, is_baseline: bool) -> Result<(wgpu::Device, wgpu::Queue, Features), SwarmError> {
        let adapter = self.handle.adapter().await.map_err(|error| self.unusable(&error))?;
        let extensions = wgpu::Features::SHADER_F16 | wgpu::Features::SUBGROUP | wgpu::Features::FLOAT32_FILTERABLE;
        let (required_features, required_limits) = if is_baseline {
            (wgpu::Features::empty(), wgpu::Limits::default())
        } else {
            (adapter.features() & extensions, adapter.limits())
        };
        let descriptor = wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
        let (device, queue) =
            target::request_device(&adapter, &descriptor).await.map_err(|error| self.unusable(&error))?;
        let features = Features {
            f16: required_features.contains(wgpu::Features::SHADER_F16),
            subgroups: required_features.contains(wgpu::Features::SUBGROUP),
        };
        Ok((device, queue, features))
    }

    pub(crate) fn unusable(&self, cause: &dyn std::fmt::Display) -> SwarmError {
        no_webgpu(format!("{} gave no working device ({cause}); update the graphics driver and try again", self.name))
    }
}

fn no_webgpu(message: impl Into<String>) -> SwarmError {
    SwarmError::new(ErrorCode::NoWebgpu, message)
}

/// `name`, cut to what peers accept.
fn shortened(name: &str) -> String {
    let ends = name.char_indices().map(|(start, letter)| start + letter.len_utf8());
    name[..ends.take_while(|&end| end <= MAX_NAME_BYTES).last().unwrap_or(0)].to_owned()
}
