//! Bytes across the boundary. Large copies go in steps, so that the page stays responsive.

use bytes::Bytes;
use futures::FutureExt;
use js_sys::{Array, ArrayBuffer, Function, Reflect, Symbol, Uint8Array};
use send_wrapper::SendWrapper;
use tabswarm::{ErrorCode, LateBytes, SwarmError, kernel::NumberType};
use tabswarm_platform::{append_array, yield_if_due};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::Blob;

use crate::js::{JsResult, get, invalid};

/// Copying this much holds the page for a few milliseconds.
pub const STEP_BYTES: usize = 4 << 20;

/// The bytes of a buffer or a view, or `None` for any other value.
pub fn view(value: &JsValue) -> Option<Uint8Array> {
    let is_view = ArrayBuffer::is_view(value);
    // Most pages have no SharedArrayBuffer to compare with, and finding that out throws, which is slow.
    let is_shared = || Reflect::get(value, &Symbol::to_string_tag()).is_ok_and(|tag| tag == "SharedArrayBuffer");
    if !(is_view || value.is_instance_of::<ArrayBuffer>() || (value.is_object() && is_shared())) {
        return None;
    }
    let number = |name| get(value, name).as_f64().unwrap_or_default();
    // No view can be made of a buffer that has been transferred away.
    if number("byteLength") == 0.0 {
        return Some(Uint8Array::new_with_length(0));
    }
    let buffer = if is_view { get(value, "buffer") } else { value.clone() };
    Some(Uint8Array::new_with_byte_offset_and_length(&buffer, number("byteOffset") as u32, number("byteLength") as u32))
}

/// What a typed array holds. Any other buffer or view holds bytes.
pub fn number_type(value: &JsValue) -> NumberType {
    match Reflect::get(value, &Symbol::to_string_tag()).ok().and_then(|tag| tag.as_string()).as_deref() {
        Some("Int8Array") => NumberType::I8,
        Some("Uint16Array") => NumberType::U16,
        Some("Int16Array") => NumberType::I16,
        Some("Uint32Array") => NumberType::U32,
        Some("Int32Array") => NumberType::I32,
        Some("BigUint64Array") => NumberType::U64,
        Some("BigInt64Array") => NumberType::I64,
        Some("Float16Array") => NumberType::F16,
        Some("Float32Array") => NumberType::F32,
        Some("Float64Array") => NumberType::F64,
        _ => NumberType::Raw,
    }
}

pub fn required_view(what: &str, value: &JsValue) -> Result<Uint8Array, SwarmError> {
    view(value).ok_or_else(|| invalid(format!("{what} must be a typed array or an ArrayBuffer")))
}

/// A copy, made in one go.
pub fn copy_now(view: &Uint8Array) -> Result<Bytes, SwarmError> {
    with_room(view.length() as usize).map(drop)?;
    Ok(view.to_vec().into())
}

/// The same for f32 values, and whether they are all finite. Each step is looked through while it is in the cache.
pub fn copy_floats_now(view: &Uint8Array) -> Result<(Bytes, bool), SwarmError> {
    const CACHED_BYTES: u32 = 128 << 10;
    let (mut bytes, mut is_finite) = (with_room(view.length() as usize)?, true);
    for start in (0..view.length()).step_by(CACHED_BYTES as usize) {
        append_array(&mut bytes, &view.subarray(start, start.saturating_add(CACHED_BYTES)));
        is_finite &= tabswarm_data::are_finite(&bytes[start as usize..]);
    }
    Ok((bytes.into(), is_finite))
}

/// A copy, made in steps once it is awaited.
pub fn copy_later(view: Uint8Array) -> LateBytes {
    let len_bytes = view.length();
    let copying = async move {
        let mut bytes = with_room(len_bytes as usize)?;
        for start in (0..len_bytes).step_by(STEP_BYTES) {
            yield_if_due().await;
            if view.length() != len_bytes {
                return Err(invalid("an input was transferred or resized while it was being copied; leave it alone"));
            }
            append_array(&mut bytes, &view.subarray(start, start.saturating_add(STEP_BYTES as u32)));
        }
        Ok(bytes.into())
    };
    SendWrapper::new(copying).boxed().shared()
}

pub async fn copy_out(bytes: &[u8]) -> Uint8Array {
    let array = Uint8Array::new_with_length(bytes.len() as u32);
    for (index, step) in bytes.chunks(STEP_BYTES).enumerate() {
        yield_if_due().await;
        let start = index * STEP_BYTES;
        array.subarray(start as u32, (start + step.len()) as u32).copy_from(step);
    }
    array
}

/// A copy of `bytes` as an array of `class`, or as bytes if they are not a whole number of its elements.
pub async fn typed_array(class: &Function, bytes: &[u8]) -> JsValue {
    of_class(class, copy_out(bytes).await)
}

/// The same, for a `copy` that is made already.
pub fn of_class(class: &Function, copy: Uint8Array) -> JsValue {
    Reflect::construct(class, &Array::of1(&copy.buffer())).unwrap_or_else(|_| copy.into())
}

/// The first `most_bytes` of `blob`. The outer error is the browser's.
pub async fn from_blob(blob: &Blob, most_bytes: usize) -> JsResult<Result<Bytes, SwarmError>> {
    let len_bytes = most_bytes.min(blob.size() as usize);
    let mut bytes = match with_room(len_bytes) {
        Ok(bytes) => bytes,
        Err(error) => return Ok(Err(error)),
    };
    for start in (0..len_bytes).step_by(STEP_BYTES) {
        let part = blob.slice_with_f64_and_f64(start as f64, len_bytes.min(start + STEP_BYTES) as f64)?;
        let buffer: JsValue = JsFuture::from(part.array_buffer()).await?;
        append_array(&mut bytes, &Uint8Array::new(&buffer));
    }
    Ok(Ok(bytes.into()))
}

fn with_room(len_bytes: usize) -> Result<Vec<u8>, SwarmError> {
    tabswarm_data::steps::with_room(len_bytes as u64, "").map_err(|_| {
        let message = format!("this tab has no room for a copy of {len_bytes} bytes; release stored arrays, or use `split` with a function");
        SwarmError::new(ErrorCode::LimitExceeded, message)
    })
}
