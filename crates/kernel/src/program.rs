//! A task that a worker has checked and rewritten for itself.

use std::sync::{Arc, PoisonError};

use tabswarm_protocol::{DeviceInfo, ErrorCode, ShaderTask, SwarmError, Task};

use crate::{Slot, kernel::Kernel, layout::Layout, rewrite::rewrite};

/// A shader that runs any range of a task's workgroups.
///
/// Its entry point is `main`, and everything is in bind group 0: the [slots](Self::slots) in order, then a uniform
/// buffer for [`Dispatch::parameters`](crate::Dispatch::parameters), then a storage buffer of
/// [`STATUS_BYTES`](crate::STATUS_BYTES) zeros, unless a slot [hosts](Self::status_host) those.
pub struct Program {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) layout: Layout,
}

/// What will compile and run the shader.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Target {
    /// Native wgpu, rather than a browser.
    pub is_native: bool,
    /// An adapter that runs on the CPU.
    pub is_software: bool,
}

impl Program {
    /// `shader` is the work of `task`, which may come from anyone.
    pub fn new(task: &Task, shader: &ShaderTask) -> Result<Self, SwarmError> {
        let kernel = Kernel::load(&shader.wgsl, Some(&shader.entry), &shader.constants)?;
        let arrays: Vec<_> = task.arrays.iter().map(|array| array.len_bytes).collect();
        let layout = Layout::new(&kernel, shader, &arrays)?;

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
            lacking if lacking.is_empty() => Ok(Self { kernel, layout }),
            lacking => {
                let message = format!("the task understates that it needs {lacking}; reload both ends");
                Err(SwarmError::new(ErrorCode::ProtocolViolation, message))
            }
        }
    }

    /// The rewritten shader.
    ///
    /// It does not depend on the grid or on any size, so jobs that differ only in those share a pipeline.
    pub fn wgsl(&self, target: Target) -> Result<String, SwarmError> {
        let mut last = self.kernel.last_rewrite.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((.., wgsl)) = last.as_ref().filter(|last| last.0 == self.layout && last.1 == target) {
            return Ok(wgsl.clone());
        }
        let wgsl = rewrite(&self.kernel, &self.layout, target)?;
        *last = Some((self.layout.clone(), target, wgsl.clone()));
        Ok(wgsl)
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
