@group(0) @binding(1) var<storage, read_write> sums: array<atomic<i32>>;
@group(0) @binding(2) var<storage, read_write> least: array<atomic<i32>, 3>;
@group(0) @binding(3) var<storage, read_write> most: atomic<u32>;
@group(0) @binding(4) var<storage, read_write> all_of: array<atomic<u32>>;
@group(0) @binding(5) var<storage, read_write> any_of: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read_write> odd_of: array<atomic<u32>>;
@group(0) @binding(7) var<storage, read_write> floats: array<atomic<u32>>;
@group(0) @binding(8) var<storage, read_write> wide: array<Pair>;

struct Pair {
  up: atomic<u32>,
  down: array<atomic<u32>, 2>,
}

@compute @workgroup_size(WX, WY, WZ)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if !is_inside(id) { return; }
  let bits = hash(item(id));
  atomicAdd(&sums[bits % 11u], i32(bits));
  atomicSub(&sums[11], 5);
  atomicMin(&least[bits % 2u], i32(bits));
  atomicMax(&most, bits);
  atomicAnd(&all_of[item(id)], bits);
  atomicOr(&any_of[bits % 13u], 1u << (bits >> 27u));
  atomicXor(&odd_of[bits % 3u], bits);
  atomicAdd(&wide[bits % 3u].up, bits);
  atomicSub(&wide[1].down[bits % 2u], bits);

  // Quarters add exactly, in any order.
  var before = atomicLoad(&floats[bits % 4u]);
  loop {
    let sum = bitcast<f32>(before) + f32(bits >> 28u) * 0.25;
    var swap = atomicCompareExchangeWeak(&floats[bits % 4u], before, bitcast<u32>(sum));
    if swap.exchanged { break; }
    before = swap.old_value;
  }
}
