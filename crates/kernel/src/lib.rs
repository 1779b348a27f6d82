//! WGSL reflection, binding layout and the whole-grid rewrite.
