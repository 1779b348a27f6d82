// What the kernel reports. Invocations that race to write a field all write something true.
struct Status {
  // The workgroups of the dispatches that ran to their end, modulo 2^32.
  done: u32,
  overrun: u32,
  // One more than the slot, and the index, of an access outside the piece's part.
  stray: vec2u,
  // Whether the driver ended a loop early.
  was_cut_short: u32,
}

var<private> fuel: i32;

// Counts `steps` on from `start` along a side of the grid: the place reached, and how often the side was passed.
fn advance(start: u32, steps: u32, side: u32) -> vec2u {
  let room = side - start;
  if steps < room {
    return vec2u(start + steps, 0u);
  }
  return vec2u((steps - room) % side, (steps - room) / side + 1u);
}

// The `workgroup_id`, in the whole grid, of this dispatch's workgroup `number`.
fn locate(number: u32) -> vec3u {
  let x = advance(piece.first.x, number, piece.groups.x);
  let y = advance(piece.first.y, x.y, piece.groups.y);
  return vec3u(x.x, y.x, piece.first.z + y.y);
}
