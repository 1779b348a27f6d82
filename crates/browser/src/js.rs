//! Errors, bytes and plain data across the boundary.

use std::{cell::RefCell, sync::Arc};

use bytes::Bytes;
use js_sys::{Array, ArrayBuffer, Function, Object, Reflect, SharedArrayBuffer, Uint8Array};
use send_wrapper::SendWrapper;
use serde::Serialize;
use tabswarm::{ErrorCode, Listener, SwarmError};
use wasm_bindgen::prelude::*;

pub type JsResult<T = JsValue> = Result<T, JsValue>;

/// Copying this much out of wasm memory holds the page for a few milliseconds.
const COPY_STEP_BYTES: usize = 4 << 20;

thread_local! {
    /// The package's classes, by name.
    static CLASSES: RefCell<JsValue> = const { RefCell::new(JsValue::UNDEFINED) };
}

pub fn set_classes(classes: JsValue) {
    CLASSES.set(classes);
}

pub fn is_instance(value: &JsValue, class: &str) -> bool {
    CLASSES
        .with_borrow(|classes| get(&get(classes, class), "prototype"))
        .unchecked_ref::<Object>()
        .is_prototype_of(value)
}

pub fn construct(class: &str, arguments: &Array) -> JsValue {
    let class: Function = CLASSES.with_borrow(|classes| get(classes, class)).unchecked_into();
    Reflect::construct(&class, arguments).unwrap_or_else(|error| error)
}

pub trait OrThrow<T> {
    fn or_throw(self) -> JsResult<T>;
}

impl<T> OrThrow<T> for Result<T, SwarmError> {
    fn or_throw(self) -> JsResult<T> {
        self.map_err(|error| to_error(&error))
    }
}

pub fn to_error(error: &SwarmError) -> JsValue {
    let position = error.position.map(|(line, column)| serde_json::json!({ "line": line, "column": column }));
    let arguments = Array::of3(
        &to_js(&error.code),
        &error.message.as_str().into(),
        &position.map(|at| to_js(&at)).unwrap_or_default(),
    );
    construct("SwarmError", &arguments)
}

pub fn invalid(message: impl Into<String>) -> SwarmError {
    SwarmError::new(ErrorCode::InvalidArgument, message)
}

/// As JSON would give it: objects for maps, and `null` for `None`.
pub fn to_js(value: &impl Serialize) -> JsValue {
    let serializer = serde_wasm_bindgen::Serializer::json_compatible();
    value.serialize(&serializer).unwrap_or_else(JsValue::from)
}

/// `undefined` where there is no such property.
pub fn get(object: &JsValue, name: &str) -> JsValue {
    Reflect::get(object, &name.into()).unwrap_or_default()
}

pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, JsValue)>) -> JsValue {
    let entries: Array = fields.into_iter().map(|(name, value)| Array::of2(&name.into(), &value)).collect();
    Object::from_entries(&entries).map_or_else(|error| error, JsValue::from)
}

/// A copy of the bytes of a buffer or a view, or `None` for any other value.
pub fn bytes(value: &JsValue) -> Result<Option<Bytes>, SwarmError> {
    let is_view = ArrayBuffer::is_view(value);
    if !is_view && !value.is_instance_of::<ArrayBuffer>() && !value.is_instance_of::<SharedArrayBuffer>() {
        return Ok(None);
    }
    let number = |name| get(value, name).as_f64().unwrap_or_default();
    let len_bytes = number("byteLength");
    // No view can be made of a buffer that has been transferred away.
    if len_bytes == 0.0 {
        return Ok(Some(Bytes::new()));
    }
    Vec::<u8>::new().try_reserve_exact(len_bytes as usize).map_err(|_| {
        let message = format!("this tab has no room for a copy of {len_bytes} bytes; use `split` with a function");
        SwarmError::new(ErrorCode::LimitExceeded, message)
    })?;
    let buffer = if is_view { get(value, "buffer") } else { value.clone() };
    let view = Uint8Array::new_with_byte_offset_and_length(&buffer, number("byteOffset") as u32, len_bytes as u32);
    Ok(Some(view.to_vec().into()))
}

pub fn required_bytes(what: &str, value: &JsValue) -> Result<Bytes, SwarmError> {
    bytes(value)?.ok_or_else(|| invalid(format!("{what} must be a typed array or an ArrayBuffer")))
}

pub async fn copy_out(bytes: &[u8]) -> Uint8Array {
    let array = Uint8Array::new_with_length(bytes.len() as u32);
    for (index, step) in bytes.chunks(COPY_STEP_BYTES).enumerate() {
        tabswarm_platform::breathe().await;
        let start = index * COPY_STEP_BYTES;
        array.subarray(start as u32, (start + step.len()) as u32).copy_from(step);
    }
    array
}

/// A copy of `bytes` as an array of `class`, or as bytes if they are not a whole number of its elements.
pub async fn typed_array(class: &Function, bytes: &[u8]) -> JsValue {
    let copy = copy_out(bytes).await;
    Reflect::construct(class, &Array::of1(&copy.buffer())).unwrap_or_else(|_| copy.into())
}

/// Calls `function` with what `convert` makes of each event.
pub fn listener<T>(function: Function, convert: impl Fn(T) -> Option<JsValue> + Send + Sync + 'static) -> Listener<T> {
    let function = SendWrapper::new(function);
    Arc::new(move |event| {
        if let Some(Err(error)) = convert(event).map(|event| function.call1(&JsValue::NULL, &event)) {
            gloo::console::error!(error);
        }
    })
}

/// Sends panics and warnings to the console.
pub fn report_to_console() {
    struct Console;

    impl log::Log for Console {
        fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
            metadata.target().starts_with("tabswarm")
        }

        fn log(&self, record: &log::Record<'_>) {
            if self.enabled(record.metadata()) {
                gloo::console::warn!("tabswarm:", record.args().to_string());
            }
        }

        fn flush(&self) {}
    }

    std::panic::set_hook(Box::new(|panic| {
        gloo::console::error!("tabswarm has a bug; please report it:", panic.to_string())
    }));
    if log::set_logger(&Console).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}
