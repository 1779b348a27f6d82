// No guard: the surplus invocations run too, and must be the same ones.
@group(0) @binding(1) var<storage, read_write> seen: array<atomic<u32>, 5>;
@group(0) @binding(2) var<storage, read_write> groups: array<u32>;

struct Ids {
  @builtin(num_workgroups) count: vec3u,
  @builtin(global_invocation_id) id: vec3u,
  @builtin(local_invocation_index) index: u32,
}

fn note(id: vec3u, group: vec3u, count: vec3u, local_id: vec3u, index: u32) {
  atomicAdd(&seen[0], 1u);
  atomicAdd(&seen[1], hash3(id));
  atomicAdd(&seen[2], hash3(id) ^ hash3(group));
  atomicAdd(&seen[3], hash3(count));
  atomicAdd(&seen[4], hash3(id) ^ hash3(local_id + index));
}

@compute @workgroup_size(WX, WY, WZ)
fn as_parameters(
  @builtin(global_invocation_id) id: vec3u,
  @builtin(workgroup_id) group: vec3u,
  @builtin(num_workgroups) count: vec3u,
  @builtin(local_invocation_id) local_id: vec3u,
  @builtin(local_invocation_index) index: u32,
) {
  note(id, group, count, local_id, index + size.x);
}

@compute @workgroup_size(WX, WY, WZ)
fn in_a_struct(ids: Ids, @builtin(workgroup_id) group: vec3u) {
  note(ids.id, group, ids.count, vec3u(), ids.index);
  if ids.index == 0u {
    groups[group.x + ids.count.x * (group.y + ids.count.y * group.z)] = hash3(ids.id + size);
  }
}
