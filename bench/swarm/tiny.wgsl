@group(0) @binding(0) var<uniform> x: u32;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;

@compute @workgroup_size(1)
fn main() {
    y[0] = x + 1u;
}
