// Every form of loop and jump, and the corners of the language that a rewrite could get wrong.
@group(0) @binding(1) var<storage, read_write> results: array<u32>;

const STEPS = array(3u, 1u, 4u, 1u, 5u);
const LOWEST = i32(-2147483648);
var<private> trail = vec2u(1u, 2u);

// Names that the rewrite also uses.
fn min(a: u32, fuel: u32) -> u32 { return a ^ fuel; }

fn mix_in(value: u32) { trail = vec2u(trail.y, hash(trail.x + value)); }

fn bump(counter: ptr<function, u32>) -> bool {
  *counter += 2u;
  return *counter % 3u == 0u;
}

fn search(start: u32) -> u32 {
  var n = start;
  loop {
    if hash(n) % 7u == 0u { return n; }
    n++;
  }
  // Native wgpu wants this of the plain dispatch.
  return 0u;
}

@compute @workgroup_size(WX, WY, WZ)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if !is_inside(id) { return; }
  let seed = hash(item(id));
  for (var i = 0u; i < seed % 9u; i++) {
    // Without the initialiser, a plain dispatch in Chromium 156 keeps the last trip's value.
    var fresh = u32();
    fresh += i;
    switch i % 4u {
      case 0u, 1u: { mix_in(fresh); }
      case 2u: { continue; }
      default: { if i > 5u { break; } mix_in(77u); }
    }
    mix_in(STEPS[i % 5u]);
  }
  var after = -3;
  for (; after <= i32(seed % 5u) - 2; after++) { mix_in(u32(after)); }
  mix_in(u32(after));

  var bound = 6u;
  for (var i = 0u; i < bound; i++) { bound -= seed % 2u; mix_in(i); }
  for (var i = 0u; i < 9u; i++) { if bump(&i) || (i > 7u && bump(&bound)) { mix_in(i); } }
  for (var i = 64u; i > 0u; i >>= 1u) { for (var j = 5; j != -1; j -= 2) { mix_in(i + u32(j)); } }
  for (var i = 5u; i < 5u; i++) { mix_in(i); }
  let stride = seed % 3u + 1u;
  for (var i = seed % 2u; i < 3u; i += stride) { mix_in(i); }
  for (var i = 2u; i < 3u; i += 0u - stride) { mix_in(i); }
  for (var i = seed % 4u; i < 9u; i += 4u) { mix_in(i); }
  for (var i = 0u; i < 2u; i += hash(trail.y) % 8u / 7u) { mix_in(i); }

  var kept = 0u;
  for (var outer = 0u; outer < 3u; outer++) {
    for (; kept < 4u; kept++) { mix_in(kept); }
    kept -= outer;
  }
  var n = seed % 20u;
  loop {
    let was = n;
    if n % 3u == 0u { continue; }
    mix_in(n);
    continuing {
      n++;
      for (var i = 0u; i < was % 3u; i++) { mix_in(search(seed + i)); }
      break if n > 22u;
    }
  }
  loop {
    n--;
    continuing { break if n < seed % 20u + 1u; }
  }
  while n % 4u != 0u { n++; }

  let top = 0xffffffffu;
  var parts = modf(f32(n) + 0.25);
  let corners = vec4(seed + top * top, u32(LOWEST), bitcast<u32>(3.4028234e38f), bitcast<u32>(-parts.fract));
  mix_in(corners[seed % 4u] + dot(corners.wzy, vec3(1u)) + u32(parts.whole) + u32(frexp(f32(n + 1u)).exp));
  results[item(id)] = min(trail.x, trail.y) + select(~bound, n << 3u, any(corners.xy > vec2(seed)));
}
