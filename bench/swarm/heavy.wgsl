// A compute-heavy kernel as a user would write it. Its loop runs to a bound that only the uniform knows.
struct Search {
    rounds: u32,
    first_row: u32,
}

@group(0) @binding(0) var<uniform> search: Search;
@group(0) @binding(1) var<storage, read_write> witness: array<atomic<u32>>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var state = vec2u(id.x, id.y + search.first_row);
    for (var round = 0u; round < search.rounds; round++) {
        state = state * 1664525u + 1013904223u;
        state.x += state.y * 1664525u;
        state.y += state.x * 1664525u;
        state ^= state >> vec2u(16u);
        state.x += state.y * 1664525u;
        state.y += state.x * 1664525u;
        state ^= state >> vec2u(16u);
    }
    atomicXor(&witness[id.x % 256u], state.x ^ state.y);
}
