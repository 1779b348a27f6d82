// The same numbers reach the plain dispatch as bytes laid out by hand, and tabswarm as an object.
struct Inner {
  weight: i32,
  @align(16) at: vec2u,
}

struct Params {
  origin: vec3f,
  count: u32,
  turn: mat3x3f,
  @size(32) flag: u32,
  inner: array<Inner, 2>,
}

struct Record {
  tag: u32,
  @align(16) @size(32) value: vec3f,
  last: i32,
}

@group(0) @binding(1) var<uniform> params: Params;
@group(0) @binding(2) var<storage, read_write> records: array<Record>;

@compute @workgroup_size(WX, WY, WZ)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if !is_inside(id) { return; }
  let i = item(id);
  let inner = params.inner[i % 2u];
  records[i] = Record(params.count + params.flag + inner.at.y, params.turn * vec3f(id) + params.origin, inner.weight);
}
