//! Hashed chunks, arrays, deltas, merges and comparison.
