enable f16;

@group(0) @binding(1) var<storage, read_write> halves: array<f16>;

@compute @workgroup_size(WX, WY, WZ)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if !is_inside(id) { return; }
  for (var i = 0u; i < 3u; i++) {
    halves[3u * item(id) + i] = f16(hash(item(id) + i) % 64u) * 0.5h - 3.0h;
  }
}
