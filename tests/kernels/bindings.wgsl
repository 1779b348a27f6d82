// All four groups with gaps, all eight storage buffers, and an update in place.
struct Table {
  salt: u32,
  values: array<u32>,
}

struct Wrapped {
  values: array<vec2u>,
}

@group(0) @binding(9) var<storage> table: Table;
@group(1) @binding(3) var<storage, read> pairs: Wrapped;
@group(1) @binding(40) var<storage, read_write> never_written: array<u32>;
@group(2) @binding(1) var<storage, read> fixed: array<u32, 7>;
@group(3) @binding(2) var<storage, read_write> in_place: array<u32>;
@group(3) @binding(5) var<storage, read_write> reversed: array<u32>;
@group(3) @binding(6) var<storage, read_write> sparse: Table;
@group(3) @binding(7) var<storage, read_write> own: array<vec3i>;

@compute @workgroup_size(WX, WY, WZ)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if !is_inside(id) { return; }
  let i = item(id);
  let values = &table.values;
  let mine = &in_place[2u * i];
  *mine += (*values)[hash(i) % arrayLength(values)] ^ table.salt;
  in_place[2u * i + 1u] ^= arrayLength(&in_place) + arrayLength(&pairs.values) + arrayLength(&own);
  reversed[arrayLength(&reversed) - 1u - i] = pairs.values[i].y + never_written[i32(i)] + fixed[i % 7u];
  if i % 5u == 0u {
    sparse.values[i] += sparse.salt;
  }
  own[i] = vec3i(id) - 3;
  for (var at = i % 3u; at < arrayLength(values); at++) { own[i].z += i32(table.values[at] ^ fixed[at % 7u]); }
}
