//! Bounds that both ends of a link enforce.

/// Arrays are hashed, cached and sent in chunks of this size. Hashing one holds a page for about a millisecond.
pub const CHUNK_BYTES: usize = 1 << 20;

/// From this size on, bytes for the coordinator's own device get a name. Fewer are hashed in a fraction of a millisecond.
pub const LEAST_NAMED_BYTES: u64 = 256 << 10;

/// The largest message on a link: a chunk, or a task with its shader and chunk lists.
pub const MAX_MESSAGE_BYTES: usize = 2 * CHUNK_BYTES;

/// The longest shader source. It leaves half a message for the task's chunk lists.
pub const MAX_WGSL_BYTES: usize = 1 << 20;

/// The longest name of a peer, job or adapter.
pub const MAX_NAME_BYTES: usize = 128;

/// The largest grid. JavaScript numbers count exactly up to here.
pub const MAX_ITEMS: u64 = 1 << 53;

/// The most bytes of one part or one output window in a shader's piece, so that a piece is cheap to send again, and
/// encoding or merging its result does not stall a page.
pub const MAX_PIECE_WINDOW_BYTES: u64 = 8 << 20;

/// The same for a tile of a product, which must be large to keep a GPU busy.
pub const MAX_TILE_WINDOW_BYTES: u64 = 32 << 20;
