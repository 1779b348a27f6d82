//! Run a WGSL compute shader on a swarm of browser tabs and native peers.
