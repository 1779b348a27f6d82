@group(0) @binding(1) var picture: texture_2d<f32>;
@group(0) @binding(2) var labels: texture_2d<u32>;
@group(1) @binding(0) var blending: sampler;
@group(1) @binding(1) var blocky: sampler;
@group(2) @binding(0) var colours: texture_storage_2d<rgba8unorm, write>;
@group(2) @binding(1) var numbers: texture_storage_2d<rg32uint, write>;

@compute @workgroup_size(WX, WY, WZ)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if !is_inside(id) { return; }
  let at = vec2u(id.x, id.y + size.y * id.z);
  let uv = vec2f(at) / 8.0 - 0.75;
  let colour = textureSampleLevel(picture, blending, uv, 0.0, vec2i(1, -1)) + textureGather(1, picture, blocky, uv);
  textureStore(colours, at, 0.5 * colour);
  let label = textureLoad(labels, vec2i(at % textureDimensions(labels)), 0);
  textureStore(numbers, vec2i(at), vec4u(label.xw + textureDimensions(numbers), 0u, 0u));
}
