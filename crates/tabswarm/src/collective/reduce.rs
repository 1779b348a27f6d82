//! Element-wise reductions, as a chain of ordinary jobs.

use std::sync::Arc;

use serde::Deserialize;
use tabswarm_kernel::{Bind, OutputOptions, Start};
use tabswarm_protocol::{ErrorCode, SwarmError};

use crate::{Element, Run, StoredArray, Swarm, array::Contents, invalid};

/// With the running total, the output and the rewrite's status, this fills the 8 storage buffers that every device has.
const ARRAYS_PER_JOB: usize = 5;

/// How arrays of f32, i32 or u32 are combined, from the first to the last. Integer sums and products wrap.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, ts_rs::TS)]
#[serde(rename_all = "lowercase")]
pub enum Reduction {
    Sum,
    Product,
    Min,
    Max,
    /// Of integers: exact, and rounded down.
    Mean,
}

pub(super) async fn reduce(
    swarm: &Swarm,
    arrays: Vec<Arc<Contents>>,
    reduction: Reduction,
) -> Result<Arc<Contents>, SwarmError> {
    let (element, len) = (arrays[0].element, arrays[0].chunked.bytes.len() / 4);
    let steps = Steps::new(element, reduction, arrays.len())?;
    if let Some(index) = arrays.iter().position(|array| array.chunked.bytes.len() != len * 4) {
        let other = arrays[index].chunked.bytes.len() / 4;
        let message = format!("array {index} has {other} elements and the first {len}; give arrays of one length");
        return Err(SwarmError::new(ErrorCode::ShapeMismatch, message));
    }
    if len == 0 || arrays.len() == 1 {
        return Ok(arrays[0].clone());
    }
    let items =
        u32::try_from(len).map_err(|_| invalid("the arrays have 2^32 elements or more; reduce them in parts"))?;

    let (mut total, mut jobs) = (None::<StoredArray>, Wanted(Vec::new()));
    let mut groups = arrays.chunks(ARRAYS_PER_JOB).peekable();
    while let Some(group) = groups.next() {
        let output = OutputOptions { per_item: Some(1), keep: true, ..OutputOptions::default() };
        let wgsl = steps.wgsl(group.len(), total.is_some(), groups.peek().is_none());
        let mut run = Run::new(wgsl, [items, 1, 1]).bind("result", Bind::Output(Start::Len(len as u64), output));
        for (index, contents) in group.iter().enumerate() {
            run = run.split_stored(format!("x{index}"), &StoredArray::new(swarm, contents.clone(), Vec::new()).0, 1);
        }
        if let Some(total) = &total {
            run = run.split_stored("before", total, 1);
        }
        run.options.name = format!("{reduction:?} of {} arrays", arrays.len());
        let job = swarm.run(run);
        total = Some(job.kept("result")?);
        jobs.0.push(job);
    }
    total.expect("there are two arrays or more").take_for(swarm).await
}

/// Jobs that end with whoever waits for them.
struct Wanted(Vec<crate::Job>);

impl Drop for Wanted {
    fn drop(&mut self) {
        self.0.iter().for_each(crate::Job::abort);
    }
}

/// WGSL expressions. `lift` makes a running total of an element `x`, `combine` joins `a` and `b`, and `finish` makes the
/// result of `a`.
struct Steps {
    element: &'static str,
    total: &'static str,
    lift: String,
    combine: String,
    finish: String,
}

impl Steps {
    fn new(element: Element, reduction: Reduction, count: usize) -> Result<Self, SwarmError> {
        let name = match element {
            Element::F32 => "f32",
            Element::I32 => "i32",
            Element::U32 => "u32",
            other => return Err(invalid(format!("arrays of {other:?} cannot be reduced; use f32, i32 or u32"))),
        };
        let combine = match reduction {
            Reduction::Sum | Reduction::Mean => "a + b",
            Reduction::Product => "a * b",
            Reduction::Min => "min(a, b)",
            Reduction::Max => "max(a, b)",
        };
        let plain = Self { element: name, total: name, lift: "x".into(), combine: combine.into(), finish: "a".into() };
        Ok(match (reduction, element) {
            (Reduction::Mean, Element::F32) => Self { finish: format!("a / {count}.0"), ..plain },
            (Reduction::Mean, _) => {
                // Quotients and remainders are summed apart, so nothing overflows. The bias makes an i32 unsigned.
                let (n, bias) = (format!("{count}u"), if element == Element::I32 { "0x80000000u" } else { "0u" });
                Self {
                    total: "vec2u",
                    lift: format!("vec2u((bitcast<u32>(x) ^ {bias}) / {n}, (bitcast<u32>(x) ^ {bias}) % {n})"),
                    combine: format!("vec2u(a.x + b.x + (a.y + b.y) / {n}, (a.y + b.y) % {n})"),
                    finish: format!("bitcast<{name}>(a.x ^ {bias})"),
                    ..plain
                }
            }
            _ => plain,
        })
    }

    fn wgsl(&self, inputs: usize, has_total: bool, is_last: bool) -> String {
        let Self { element, total, lift, combine, finish } = self;
        let (result_type, result) = if is_last { (element, finish.as_str()) } else { (total, "a") };
        let before = has_total.then(|| (format!("before: array<{total}>"), "before[id.x]".to_owned()));
        let arrays = (0..inputs).map(|index| (format!("x{index}: array<{element}>"), format!("lift(x{index}[id.x])")));
        let (variables, terms): (Vec<_>, Vec<_>) = before.into_iter().chain(arrays).unzip();
        let declare = |(index, variable)| format!("@group(1) @binding({index}) var<storage> {variable};\n");
        let declarations: String = variables.iter().enumerate().map(declare).collect();
        let combined = terms.into_iter().reduce(|a, b| format!("combine({a}, {b})")).unwrap_or_default();
        format!(
            "{declarations}@group(0) @binding(0) var<storage, read_write> result: array<{result_type}>;
            fn lift(x: {element}) -> {total} {{ return {lift}; }}
            fn combine(a: {total}, b: {total}) -> {total} {{ return {combine}; }}
            @compute @workgroup_size(256)
            fn main(@builtin(global_invocation_id) id: vec3u) {{
                if id.x >= arrayLength(&result) {{ return; }}
                let a = {combined};
                result[id.x] = {result};
            }}"
        )
    }
}
