enable subgroups;

@group(0) @binding(1) var<storage, read_write> totals: array<atomic<u32>, 3>;

// Neither total depends on how invocations fall into subgroups. naga has a lane number only for 1D workgroups.
@compute @workgroup_size(WX, WY, WZ)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(subgroup_size) lanes: u32) {
  let sum = subgroupAdd(hash3(id + size));
  let is_first = subgroupExclusiveAdd(1u) == 0u;
  let active_lanes = dot(countOneBits(subgroupBallot(true)), vec4u(1u));
  let first_lanes = subgroupBroadcastFirst(lanes);
  if is_first {
    atomicAdd(&totals[0], sum);
    atomicAdd(&totals[1], active_lanes);
  }
  atomicAdd(&totals[2], u32(first_lanes == lanes));
}
