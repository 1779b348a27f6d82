//! Wire messages, frames, limits and versions of tabswarm.
