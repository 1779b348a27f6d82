//! A task that a worker has checked and rewritten for itself.

use std::{
    ops::Range,
    sync::{Arc, PoisonError},
};

use tabswarm_protocol::{DeviceInfo, ErrorCode, Needs, ShaderTask, SwarmError, Task};

use crate::{
    Slot,
    kernel::Kernel,
    layout::{HOSTED_STATUS_BYTES, Layout},
    rewrite::rewrite,
};

/// A shader that runs any range of a task's workgroups.
///
/// Its entry point is `main`, and everything is in bind group 0: the [slots](Self::slots) in order, then a uniform
/// buffer for [`Dispatch::parameters`](crate::Dispatch::parameters), then a storage buffer of
/// [`status_bytes`](Self::status_bytes) zeros, unless a slot [hosts](Self::status_host) those, then one
/// for the [shadow](crate::Piece::shadow_bytes) if it [has](Self::has_shadow) one that is not hosted too.
pub struct Rewritten {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) layout: Layout,
    folded: Vec<u32>,
}

/// What will compile and run the shader.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Target {
    /// Native wgpu, rather than a browser.
    pub is_native: bool,
    /// An adapter that runs on the CPU.
    pub is_software: bool,
    /// Set for portable arithmetic, to what the device has shown in a [`Trial`](crate::Trial).
    pub portable: Option<Subnormals>,
}

/// What a device makes of subnormal numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subnormals {
    /// It flushes them just as portable arithmetic does.
    Flushed,
    /// Anything else, so each operation must see to them.
    Other,
}

impl Rewritten {
    /// `shader` is the work of `task`, which may come from anyone.
    pub fn new(task: &Task, shader: &ShaderTask, is_inspected: bool) -> Result<Self, SwarmError> {
        let kernel = Kernel::load(&shader.wgsl, Some(&shader.entry), &shader.constants)?;
        let arrays: Vec<_> = task.arrays.iter().map(|array| array.len_bytes).collect();
        let layout = Layout::new(&kernel, shader, &arrays, false)?;

        // A device is only ever matched against what the task claims to need.
        let least_device = DeviceInfo {
            adapter: String::new(),
            vendor: String::new(),
            is_software: false,
            gflops: 0.0,
            features: task.needs.features,
            limits: task.needs.limits,
        };
        match layout.needs(&kernel, shader).lacking(&least_device).join(", ") {
            lacking if lacking.is_empty() => {
                let layout = if is_inspected { Layout::new(&kernel, shader, &arrays, true)? } else { layout };
                Ok(Self { kernel, layout, folded: shader.folded.clone() })
            }
            lacking => {
                let message = format!("the task understates that it needs {lacking}; reload both ends");
                Err(SwarmError::new(ErrorCode::ProtocolViolation, message))
            }
        }
    }

    /// For a device that binds only `most` uniform buffers. The others become storage buffers.
    pub fn fit_uniforms(&mut self, most: u32) {
        self.layout.fit_uniforms(most);
    }

    /// The rewritten shader.
    ///
    /// It does not depend on the grid or on any size, so jobs that differ only in those share a pipeline.
    pub fn wgsl(&self, target: Target) -> Result<String, SwarmError> {
        let mut last = self.kernel.last_rewrite.lock().unwrap_or_else(PoisonError::into_inner);
        let choices = (self.layout.clone(), target, target.portable.map(|_| self.folded.clone()).unwrap_or_default());
        if let Some((_, wgsl)) = last.as_ref().filter(|(last, _)| *last == choices) {
            return Ok(wgsl.clone());
        }
        let wgsl = rewrite(&self.kernel, &self.layout, target, &choices.2)?;
        *last = Some((choices, wgsl.clone()));
        Ok(wgsl)
    }

    /// An inspection, or a device with few uniform buffers, may need more than the task does.
    pub fn needs(&self, shader: &ShaderTask) -> Needs {
        self.layout.needs(&self.kernel, shader)
    }

    pub fn status_bytes(&self) -> u64 {
        crate::status::STATUS_BYTES
            + self.layout.candidates(&self.kernel).map_or(0, |(count, each_bytes)| count * each_bytes)
    }

    pub fn has_shadow(&self) -> bool {
        self.layout.has_shadow()
    }

    /// The bytes of the [status host](Self::status_host) that are kept for the shadow, if that has no buffer of its own.
    pub fn hosted_shadow(&self) -> Option<Range<u64>> {
        self.layout.hosted_shadow_words.map(|words| HOSTED_STATUS_BYTES..HOSTED_STATUS_BYTES + 4 * words)
    }

    /// Roughly the most GPU instructions that one invocation can run.
    pub fn most_instructions(&self) -> u64 {
        self.kernel.loops.entry().most_cost()
    }

    /// In the order of the task's bindings.
    pub fn slots(&self) -> &[Slot] {
        &self.layout.slots
    }

    /// The slot whose buffer starts with the status, for a kernel that has no storage buffer to spare.
    pub fn status_host(&self) -> Option<usize> {
        self.layout.status_host
    }
}
