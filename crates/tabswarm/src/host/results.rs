//! Judging and merging a job's results, whichever kind of work it is.

use std::{borrow::Cow, cell::RefCell, ops::Range, rc::Rc, sync::Arc};

use futures::{FutureExt, future::LocalBoxFuture};
use tabswarm_core::{Lot, MergeOutcome};
use tabswarm_data::{ArrayData, MergeError, Merger, Product, TileCheck, steps};
use tabswarm_kernel::Form;
use tabswarm_platform::breathe;
use tabswarm_protocol::{Grid, MatmulTask, SwarmError};

use crate::{CheckPiece, Element, Output, Outputs, PieceOutputs, job::no_such_output};

const PRODUCT: &str = "product";

pub enum Results {
    Shader(ShaderResults),
    Matmul(MatmulResults),
}

pub struct ShaderResults {
    pub grid: Grid,
    pub outputs: Arc<tabswarm_data::Outputs>,
    /// The name and form of each output.
    pub forms: Vec<(String, Form)>,
    pub merger: Merger,
    pub check: Option<CheckPiece>,
}

pub struct MatmulResults {
    pub task: MatmulTask,
    pub product: Product,
    /// Set once B has been packed, before any piece runs.
    pub check: Rc<RefCell<Option<TileCheck>>>,
}

impl Results {
    pub fn max_lots(&self) -> Lot {
        match self {
            Self::Shader(shader) => shader.merger.max_lots(),
            Self::Matmul(_) => Merger::MOST_LOTS,
        }
    }

    /// `result` as the other methods read it fastest: a shader's in one segment, and a tile as it is.
    pub async fn readable(&self, result: ArrayData) -> ArrayData {
        match self {
            Self::Shader(_) => ArrayData { segments: vec![result.joined_in_steps(&breathe).await], ..result },
            Self::Matmul(_) => result,
        }
    }

    /// The user's check, or Freivalds' test.
    pub fn check(&self, units: Range<u64>, result: ArrayData) -> LocalBoxFuture<'static, Result<bool, SwarmError>> {
        match self {
            Self::Shader(shader) => match (&shader.check, shader.outputs.expand(units.clone(), &result.joined())) {
                (Some(check), Ok(outputs)) => {
                    let (items, outputs) = (shader.grid.item_span(units.clone()), present(&shader.forms, outputs));
                    check(PieceOutputs { workgroups: units, items, outputs })
                }
                (_, expanded) => std::future::ready(Ok(expanded.is_ok())).boxed(),
            },
            Self::Matmul(matmul) => {
                let (tile, check) = (matmul.task.tile(units), matmul.check.clone());
                Box::pin(async move {
                    if result.len_bytes() != tile.height() * tile.width() * 4 {
                        return Ok(false);
                    }
                    for (row, claimed) in tile.rows.clone().zip(result.rows(tile.width() as usize * 4)) {
                        breathe().await;
                        if !check.borrow_mut().as_mut().is_some_and(|check| check.accepts_row(&tile, row, &claimed)) {
                            return Ok(false);
                        }
                    }
                    Ok(true)
                })
            }
        }
    }

    /// Whether `result` is within tolerance of `reference`.
    pub fn compare(
        &self,
        units: Range<u64>,
        reference: ArrayData,
        result: ArrayData,
    ) -> LocalBoxFuture<'static, Result<bool, SwarmError>> {
        match self {
            Self::Shader(shader) => {
                let outputs = shader.outputs.clone();
                Box::pin(async move { Ok(outputs.agree(units, &reference.joined(), &result.joined(), &breathe).await) })
            }
            Self::Matmul(_) => self.check(units, result),
        }
    }

    pub fn merge(&mut self, lot: Lot, units: Range<u64>, result: &ArrayData) -> Result<(), MergeError> {
        match self {
            Self::Shader(shader) => shader.merger.merge(lot, units, &result.joined()),
            Self::Matmul(matmul) => {
                matmul.product.merge(&matmul.task.tile(units), result).map_err(MergeError::Malformed)
            }
        }
    }

    pub fn drop_lot(&mut self, lot: Lot) {
        if let Self::Shader(shader) = self {
            shader.merger.drop_lot(lot);
        }
    }

    pub async fn read(&self, name: &str) -> Result<Output, SwarmError> {
        let copy = async |merged: &[u8]| steps::joined(&[merged], &format!("a copy of `{name}`"), &breathe).await;
        match self {
            Self::Shader(ShaderResults { forms, merger, .. }) => {
                match forms.iter().position(|(known, _)| known == name) {
                    Some(index) => Ok(Output::new(&forms[index].1, copy(&merger.read(index)).await?)),
                    None => Err(no_such_output(name, forms.iter().map(|(known, _)| known))),
                }
            }
            Self::Matmul(matmul) if name == PRODUCT => Ok(floats(copy(matmul.product.contents()).await?)),
            Self::Matmul(_) => Err(no_such_output(name, [PRODUCT.to_owned()].iter())),
        }
    }

    pub fn finish(self) -> Outputs {
        match self {
            Self::Shader(shader) => present(&shader.forms, shader.merger.finish()),
            Self::Matmul(matmul) => [(PRODUCT.to_owned(), floats(matmul.product.finish()))].into(),
        }
    }

    /// `header`, and then what is merged.
    pub async fn save(&self, header: Vec<u8>) -> Result<Vec<u8>, SwarmError> {
        let mut parts = vec![Cow::Owned(header)];
        match self {
            Self::Shader(shader) => parts.extend(shader.merger.saved()),
            Self::Matmul(matmul) => parts.push(matmul.product.contents().into()),
        }
        steps::joined(&parts, "the job's checkpoint", &breathe).await
    }

    pub async fn restore(&mut self, saved: &[u8]) -> Result<(), SwarmError> {
        match self {
            Self::Shader(shader) => shader.merger.restore(saved, &breathe).await,
            Self::Matmul(matmul) => matmul.product.restore(saved, &breathe).await,
        }
    }
}

pub fn outcome(merged: Result<(), MergeError>) -> MergeOutcome {
    match merged {
        Ok(()) => MergeOutcome::Merged,
        Err(MergeError::Malformed(_)) => MergeOutcome::Malformed,
        Err(MergeError::Conflict { lots, error }) => MergeOutcome::Conflict { lots, error },
        Err(MergeError::Job(error)) => MergeOutcome::Failed(error),
    }
}

fn present(forms: &[(String, Form)], outputs: Vec<Vec<u8>>) -> Outputs {
    forms.iter().zip(outputs).map(|((name, form), bytes)| (name.clone(), Output::new(form, bytes))).collect()
}

fn floats(bytes: Vec<u8>) -> Output {
    Output::Array { element: Element::F32, bytes: bytes.into() }
}
