// Each loop here has a say in whether a barrier is reached, or sits beside one that has.
@group(0) @binding(1) var<storage, read> data: array<u32>;
@group(0) @binding(2) var<storage, read_write> sums: array<u32>;

override THREADS = WX * WY * WZ;
var<workgroup> shares: array<u32, THREADS>;
var<workgroup> rounds: u32;

fn power_of_two(least: u32) -> u32 {
  var power = 1u;
  while power < least { power *= 2u; }
  return power;
}

fn first_set_bit(value: u32) -> u32 {
  for (var bit = 0u; bit < 32u + size.x; bit++) {
    if (value >> bit) % 2u == 1u { return bit; }
  }
  return 0u;
}

fn reduce(index: u32, width: u32) {
  for (var stride = width / 2u; stride > 0u; stride /= 2u) {
    workgroupBarrier();
    if index < stride && index + stride < THREADS { shares[index] += shares[index + stride]; }
  }
  workgroupBarrier();
}

@compute @workgroup_size(WX, WY, WZ)
fn main(
  @builtin(global_invocation_id) id: vec3u,
  @builtin(workgroup_id) group: vec3u,
  @builtin(num_workgroups) count: vec3u,
  @builtin(local_invocation_index) index: u32,
) {
  if index == 0u { rounds = hash3(group) % 3u + 1u; }
  let agreed = workgroupUniformLoad(&rounds);
  var total = 0u;
  for (var done = 0u; done < agreed; done++) {
    var mine = 0u;
    if is_inside(id) {
      mine = data[item(id)] + done;
      for (var left = mine % 50u; left > 0u; left--) { mine += first_set_bit(hash(mine)); }
    }
    shares[index] += mine;
    reduce(index, power_of_two(THREADS));
    total += shares[0];
    storageBarrier();
    workgroupBarrier();
  }
  if index == 0u { sums[group.x + count.x * (group.y + count.y * group.z)] = total; }
}
