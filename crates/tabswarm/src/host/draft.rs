//! Checking a request, and working out all that is needed to run it but its inputs' hashes.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, sync::Arc};

use bytes::Bytes;
use tabswarm_core::{Check, Strategy, Verify};
use tabswarm_data::{Merger, Outputs, Product, TileCheck, Tolerance};
use tabswarm_kernel::{Bind, Data, Form, Output, Request, Start, Supply, prepare};
use tabswarm_platform::breathe;
use tabswarm_protocol::{ErrorCode, MatmulTask, Needs, SwarmError, Work};

use super::results::{MatmulResults, Results, ShaderResults};
use crate::{MakePart, Matrix, Run, invalid};

pub struct Draft {
    pub work: Work,
    pub needs: Needs,
    pub inputs: Inputs,
    pub verify: Verify,
    pub is_exact: bool,
    pub max_piece_units: Option<u64>,
    /// Has been fed what decides the result, apart from the inputs. A checkpoint keeps its hash, so it must not change.
    pub fingerprint: blake3::Hasher,
}

pub enum Inputs {
    /// A split without bytes is made on demand.
    Shader {
        arrays: Vec<Bytes>,
        splits: Vec<Option<Bytes>>,
    },
    Matmul {
        task: MatmulTask,
        a: Bytes,
        b: Bytes,
        check: Rc<RefCell<Option<TileCheck>>>,
    },
}

/// A split input that the user's function makes.
#[derive(Clone)]
pub struct PartMaker {
    pub name: String,
    pub element_bytes: u64,
    pub make: MakePart,
}

/// The part makers go by the index of their split.
pub type Drafted = (Draft, Results, BTreeMap<usize, PartMaker>);

pub async fn shader(run: Run) -> Result<Drafted, SwarmError> {
    check_options(&run)?;
    let mut fingerprint = blake3::Hasher::new_derive_key("tabswarm 1 shader job");
    let is_checkpointed = run.options.checkpoint.is_some();
    if is_checkpointed {
        fingerprint.update(serde_json::json!([run.shader.wgsl, run.verify]).to_string().as_bytes());
    }
    let is_one_piece = run.options.strategy == Strategy::Single;
    let prepared = prepare(Request { shader: run.shader, extent: run.extent, bindings: run.bindings, is_one_piece })?;
    let task = prepared.task;
    if let Some(name) = run.tolerances.keys().find(|name| task.outputs().all(|(output, _)| output != *name)) {
        return Err(invalid(format!("`{name}` has a tolerance but is not an output; remove the tolerance")));
    }

    let is_array = |name: &&String| {
        prepared.outputs.iter().any(|output| output.name == **name && !matches!(output.form, Form::Records(_)))
    };
    if let Some(name) = run.kept.iter().find(|name| !is_array(name)) {
        return Err(invalid(format!("`{name}` cannot be kept; only an output that is an array or a texture can")));
    }

    let (mut plans, mut forms) = (Vec::new(), Vec::new());
    for mut output in prepared.outputs {
        output.plan.tolerance = run.tolerances.get(&output.name).copied().or(run.tolerance).or(output.plan.tolerance);
        plans.push(output.plan);
        forms.push((output.name, output.form));
    }
    if is_checkpointed {
        fingerprint
            .update(serde_json::json!([task.entry, task.constants, task.grid, task.bindings]).to_string().as_bytes());
        for plan in &plans {
            let order: Vec<_> = plan.order.iter().map(|key| (key.offset_bytes, key.is_descending)).collect();
            fingerprint.update(serde_json::json!([order, plan.limit]).to_string().as_bytes());
        }
    }

    let mut makers = BTreeMap::new();
    for (index, Supply { name, element_bytes, .. }) in
        prepared.splits.iter().enumerate().filter(|(_, split)| split.bytes.is_none())
    {
        let make = run.part_makers.get(name).cloned().ok_or_else(|| no_bytes(name))?;
        makers.insert(index, PartMaker { name: name.clone(), element_bytes: *element_bytes, make });
    }
    let arrays = prepared.arrays.into_iter().map(|array| array.bytes.ok_or_else(|| no_bytes(&array.name)));
    let splits = prepared.splits.into_iter().map(|split| split.bytes).collect();

    let is_exact = plans.iter().all(|plan| plan.tolerance.is_none());
    let outputs = Arc::new(Outputs::new(&task, plans));
    let verify = Verify { mode: run.verify, rate: run.audit_rate, check: run.check.as_ref().map(|_| Check::User) };
    let merger = Merger::new(outputs.clone(), &breathe).await?;
    let results = ShaderResults { grid: task.grid, merger, outputs, forms, check: run.check };
    let draft = Draft {
        work: Work::Shader(task),
        needs: prepared.needs,
        inputs: Inputs::Shader { arrays: arrays.collect::<Result<_, _>>()?, splits },
        verify,
        is_exact,
        max_piece_units: run.max_piece_workgroups,
        fingerprint,
    };
    Ok((draft, Results::Shader(results), makers))
}

pub async fn matmul(a: Matrix, b: Matrix) -> Result<Drafted, SwarmError> {
    let mismatch = |message: String| Err(SwarmError::new(ErrorCode::ShapeMismatch, message));
    if a.is_f16 != b.is_f16 {
        return Err(invalid("one matrix is f16 and the other f32; convert one of them"));
    }
    let ([m, k], [b_rows, n]) = (a.shape, b.shape);
    let task = MatmulTask { m, k, n, is_f16: a.is_f16 };
    for (name, Matrix { bytes, shape: [rows, columns], .. }) in [("A", &a), ("B", &b)] {
        let needed = u64::from(*rows) * u64::from(*columns);
        if needed == 0 {
            return mismatch(format!("{name} is {rows} x {columns}; give it at least one row and one column"));
        }
        if bytes.len() as u128 != u128::from(needed) * task.element_bytes() as u128 {
            let found = bytes.len() / task.element_bytes();
            return mismatch(format!(
                "{name} has {found} values, but its shape {rows} x {columns} needs {needed}; correct one of them"
            ));
        }
    }
    if k != b_rows {
        return mismatch(format!("A is {m} x {k} and B is {b_rows} x {n}; A needs as many columns as B has rows"));
    }
    if !task.is_valid() {
        let message =
            format!("A has {k} columns, and the most is {}; add up products of narrower parts", MatmulTask::MAX_K);
        return Err(SwarmError::new(ErrorCode::LimitExceeded, message));
    }

    let mut fingerprint = blake3::Hasher::new_derive_key("tabswarm 1 matmul job");
    fingerprint.update([m, k, n].map(u32::to_le_bytes).as_flattened());
    let results = MatmulResults { task, product: Product::new(task, &breathe).await?, check: Rc::default() };
    let draft = Draft {
        work: Work::Matmul(task),
        needs: Needs::default(),
        inputs: Inputs::Matmul { task, a: a.bytes, b: b.bytes, check: results.check.clone() },
        verify: Verify { check: Some(Check::Proof), ..Verify::default() },
        is_exact: false,
        max_piece_units: None,
        fingerprint,
    };
    Ok((draft, Results::Matmul(results), BTreeMap::new()))
}

fn check_options(run: &Run) -> Result<(), SwarmError> {
    if !(0.0..=1.0).contains(&run.audit_rate) {
        return Err(invalid(format!("the audit rate is {}; give a fraction from 0 to 1", run.audit_rate)));
    }
    if run.max_piece_workgroups == Some(0) {
        return Err(invalid("a piece cannot be capped at 0 workgroups; give 1 or more"));
    }
    for Tolerance { abs, rel, outliers } in run.tolerance.iter().chain(run.tolerances.values()) {
        if ![abs, rel].iter().all(|bound| (0.0..f64::INFINITY).contains(*bound)) || !(0.0..1.0).contains(outliers) {
            return Err(invalid(format!(
                "a tolerance has abs {abs}, rel {rel} and outliers {outliers}; none may be negative, and outliers must be below 1"
            )));
        }
    }
    let starts_elsewhere = |bind: &Bind| matches!(bind, Bind::Output(Output { start: Start::Data(data), .. }) if !matches!(data, Data::Bytes(_)));
    run.bindings.iter().find(|(_, bind)| starts_elsewhere(bind)).map_or(Ok(()), |(name, _)| Err(no_bytes(name)))
}

fn no_bytes(name: &str) -> SwarmError {
    SwarmError::new(
        ErrorCode::InvalidBinding,
        format!("`{name}` has no bytes; give them, or split it with a part maker"),
    )
}
