//! The arguments of `swarm.run` and `swarm.matmul`.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::FutureExt;
use js_sys::{Array, Function};
use send_wrapper::SendWrapper;
use serde::Deserialize;
use tabswarm::{
    AddressMode, Element, ErrorCode, JobOptions, MakePart, Matrix, Operand, PieceOutputs, Run, SamplerSpec, SwarmError,
    kernel::{Append, Bind, Data, Extent, Output, Shader, Start, Texture},
};
use wasm_bindgen::prelude::*;

use crate::{
    array, buffers,
    fields::{Fields, OneOrMore, entries, parse},
    job::JobContext,
    js::{self, get, invalid, to_js},
};

/// When a job's arrays are copied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Copying {
    AtCall,
    Later,
}

pub fn shader(fields: &mut Fields) -> Result<Shader, SwarmError> {
    let mut shader = Shader::new(fields.required::<String>("wgsl")?);
    shader.entry = fields.optional("entry")?;
    fields.read_into("library", &mut shader.uses_library)?;
    for (name, value) in Fields::new("`constants`", &fields.raw("constants").unwrap_or_default())?.entries() {
        let number = value.as_f64().or(value.as_bool().map(f64::from));
        let number = number.ok_or_else(|| invalid(format!("the constant `{name}` must be a number or a boolean")))?;
        shader.constants.push((name, number));
    }
    Ok(shader)
}

pub fn run(options: &JsValue, context: &JobContext) -> Result<Run, SwarmError> {
    let mut fields = Fields::new("the job", options)?;
    let mut run = Run::new("", [1; 3]);
    run.shader = shader(&mut fields)?;
    run.extent = match (sides(&mut fields, "items")?, sides(&mut fields, "workgroups")?) {
        (Some(items), None) => Extent::Items(items),
        (None, Some(workgroups)) => Extent::Workgroups(workgroups),
        _ => return Err(invalid("the job needs the size of its grid; give either `items` or `workgroups`")),
    };
    run.max_piece_workgroups = fields.optional("maxPieceWorkgroups")?;
    if let Some(verify) = fields.raw("verify") {
        read_verify(&mut run, &verify, context)?;
    }
    let bindings = Fields::new("`bindings`", &fields.raw("bindings").unwrap_or_default())?;
    let copying;
    (run.options, copying) = job_options(fields)?;
    run.kept = kept(options);
    for (name, value) in bindings.entries() {
        let bind = binding(&mut run, &name, &value, copying, context).map_err(|error| match error.code {
            ErrorCode::InvalidArgument => SwarmError::new(ErrorCode::InvalidBinding, error.message),
            _ => error,
        })?;
        run.bindings.insert(name, bind);
    }
    Ok(run)
}

/// The outputs that a job keeps. It cannot fail, since even a faulty job's must be there for later jobs to bind.
pub fn kept(options: &JsValue) -> BTreeSet<String> {
    let is_kept =
        |value: &JsValue| js::is_instance(value, "Descriptor") && get(&get(value, "options"), "keep").is_truthy();
    entries(&get(options, "bindings")).filter(|(_, value)| is_kept(value)).map(|(name, _)| name).collect()
}

pub fn matrix(name: &str, matrix: &JsValue, copying: Copying) -> Result<Operand, SwarmError> {
    let mut fields = Fields::new(format!("matrix {name}"), matrix)?;
    let (data, shape) = (fields.raw("data"), fields.required("shape")?);
    if let Some(stored) = data.as_ref().and_then(array::unwrap) {
        return Ok(Operand::Stored(stored, shape));
    }
    let array = data.and_then(|data| array::element_of(&data).map(|element| (data, element)));
    let (data, element) =
        array.filter(|(_, element)| matches!(element, Element::F32 | Element::F16)).ok_or_else(|| {
            invalid(format!("{} must be a Float32Array or Float16Array; use Float32Array.from", fields.name("data")))
        })?;
    let (view, is_f16) = (buffers::required_view(name, &data)?, element == Element::F16);
    Ok(match copying {
        Copying::AtCall => Matrix { shape, bytes: buffers::copy_now(&view)?, is_f16 }.into(),
        Copying::Later => Operand::Late { bytes: buffers::copy_later(view), shape, is_f16 },
    })
}

/// Reads the options that all jobs have, which must be the last of `fields`.
pub fn job_options(mut fields: Fields) -> Result<(JobOptions, Copying), SwarmError> {
    let mut options = JobOptions::default();
    fields.read_into("name", &mut options.name)?;
    fields.read_into("priority", &mut options.priority)?;
    fields.read_into("after", &mut options.after)?;
    fields.read_into("strategy", &mut options.strategy)?;
    options.peers = fields.optional("peers")?;
    options.checkpoint = fields.optional("checkpoint")?;
    let timeout = fields.optional("timeoutMs")?.map(|ms: f64| Duration::try_from_secs_f64(ms / 1e3)).transpose();
    options.timeout = timeout.map_err(|_| invalid("`timeoutMs` must be a positive number of milliseconds"))?;
    let copying = if fields.optional("copyLater")? == Some(true) { Copying::Later } else { Copying::AtCall };
    fields.raw("signal");
    fields.finish().map(|()| (options, copying))
}

fn sides(fields: &mut Fields, name: &'static str) -> Result<Option<[u32; 3]>, SwarmError> {
    let wrong = || {
        invalid(format!(
            "`{name}` must be a whole number from 1 to {}, or a list of two or three; use more sides for a larger grid",
            u32::MAX
        ))
    };
    let Some(sides) = fields.optional(name).map_err(|_| wrong())?.map(OneOrMore::<u32>::into_vec) else {
        return Ok(None);
    };
    if !(1..=3).contains(&sides.len()) || sides.contains(&0) {
        return Err(wrong());
    }
    Ok(Some([0, 1, 2].map(|axis| sides.get(axis).copied().unwrap_or(1))))
}

fn read_verify(run: &mut Run, verify: &JsValue, context: &JobContext) -> Result<(), SwarmError> {
    if verify.is_string() {
        return parse("`verify`", verify).map(|mode| run.verify = mode);
    }
    let mut fields = Fields::new("`verify`", verify)?;
    fields.read_into("mode", &mut run.verify)?;
    fields.read_into("rate", &mut run.audit_rate)?;
    run.tolerance = fields.optional("tolerance")?;
    if let Some(check) = fields.function("check")? {
        let captured = SendWrapper::new((check, context.clone()));
        run.check = Some(Arc::new(move |piece| {
            let (check, context) = (*captured).clone();
            SendWrapper::new(async move { ask_check(&check, piece, &context).await }).boxed()
        }));
    }
    fields.finish()
}

async fn ask_check(check: &Function, piece: PieceOutputs, context: &JobContext) -> Result<bool, SwarmError> {
    let piece = js::object([
        ("workgroups", to_js(&[piece.workgroups.start, piece.workgroups.end])),
        ("items", to_js(&[piece.items.start, piece.items.end])),
        ("outputs", context.present_all(&piece.outputs).await),
    ]);
    let answer = context.call(check, &Array::of1(&piece)).await?;
    answer.as_bool().ok_or_else(|| invalid("`check` must return true or false"))
}

fn binding(
    run: &mut Run,
    name: &str,
    value: &JsValue,
    copying: Copying,
    context: &JobContext,
) -> Result<Bind, SwarmError> {
    if let Some(bytes) = contents_of(run, name, value, copying)? {
        return Ok(Bind::Whole(Data::Bytes(bytes)));
    }
    if !js::is_instance(value, "Descriptor") {
        return parse(&format!("the value of `{name}`"), value).map(Bind::Value);
    }
    let (kind, contents) = (get(value, "kind").as_string().unwrap_or_default(), get(value, "contents"));
    let mut fields = Fields::new(format!("the {kind} `{name}`"), &get(value, "options"))?;
    let bind = match kind.as_str() {
        "split" => split(run, name, contents, &mut fields, copying, context)?,
        "sampler" => sampler(&mut fields)?,
        "output" => output(name, contents_of(run, name, &contents, copying)?, &contents, &mut fields, context)?,
        "append" => Bind::Append(Append {
            capacity: parse(&format!("the capacity of `{name}`"), &contents)?,
            counter: fields.required("counter")?,
            order_by: fields.optional("orderBy")?.map(OneOrMore::into_vec).unwrap_or_default(),
            limit: fields.optional("limit")?,
        }),
        _ => Bind::Texture(Texture {
            size: [fields.required("width")?, fields.required("height")?],
            format: fields.optional("format")?,
            texels: (!contents.is_undefined()).then(|| required_contents(run, name, &contents, copying)).transpose()?,
        }),
    };
    if !matches!(bind, Bind::Split { .. } | Bind::Sampler(_)) {
        fields.optional::<bool>("keep")?;
        run.tolerances.extend(fields.optional("tolerance")?.map(|tolerance| (name.to_owned(), tolerance)));
    }
    fields.finish().map(|()| bind)
}

/// The bytes of a buffer. A stored or late array is noted in `run`, and stands as no bytes until the driver fills them in.
fn contents_of(run: &mut Run, name: &str, value: &JsValue, copying: Copying) -> Result<Option<Bytes>, SwarmError> {
    match (array::unwrap(value), buffers::view(value)) {
        (Some(stored), _) => drop(run.stored.insert(name.to_owned(), stored)),
        (_, Some(view)) if copying == Copying::Later => {
            drop(run.late.insert(name.to_owned(), buffers::copy_later(view)))
        }
        (_, view) => return view.as_ref().map(buffers::copy_now).transpose(),
    }
    Ok(Some(Bytes::new()))
}

fn required_contents(run: &mut Run, name: &str, value: &JsValue, copying: Copying) -> Result<Bytes, SwarmError> {
    contents_of(run, name, value, copying)?
        .ok_or_else(|| invalid(format!("`{name}` needs a typed array, an ArrayBuffer or a stored array")))
}

fn output(
    name: &str,
    initial: Option<Bytes>,
    contents: &JsValue,
    fields: &mut Fields,
    context: &JobContext,
) -> Result<Bind, SwarmError> {
    #[derive(Deserialize)]
    enum As {
        #[serde(rename = "f32")]
        F32,
    }

    let start = match initial {
        Some(bytes) => {
            context.present_like(name, contents);
            Start::Data(Data::Bytes(bytes))
        }
        None if contents.is_undefined() => Start::Fixed,
        None => Start::Len(parse(&format!("the length of `{name}`"), contents)?),
    };
    let is_f32 = fields.optional::<As>("as")?.is_some();
    Ok(Bind::Output(Output { start, per_item: fields.optional("perItem")?, merge: fields.optional("merge")?, is_f32 }))
}

fn split(
    run: &mut Run,
    name: &str,
    source: JsValue,
    fields: &mut Fields,
    copying: Copying,
    context: &JobContext,
) -> Result<Bind, SwarmError> {
    let per_item = fields.optional("perItem")?.unwrap_or(1);
    let make: Function = match source.dyn_into() {
        Ok(make) => make,
        Err(source) => {
            return Ok(Bind::Split { data: Data::Bytes(required_contents(run, name, &source, copying)?), per_item });
        }
    };
    let len = match (fields.optional("length")?, run.extent) {
        (Some(len), _) => len,
        (None, Extent::Items(sides)) => sides.into_iter().map(u64::from).fold(per_item.into(), u64::saturating_mul),
        (None, Extent::Workgroups(_)) => fields.required("length")?,
    };
    run.part_makers.insert(name.to_owned(), part_maker(name, make, context));
    Ok(Bind::Split { data: Data::OnDemand { len }, per_item })
}

fn part_maker(name: &str, make: Function, context: &JobContext) -> MakePart {
    let captured = SendWrapper::new((format!("what the function for `{name}` returns"), make, context.clone()));
    Arc::new(move |elements| {
        let (what, make, context) = (*captured).clone();
        let making = async move {
            let arguments = Array::of2(&(elements.start as f64).into(), &(elements.end as f64).into());
            buffers::copy_now(&buffers::required_view(&what, &context.call(&make, &arguments).await?)?)
        };
        SendWrapper::new(making).boxed()
    })
}

fn sampler(fields: &mut Fields) -> Result<Bind, SwarmError> {
    let modes = fields.optional("addressMode")?.map(OneOrMore::<AddressMode>::into_vec).unwrap_or_default();
    let address_mode = [modes.first(), modes.last()].map(|mode| mode.copied().unwrap_or_default());
    Ok(Bind::Sampler(SamplerSpec { filter: fields.optional("filter")?.unwrap_or_default(), address_mode }))
}
