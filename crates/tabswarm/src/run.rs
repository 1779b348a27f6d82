//! Describing a shader job in Rust.

use tabswarm_kernel::{Bind, Extent, OutputOptions, Reflection, Shader, SplitOptions, Start};
use tabswarm_protocol::ReduceOp;

use crate::{JobSpec, Source, StoredArray};

/// A job that a swarm can run. Start from [`Run::new`], and set fields for what the methods do not cover.
pub type Run = JobSpec<Bind<Source>>;

impl Run {
    /// `items` is the grid in invocations.
    pub fn new(wgsl: impl Into<String>, items: [u32; 3]) -> Self {
        let (bindings, settings, options) = Default::default();
        Self { shader: Shader::new(wgsl), extent: Extent::Items(items), bindings, settings, options }
    }

    pub fn bind(mut self, name: impl Into<String>, bind: Bind<Source>) -> Self {
        self.bindings.insert(name.into(), bind);
        self
    }

    /// Binds a value, which is laid out by WGSL's rules.
    pub fn value(self, name: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        self.bind(name, Bind::Value(value.into()))
    }

    /// Binds a copy of `values`, which each peer gets whole.
    pub fn input<T: bytemuck::Pod>(self, name: impl Into<String>, values: &[T]) -> Self {
        self.bind(name, Bind::Whole(Source::copy_of(values)))
    }

    /// Binds a copy of `values`, of which a peer gets the `per_item` elements of each of its items.
    pub fn split<T: bytemuck::Pod>(self, name: impl Into<String>, values: &[T], per_item: u32) -> Self {
        self.bind(name, Bind::Split(Source::copy_of(values), SplitOptions::per_item(per_item)))
    }

    /// Binds a stored array, which each peer gets whole.
    pub fn stored(self, name: impl Into<String>, array: &StoredArray) -> Self {
        self.bind(name, Bind::Whole(array.into()))
    }

    /// Splits a stored array. Pieces go to the peers that hold their parts.
    pub fn split_stored(self, name: impl Into<String>, array: &StoredArray, per_item: u32) -> Self {
        self.bind(name, Bind::Split(array.into(), SplitOptions::per_item(per_item)))
    }

    /// Binds an output that starts as a copy of a stored array.
    pub fn updated(self, name: impl Into<String>, array: &StoredArray, per_item: Option<u32>) -> Self {
        self.bind(name, Bind::Output(Start::From(array.into()), OutputOptions { per_item, ..OutputOptions::default() }))
    }

    /// Makes the output `name`, which must be bound already, stay in the swarm. [`Job::kept`](crate::Job::kept) gives it
    /// to later jobs at once, and fails for anything but an array or a texture.
    pub fn keep(mut self, name: impl Into<String>) -> Self {
        self.bindings.entry(name.into()).and_modify(|bind| bind.set_kept(true));
        self
    }

    /// Binds an output of `len` elements that starts as zeros, or as the identity of the shader's atomics.
    pub fn output(self, name: impl Into<String>, len: u64) -> Self {
        self.bind(name, Bind::Output(Start::Len(len), OutputOptions::default()))
    }

    /// Binds `len` atomics, which the pieces combine with `merge`.
    pub fn merged(self, name: impl Into<String>, len: u64, merge: ReduceOp) -> Self {
        self.bind(name, Bind::Output(Start::Len(len), OutputOptions { merge: Some(merge), ..OutputOptions::default() }))
    }
}

/// A shader that is known to compile, for running many times. From [`Swarm::compile`](crate::Swarm::compile).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Kernel {
    pub shader: Shader,
    pub reflection: Reflection,
}

impl Kernel {
    /// A dispatch of this kernel, to be given its bindings.
    pub fn run(&self, items: [u32; 3]) -> Run {
        Run { shader: self.shader.clone(), ..Run::new("", items) }
    }
}
