// Appended to every kernel here. The tests choose the workgroup size, and `size` is the grid in items.
override WX: u32;
@id(7) override WY: u32 = 1;
override WZ: u32 = 1;

@group(0) @binding(0) var<uniform> size: vec3u;

fn item(id: vec3u) -> u32 {
  return id.x + size.x * (id.y + size.y * id.z);
}

fn is_inside(id: vec3u) -> bool {
  return all(id < size);
}

fn hash(value: u32) -> u32 {
  let mixed = (value ^ (value >> 15u)) * 0x2c1b3c6du + 1u;
  return (mixed ^ (mixed >> 12u)) * 0x297a2d39u;
}

fn hash3(value: vec3u) -> u32 {
  return hash(value.x + hash(value.y + hash(value.z)));
}
