//! A browser compiles each wasm function when it is first called, which would make a first parse one long task.

use crate::{kernel::Kernel, lower::Syntax, parse::parse};

/// It has what most kernels have.
const SAMPLE: &str = "struct Terms { scale: f32, count: u32 }
@group(0) @binding(0) var<uniform> terms: Terms;
@group(0) @binding(1) var<storage, read_write> values: array<f32>;
fn scaled(x: f32) -> f32 { return sqrt(x) * terms.scale; }
@compute @workgroup_size(8 * 8) fn main(@builtin(global_invocation_id) id: vec3u) {
  if id.x >= arrayLength(&values) { return; }
  var sum = vec2f(0.5);
  for (var i = 0u; i < terms.count; i++) { sum.x += scaled(f32(i)); }
  values[id.x] = sum.x;
}";

/// Reads a shader a stage further each time, awaiting `pause` in between, and says whether it got to the end.
pub async fn warm_up(pause: &impl AsyncFn()) -> bool {
    let Ok(syntax) = Syntax::new(SAMPLE) else { return false };
    let stages: [&dyn Fn() -> bool; 4] = [
        &|| naga::front::wgsl::parse_str("const a = 1;").is_ok(),
        &|| naga::front::wgsl::parse_str(SAMPLE).is_ok(),
        &|| parse(&syntax, "main", &[]).is_ok(),
        &|| Kernel::load(SAMPLE, None, &[]).is_ok(),
    ];
    let mut is_whole = true;
    for stage in stages {
        pause().await;
        is_whole &= stage();
    }
    is_whole
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    #[test]
    fn the_sample_passes_every_stage() {
        assert_eq!(super::warm_up(&async || {}).now_or_never(), Some(true));
    }
}
