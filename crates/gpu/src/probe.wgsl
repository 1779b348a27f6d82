@group(0) @binding(0) var<storage, read_write> mark: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
    let scale = vec4f(0.5 + f32(id.x) * 1e-9);
    let step = vec4f(f32(id.y) + 1.0);
    var a = vec4f(1.0, 2.0, 3.0, 4.0);
    var b = a + 4.0;
    for (var round = 0; round < 64; round++) {
        a = a * scale + step; b = b * scale + step; a = a * scale + step; b = b * scale + step;
        a = a * scale + step; b = b * scale + step; a = a * scale + step; b = b * scale + step;
        a = a * scale + step; b = b * scale + step; a = a * scale + step; b = b * scale + step;
        a = a * scale + step; b = b * scale + step; a = a * scale + step; b = b * scale + step;
        a = a * scale + step; b = b * scale + step; a = a * scale + step; b = b * scale + step;
        a = a * scale + step; b = b * scale + step; a = a * scale + step; b = b * scale + step;
        a = a * scale + step; b = b * scale + step; a = a * scale + step; b = b * scale + step;
        a = a * scale + step; b = b * scale + step; a = a * scale + step; b = b * scale + step;
    }
    // The sum is never negative, but every invocation must work it out to know.
    let is_last = id.x == grid.x * 64u - 1u && id.y == grid.y - 1u;
    if (dot(a, b) < 0.0) != is_last {
        mark = grid.x;
    }
}
