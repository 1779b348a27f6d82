//! The coordinator and worker state machines.
