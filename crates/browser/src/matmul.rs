//! `swarm.matmul`.

use js_sys::Function;
use tabswarm::{Element, Job, MatmulOptions, Matrix, Operand, OptionSource, Swarm, SwarmError};
use wasm_bindgen::prelude::*;

use crate::{
    array, buffers,
    fields::Fields,
    job::{JobContext, JobHandle, job_listener},
    js::{get, invalid},
    request::{Copying, finish_job},
    swarm::SwarmHandle,
};

#[wasm_bindgen]
impl SwarmHandle {
    pub fn matmul(&self, a: JsValue, b: JsValue, options: JsValue, on_event: Function) -> JobHandle {
        let swarm = self.swarm();
        let kept =
            || Vec::from_iter((options.is_object() && get(&options, "keep").is_truthy()).then(|| "product".into()));
        let job = submit(&swarm, [a, b], &options, on_event).unwrap_or_else(|error| swarm.failed_job(error, kept()));
        JobHandle::new(job, JobContext::default())
    }
}

fn submit(swarm: &Swarm, [a, b]: [JsValue; 2], options: &JsValue, on_event: Function) -> Result<Job, SwarmError> {
    let mut fields = Fields::new("the product's options", options)?;
    let mut options = MatmulOptions::default();
    (options.job, options.settings) = (fields.read()?, fields.read()?);
    options.job.on_event = Some(job_listener(on_event));
    let copying = finish_job(fields)?;
    Ok(swarm.matmul(matrix("A", &a, copying)?, matrix("B", &b, copying)?, options))
}

/// It may have further fields, as an array from `readArrays` does. Both of these are required, so neither can be misspelt.
fn matrix(name: &str, matrix: &JsValue, copying: Copying) -> Result<Operand, SwarmError> {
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
        Copying::AtCall if is_f16 => Matrix { shape, bytes: buffers::copy_now(&view)?, is_f16 }.into(),
        Copying::AtCall => match buffers::copy_floats_now(&view)? {
            (bytes, true) => Operand::Finite(Matrix { shape, bytes, is_f16 }),
            (bytes, false) => Matrix { shape, bytes, is_f16 }.into(),
        },
        Copying::Later => Operand::Late { bytes: buffers::copy_later(view), shape, is_f16 },
    })
}
