//! A page's main thread.
//!
//! A hidden tab's own timers fire once a second at best, and a worker's keep their pace. So one small worker keeps the
//! earliest deadline, beside a page timer that serves alone where a content security policy forbids the worker.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    pin::Pin,
    task::{Context, Poll, Waker},
    time::Duration,
};

use futures::channel::oneshot;
use gloo::{events::EventListener, timers::callback::Timeout};
use wasm_bindgen::{JsValue, prelude::wasm_bindgen};
use web_sys::{Blob, BlobPropertyBag, MessageChannel, MessagePort, Url, Worker};

const ALARM_WORKER: &str =
    "let t; onmessage = (e) => { clearTimeout(t); t = setTimeout(() => postMessage(0), e.data); };";

/// Longer sleeps set the alarm again. It keeps delays far from where `setTimeout` overflows.
const LONGEST_ALARM: Duration = Duration::from_secs(3600);

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn performance_now() -> f64;
}

thread_local! {
    static TIMERS: RefCell<Timers> = RefCell::new(Timers::new());
    static TURNS: Turns = Turns::new();
}

/// Time since some fixed moment. It never goes back.
pub fn now() -> Duration {
    Duration::from_secs_f64(performance_now() / 1e3)
}

/// Time since 1970. Unlike [`now`], it goes on while the machine sleeps.
pub fn wall_clock() -> Duration {
    Duration::from_millis(js_sys::Date::now() as u64)
}

pub async fn sleep(duration: Duration) {
    let serial = TIMERS.with_borrow_mut(|timers| {
        timers.last_serial += 1;
        timers.last_serial
    });
    Sleep((now().saturating_add(duration), serial)).await;
}

/// Lets the page handle events and paint. Unlike a zero timer, this is never delayed.
pub async fn yield_now() {
    let (sender, receiver) = oneshot::channel();
    let is_posted = TURNS.with(|turns| {
        let mut waiting = turns.waiting.borrow_mut();
        waiting.push(sender);
        waiting.len() > 1 || turns.port.post_message(&JsValue::NULL).is_ok()
    });
    if is_posted {
        receiver.await.ok();
    }
}

/// Copies `array` to the end of `bytes` in one pass.
pub fn append_array(bytes: &mut Vec<u8>, array: &js_sys::Uint8Array) {
    let len = array.length() as usize;
    bytes.reserve(len);
    array.copy_to_uninit(&mut bytes.spare_capacity_mut()[..len]);
    #[allow(unsafe_code, reason = "the safe way clears the room first, which is a second pass")]
    // SAFETY: the copy has filled that many of the spare bytes.
    unsafe {
        bytes.set_len(bytes.len() + len);
    }
}

/// Runs `task` on this thread.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    wasm_bindgen_futures::spawn_local(task);
}

/// A deadline, and a serial number that tells equal ones apart.
type TimerKey = (Duration, u64);

struct Sleep(TimerKey);

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let (deadline, _) = self.0;
        if now() >= deadline {
            return Poll::Ready(());
        }
        TIMERS.with_borrow_mut(|timers| {
            timers.sleepers.insert(self.0, context.waker().clone());
            timers.set_alarm();
        });
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        TIMERS.with_borrow_mut(|timers| timers.sleepers.remove(&self.0));
    }
}

struct Timers {
    sleepers: BTreeMap<TimerKey, Waker>,
    last_serial: u64,
    alarm: Option<(Duration, Timeout)>,
    worker: Option<Worker>,
}

impl Timers {
    fn new() -> Self {
        Self { sleepers: BTreeMap::new(), last_serial: 0, alarm: None, worker: start_alarm().ok() }
    }

    fn set_alarm(&mut self) {
        let Some(&(deadline, _)) = self.sleepers.keys().next() else { return };
        if self.alarm.as_ref().is_some_and(|(set_for, _)| *set_for <= deadline) {
            return;
        }
        let delay_ms = deadline.saturating_sub(now()).min(LONGEST_ALARM).as_micros().div_ceil(1000) as u32;
        if let Some(worker) = &self.worker {
            worker.post_message(&delay_ms.into()).ok();
        }
        self.alarm = Some((deadline, Timeout::new(delay_ms, ring)));
    }
}

fn ring() {
    let due = TIMERS.with_borrow_mut(|timers| {
        let later = timers.sleepers.split_off(&(now(), u64::MAX));
        let due = std::mem::replace(&mut timers.sleepers, later);
        timers.alarm = None;
        timers.set_alarm();
        due
    });
    due.into_values().for_each(Waker::wake);
}

fn start_alarm() -> Result<Worker, JsValue> {
    start_worker(ALARM_WORKER).inspect(|worker| EventListener::new(worker, "message", |_| ring()).forget())
}

/// A worker's script must come from the page's own origin, and this package may not, so it is given as text.
pub fn start_worker(script: &str) -> Result<Worker, JsValue> {
    let options = BlobPropertyBag::new();
    options.set_type("text/javascript");
    let script = Blob::new_with_str_sequence_and_options(&js_sys::Array::of1(&script.into()), &options)?;
    let url = Url::create_object_url_with_blob(&script)?;
    let worker = Worker::new(&url);
    Url::revoke_object_url(&url)?;
    worker
}

/// Tasks that wait for the event loop to come round, all woken by one message, so that their small submits and
/// packets still go together.
struct Turns {
    port: MessagePort,
    waiting: RefCell<Vec<oneshot::Sender<()>>>,
}

impl Turns {
    fn new() -> Self {
        let channel = MessageChannel::new().expect("every browser has MessageChannel");
        let wake_all = |_: &web_sys::Event| {
            for sender in TURNS.with(|turns| turns.waiting.take()) {
                sender.send(()).ok();
            }
        };
        EventListener::new(&channel.port1(), "message", wake_all).forget();
        channel.port1().start();
        Self { port: channel.port2(), waiting: RefCell::default() }
    }
}
