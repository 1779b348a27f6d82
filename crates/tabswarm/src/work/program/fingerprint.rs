//! What tells a program's checkpoints from any other's.
//!
//! It is part of the stored format. The size of a batch and the length of a leg change no result, and are left out.

use serde_json::{Value, json};
use tabswarm_core::VerifyMode;
use tabswarm_kernel::Program;
use tabswarm_protocol::ProgramTask;

use crate::{RunSettings, work::Supplied};

/// `arrays` are the inputs that are at hand.
pub(super) fn fingerprint(
    program: &Program,
    settings: &RunSettings,
    task: &ProgramTask,
    arrays: &[Supplied],
) -> blake3::Hasher {
    let mode = if settings.verify.mode == VerifyMode::Confirm { VerifyMode::Audit } else { settings.verify.mode };
    let variables =
        task.variables.iter().map(|each| json!([each.name, each.len_bytes, each.purpose, each.first, each.texture]));
    let job = json!([
        [json!(program.wgsl), json!(program.constants), json!(program.uses_library), json!(program.steps)],
        [json!(mode), json!(settings.is_deterministic), json!(task.instances), json!(task.leg_steps.is_some())],
        Value::from_iter(variables),
    ]);
    let mut fingerprint = blake3::Hasher::new_derive_key("tabswarm 1 program job");
    fingerprint.update(job.to_string().as_bytes());
    arrays.iter().for_each(|hashed| _ = fingerprint.update(&hashed.array().id().0));
    fingerprint
}
