//! What a shader declares, for forms and editors.

use naga::common::wgsl::TypeContext;
use serde::Serialize;
use tabswarm_protocol::{ReduceOp, SwarmError};

use crate::{
    Shader, Type,
    analysis::{self, Class, Global},
    kernel::{compute_entries, isolate, override_values, resolve},
    parse::parse,
};

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reflection {
    pub entry_points: Vec<EntryPoint>,
    pub overrides: Vec<Override>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EntryPoint {
    pub name: String,
    /// Absent while one of the entry point's overrides has no usable value.
    pub workgroup_size: Option<[u32; 3]>,
    /// Whether it uses no floats, so that every device gives the same bits.
    pub is_exact: bool,
    /// The variables that this entry point uses.
    pub bindings: Vec<Variable>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Override {
    pub name: String,
    pub id: Option<u16>,
    pub r#type: String,
    pub has_default: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub group: u32,
    pub binding: u32,
    pub kind: VariableKind,
    pub wgsl_type: String,
    /// For a buffer.
    pub layout: Option<Type>,
    pub is_written: bool,
    /// The merges that fit its atomics.
    pub merges: Vec<ReduceOp>,
    /// Whether the kernel uses what `atomicAdd` returns from it, as with an append output's counter.
    pub is_counter: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum VariableKind {
    Uniform,
    Storage,
    Texture,
    StorageTexture,
    Sampler,
}

/// Describes every compute entry point of `shader`, whichever it names.
pub fn reflect(shader: &Shader) -> Result<Reflection, SwarmError> {
    let source = shader.source();
    let whole = parse(&source)?;
    let values = override_values(&whole, &shader.constants)?;
    let entry_points = compute_entries(&whole).map(|name| {
        let (module, info) = isolate(&source, &whole, name)?;
        let resolved = resolve(&module, &info, &values).ok();
        let globals = analysis::globals(&source, &module, &info)?;
        Ok(EntryPoint {
            name: name.to_owned(),
            workgroup_size: resolved.map(|(module, _)| module.entry_points[0].workgroup_size),
            is_exact: analysis::is_exact(&module, &info),
            bindings: globals.iter().map(|global| variable(&module, global)).collect(),
        })
    });
    let overrides = whole.overrides.iter().filter_map(|(_, declared)| {
        let r#type = whole.to_ctx().type_to_string(declared.ty);
        Some(Override { name: declared.name.clone()?, id: declared.id, r#type, has_default: declared.init.is_some() })
    });
    Ok(Reflection { entry_points: entry_points.collect::<Result<_, SwarmError>>()?, overrides: overrides.collect() })
}

fn variable(module: &naga::Module, global: &Global) -> Variable {
    let declared = &module.global_variables[global.handle];
    let (group, binding) = declared.binding.map_or((0, 0), |at| (at.group, at.binding));
    let kind = match global.class {
        Class::Uniform(_) => VariableKind::Uniform,
        Class::Storage(_) => VariableKind::Storage,
        Class::Texture(_) => VariableKind::Texture,
        Class::StorageTexture(_) => VariableKind::StorageTexture,
        Class::Sampler => VariableKind::Sampler,
    };
    Variable {
        name: global.name.clone(),
        group,
        binding,
        kind,
        wgsl_type: module.to_ctx().type_to_string(declared.ty),
        layout: global.ty().cloned(),
        is_written: global.is_written,
        merges: global.merges(),
        is_counter: global.is_counter(),
    }
}
