//! A Vulkan driver that passes every call to the one in `RESETTABLE_DRIVER`, and can be reset as a real GPU can.
//!
//! The first submit to find the file `RESETTABLE_TRIGGER` removes it, and is its device's last. From then on that
//! device's submits and waits answer that it is lost. A device that is opened later works.

#![allow(unsafe_code, reason = "a driver is a C library")]

use std::{
    collections::BTreeMap,
    env,
    ffi::{CStr, c_char},
    fs,
    sync::{LazyLock, Mutex},
};

use libloading::Library;

/// Every argument of the calls below is a handle, a pointer or an integer, and so fits one of these on a 64-bit machine.
type Word = usize;
type Lookup = unsafe extern "C" fn(Word, *const c_char) -> Word;
type Call = unsafe extern "C" fn(Word, Word, Word, Word, Word) -> i32;

const DEVICE_LOST: i32 = -4;

static DRIVER: LazyLock<Library> =
    LazyLock::new(|| unsafe { Library::new(env::var("RESETTABLE_DRIVER").unwrap()) }.unwrap());
/// The addresses of the real calls.
static REAL: Mutex<BTreeMap<String, Word>> = Mutex::new(BTreeMap::new());
/// For each device and queue, its device and whether that is lost.
static HANDLES: Mutex<BTreeMap<Word, (Word, bool)>> = Mutex::new(BTreeMap::new());

#[unsafe(export_name = "vk_icdNegotiateLoaderICDInterfaceVersion")]
unsafe extern "C" fn negotiate(version: *mut u32) -> i32 {
    type Negotiate = unsafe extern "C" fn(*mut u32) -> i32;
    unsafe { DRIVER.get::<Negotiate>(b"vk_icdNegotiateLoaderICDInterfaceVersion").unwrap()(version) }
}

#[unsafe(export_name = "vk_icdGetInstanceProcAddr")]
unsafe extern "C" fn instance_call(instance: Word, name: *const c_char) -> Word {
    unsafe { stand_in(name, DRIVER.get::<Lookup>(b"vk_icdGetInstanceProcAddr").unwrap()(instance, name)) }
}

unsafe extern "C" fn device_call(device: Word, name: *const c_char) -> Word {
    let lookup = REAL.lock().unwrap()["vkGetDeviceProcAddr"];
    unsafe { stand_in(name, std::mem::transmute::<Word, Lookup>(lookup)(device, name)) }
}

macro_rules! unless_lost {
    ($name:literal) => {{
        unsafe extern "C" fn call(handle: Word, a: Word, b: Word, c: Word, d: Word) -> i32 {
            if is_lost(handle) { DEVICE_LOST } else { unsafe { real($name)(handle, a, b, c, d) } }
        }
        call as *const ()
    }};
}

unsafe fn stand_in(name: *const c_char, address: Word) -> Word {
    let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap();
    let stand_in = match name {
        _ if address == 0 => return 0,
        "vkGetDeviceProcAddr" => device_call as *const (),
        "vkGetDeviceQueue" => get_queue as *const (),
        "vkQueueSubmit" => submit as *const (),
        "vkQueueWaitIdle" => unless_lost!("vkQueueWaitIdle"),
        "vkDeviceWaitIdle" => unless_lost!("vkDeviceWaitIdle"),
        "vkWaitSemaphores" => unless_lost!("vkWaitSemaphores"),
        "vkGetSemaphoreCounterValue" => unless_lost!("vkGetSemaphoreCounterValue"),
        "vkWaitForFences" => unless_lost!("vkWaitForFences"),
        "vkGetFenceStatus" => unless_lost!("vkGetFenceStatus"),
        _ => return address,
    };
    REAL.lock().unwrap().insert(name.to_owned(), address);
    stand_in as Word
}

unsafe extern "C" fn get_queue(device: Word, family: Word, index: Word, queue: *mut Word) {
    unsafe { real("vkGetDeviceQueue")(device, family, index, queue as Word, 0) };
    HANDLES.lock().unwrap().extend([device, unsafe { *queue }].map(|handle| (handle, (device, false))));
}

unsafe extern "C" fn submit(queue: Word, count: Word, submits: Word, fence: Word) -> i32 {
    if is_lost(queue) {
        return DEVICE_LOST;
    }
    let outcome = unsafe { real("vkQueueSubmit")(queue, count, submits, fence, 0) };
    if fs::remove_file(env::var("RESETTABLE_TRIGGER").unwrap()).is_ok() {
        // The owner of a lost device frees its memory without waiting, so nothing may still be running.
        unsafe { real("vkQueueWaitIdle")(queue, 0, 0, 0, 0) };
        let mut handles = HANDLES.lock().unwrap();
        let (reset, _) = handles[&queue];
        handles.values_mut().for_each(|(device, is_lost)| *is_lost |= *device == reset);
    }
    outcome
}

fn is_lost(handle: Word) -> bool {
    HANDLES.lock().unwrap().get(&handle).is_some_and(|&(_, is_lost)| is_lost)
}

fn real(name: &str) -> Call {
    unsafe { std::mem::transmute::<Word, Call>(REAL.lock().unwrap()[name]) }
}
