struct Hit {
  item: u32,
  score: i32,
}

struct List {
  len: atomic<u32>,
  items: array<vec2u>,
}

@group(0) @binding(1) var<storage, read_write> hits: array<Hit>;
@group(0) @binding(2) var<storage, read_write> hit_count: atomic<u32>;
@group(0) @binding(3) var<storage, read_write> list: List;

@compute @workgroup_size(WX, WY, WZ)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if !is_inside(id) { return; }
  let bits = hash(item(id));
  if bits % 3u == 0u {
    let slot = atomicAdd(&hit_count, 1u);
    if slot < arrayLength(&hits) { hits[slot] = Hit(item(id), i32(bits)); }
  }
  if bits % 5u == 0u {
    let slot = atomicAdd(&list.len, 2u);
    list.items[slot] = vec2u(bits, 1u);
    list.items[slot + 1u] = vec2u(bits, 2u);
  }
}
