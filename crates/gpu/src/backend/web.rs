//! The browser's WebGPU.
//!
//! wgpu can neither leave a limit out of a request nor create a pipeline asynchronously. Both are done by standing in
//! for one browser method for the length of one synchronous call, which no other script can observe.

use std::{cell::RefCell, rc::Rc, time::Duration};

use js_sys::{Array, Function, Object, Promise, Proxy, Reflect};
use tabswarm_platform::{IfHeld, TabLock, timeout};
use tabswarm_protocol::SwarmError;
use wasm_bindgen::{JsCast, JsValue, closure::Closure};
use wasm_bindgen_futures::JsFuture;

use super::found::Found;
use crate::{
    fault::no_webgpu,
    pipeline::{Pipeline, PipelineSource},
    scope::scoped,
};

/// A browser's adapter gives only one device, so a fresh one is asked for each time.
#[derive(Debug, Clone)]
pub(crate) struct Handle;

impl Handle {
    pub async fn adapter(&self) -> Result<wgpu::Adapter, wgpu::RequestAdapterError> {
        let power_preference = wgpu::PowerPreference::HighPerformance;
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        instance.request_adapter(&wgpu::RequestAdapterOptions { power_preference, ..Default::default() }).await
    }
}

/// The one adapter that the browser offers, if any.
pub(crate) async fn adapters() -> Vec<Found<Handle>> {
    best_adapter().await.into_iter().collect()
}

pub(crate) async fn best_adapter() -> Result<Found<Handle>, SwarmError> {
    let gpu = get(&get(&js_sys::global(), "navigator"), "gpu");
    if !gpu.is_object() {
        return Err(no_webgpu(if get(&js_sys::global(), "isSecureContext") == false {
            "browsers offer WebGPU only at secure addresses, and this page came over plain http; open it over https \
             (start the server with --lan) or at localhost"
        } else {
            "this browser has no WebGPU, or has it turned off; use a recent Chrome, Edge or Safari, or Firefox on \
             Windows or macOS"
        }));
    }
    let options = Object::new();
    Reflect::set(&options, &"powerPreference".into(), &"high-performance".into()).ok();
    let adapter = settled(call(&gpu, "requestAdapter", &options)).await.ok().filter(JsValue::is_object).ok_or_else(|| {
        no_webgpu(
            "this browser has WebGPU but offers no adapter: graphics acceleration is off, the driver is blocked, or \
             the GPU was reset too often; turn acceleration on, update the driver and restart the browser \
             (chrome://gpu or about:support gives its reason)",
        )
    })?;

    let info = get(&adapter, "info");
    let [vendor, architecture, description] =
        ["vendor", "architecture", "description"].map(|field| get(&info, field).as_string().unwrap_or_default());
    let family = if vendor == architecture { vendor.clone() } else { format!("{vendor} {architecture}") };
    let name = [description.trim(), family.trim()].into_iter().find(|name| !name.is_empty()).unwrap_or("unnamed GPU");
    Ok(Found {
        name: name.to_owned(),
        vendor: vendor.to_lowercase(),
        backend: "webgpu",
        is_software: architecture == "swiftshader"
            || [&info, &adapter].into_iter().any(|holder| get(holder, "isFallbackAdapter") == true),
        handle: Handle,
    })
}

/// Older browsers reject a request that names a limit they do not know, and wgpu always names them all.
pub(crate) async fn request_device(
    adapter: &wgpu::Adapter,
    descriptor: &wgpu::DeviceDescriptor<'_>,
) -> Result<(wgpu::Device, wgpu::Queue), wgpu::RequestDeviceError> {
    let drop_unknown_limits = |method: Function, adapter: JsValue, arguments: Array| {
        let (wanted, known) = (get(&arguments.get(0), "requiredLimits").unchecked_into(), get(&adapter, "limits"));
        for name in Object::keys::<JsValue>(&wanted) {
            if Reflect::get(&known, &name).is_ok_and(|limit| limit.is_undefined()) {
                Reflect::delete_property(&wanted, &name).ok();
            }
        }
        method.apply(&adapter, &arguments).unwrap_or_else(|error| Promise::reject(&error).into())
    };
    let prototype = get(&get(&js_sys::global(), "GPUAdapter"), "prototype");
    standing_in(&prototype, "requestDevice", drop_unknown_limits, || adapter.request_device(descriptor)).await
}

/// A pipeline made synchronously holds up the browser's GPU process, and every tab's work, while it compiles.
pub(crate) async fn compile(device: wgpu::Device, source: PipelineSource) -> Result<Pipeline, String> {
    let raw_device: JsValue = device.as_webgpu().cloned().into();
    let (prepared, pending_error) = scoped(&device, || source.prepare(&device));
    if let Some(error) = pending_error.await {
        return Err(error);
    }

    // wgpu is asked twice: once to learn its descriptor, and once to wrap the finished pipeline.
    let descriptor = Rc::new(RefCell::new(JsValue::UNDEFINED));
    let seen = descriptor.clone();
    let note_descriptor = move |_, _, arguments: Array| seen.replace(arguments.get(0));
    standing_in(&raw_device, "createComputePipeline", note_descriptor, || source.link(&device, &prepared));
    let pipeline = settled(call(&raw_device, "createComputePipelineAsync", &descriptor.take()))
        .await
        .map_err(|error| get(&error, "message").as_string().unwrap_or_else(|| format!("{error:?}")))?;
    let hand_over = move |_, _, _| pipeline.clone();
    Ok(standing_in(&raw_device, "createComputePipeline", hand_over, || source.link(&device, &prepared)))
}

/// Destroying a device unmaps its buffers, and wgpu would then throw through the wasm, which never recovers.
pub(crate) fn is_unmapped(buffer: &wgpu::Buffer) -> bool {
    let state = buffer.as_webgpu().and_then(|buffer| Reflect::get(buffer, &"mapState".into()).ok());
    state.is_some_and(|state| state == "unmapped")
}

/// Straight from the browser's mapping: dereferencing the view would copy it twice.
pub(crate) fn append_mapped(bytes: &mut Vec<u8>, view: &wgpu::BufferView) {
    tabswarm_platform::append_array(bytes, view.as_uint8array());
}

/// The right to submit, which the tabs of one browser pass among themselves.
pub(crate) struct SubmitLock {
    _lock: Option<TabLock>,
}

impl SubmitLock {
    const LOCK: &str = "gpu";

    pub async fn is_awaited() -> bool {
        TabLock::is_awaited(Self::LOCK).await.unwrap_or_default()
    }

    pub async fn take() -> Self {
        /// Enough for a dozen tabs' submits. A holder that takes longer is probably frozen.
        const PATIENCE: Duration = Duration::from_millis(500);
        let request = |if_held| TabLock::request(Self::LOCK, if_held);
        let granted = match timeout(PATIENCE, request(IfHeld::Wait)).await {
            Some(granted) => granted,
            None => request(IfHeld::Steal).await,
        };
        Self { _lock: granted.unwrap_or_default() }
    }
}

/// The browser polls by itself.
pub(crate) struct Poller;

impl Poller {
    pub fn start(_: &wgpu::Device) -> Self {
        Self
    }

    pub fn wait_for_last_submit(&self, _: &wgpu::Queue) {}
}

/// Runs `calls` with the method `name` of `holder` replaced by `stand_in`, which gets the method, `this` and arguments.
fn standing_in<T>(
    holder: &JsValue,
    name: &str,
    stand_in: impl Fn(Function, JsValue, Array) -> JsValue + 'static,
    calls: impl FnOnce() -> T,
) -> T {
    let method = get(holder, name);
    let stand_in = Closure::<dyn Fn(Function, JsValue, Array) -> JsValue>::new(stand_in);
    let handler = Object::new();
    Reflect::set(&handler, &"apply".into(), stand_in.as_ref()).ok();
    Reflect::set(holder, &name.into(), &Proxy::new(&method, &handler)).ok();
    let value = calls();
    Reflect::set(holder, &name.into(), &method).ok();
    value
}

/// `holder?.[name]`
fn get(holder: &JsValue, name: &str) -> JsValue {
    Reflect::get(holder, &name.into()).unwrap_or_default()
}

fn call(holder: &JsValue, method: &str, argument: &JsValue) -> Result<JsValue, JsValue> {
    get(holder, method).dyn_into::<Function>()?.call1(holder, argument)
}

async fn settled(promise: Result<JsValue, JsValue>) -> Result<JsValue, JsValue> {
    JsFuture::from(promise?.unchecked_into::<Promise>()).await
}
