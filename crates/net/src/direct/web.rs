//! Guards a matchbox socket in a browser, where a panic cannot be caught.
//!
//! matchbox unwraps every promise of its `RTCPeerConnection`, waits for all candidates before it signals, polls
//! statistics every second, and leaks the connection without closing it. So it gets a stand-in, and we keep the real
//! one. The global constructor is replaced only while the socket is being polled, when no other script can run.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{channel::mpsc::UnboundedSender, future, task::AtomicWaker};
use gloo::events::EventListener;
use js_sys::{Array, Function, JSON, Object, Promise, Reflect};
use matchbox_socket::{MessageLoopFuture, PeerSignal, RtcIceServerConfig};
use tabswarm_platform::{now, sleep, spawn};
use tabswarm_protocol::signal::IceServer;
use wasm_bindgen::{JsCast, JsValue, closure::Closure};
use wasm_bindgen_futures::{JsFuture, future_to_promise};
use web_sys::{
    RtcDataChannel, RtcIceGatheringState, RtcPeerConnection, RtcPeerConnectionIceEvent, RtcPeerConnectionState,
};

const CONSTRUCTOR: &str = "RTCPeerConnection";

/// Chromium never frees a connection that is closed while it gathers or connects, so closing waits this long for those.
const CLOSE_DELAY: Duration = Duration::from_secs(5);
const CLOSE_POLL: Duration = Duration::from_millis(250);

/// Chromium allows a page 500 connections and counts closed ones until they are collected, which their small size never
/// prompts. Holding a large buffer for a moment does. It is never touched, so it takes no real memory.
const CLOSES_PER_COLLECTION: u32 = 50;
const BALLAST_BYTES: u32 = 256 << 20;
const BALLAST_TIME: Duration = Duration::from_secs(1);

type Method = Closure<dyn Fn(JsValue, JsValue) -> JsValue>;

pub struct Guard {
    connection: RtcPeerConnection,
    stand_in: Object,
    state: Rc<State>,
    _methods: Vec<Method>,
    _listeners: [EventListener; 3],
}

#[derive(Default)]
struct State {
    channels: RefCell<Vec<RtcDataChannel>>,
    has_failed: Cell<bool>,
    waker: AtomicWaker,
}

impl Guard {
    /// Makes the connection. Its candidates go to `signals` as they are found, so a silent STUN server delays nothing.
    pub fn new(ice_servers: &[IceServer], signals: UnboundedSender<PeerSignal>) -> Option<(Self, RtcIceServerConfig)> {
        let connection = connect(ice_servers)
            .inspect_err(|error| {
                log::debug!("no WebRTC connection could be made: {error:?}");
                count_close();
            })
            .ok()?;
        let state = Rc::new(State::default());
        let listeners = listen(&connection, &state, signals);
        let stand_in = Object::new();
        let methods = furnish(&stand_in, &connection, &state);
        // matchbox passes this to the stand-in, which ignores it.
        let unused = RtcIceServerConfig { urls: Vec::new(), username: None, credential: None };
        Some((Self { connection, stand_in, state, _methods: methods, _listeners: listeners }, unused))
    }

    /// Ready once the socket is of no more use.
    pub fn poll(&mut self, message_loop: &mut MessageLoopFuture, context: &mut Context<'_>) -> Poll<()> {
        self.state.waker.register(context.waker());
        if self.state.has_failed.get() {
            return Poll::Ready(());
        }
        // matchbox makes its channels straight after its connection.
        if !self.state.channels.borrow().is_empty() {
            return message_loop.as_mut().poll(context).map(drop);
        }
        let global = js_sys::global();
        let real = get(&global, CONSTRUCTOR);
        // `new Object(x)` is `x`.
        let constructor = self.stand_in.constructor().bind1(&JsValue::NULL, &self.stand_in);
        if !set(&global, CONSTRUCTOR, &constructor) {
            return Poll::Ready(());
        }
        let poll = message_loop.as_mut().poll(context).map(drop);
        set(&global, CONSTRUCTOR, &real);
        poll
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        for channel in self.state.channels.take() {
            channel.set_onopen(None);
            channel.set_onmessage(None);
            channel.set_onerror(None);
            channel.set_onclose(None);
        }
        spawn(close(self.connection.clone()));
    }
}

impl State {
    fn fail(&self) {
        self.has_failed.set(true);
        self.waker.wake();
    }
}

fn connect(ice_servers: &[IceServer]) -> Result<RtcPeerConnection, JsValue> {
    let entry = |IceServer { urls, username, credential }: &IceServer| {
        let [username, credential] = [username, credential].map(|text| text.as_deref().unwrap_or_default());
        serde_json::json!({ "urls": urls, "username": username, "credential": credential })
    };
    let config = serde_json::json!({ "iceServers": ice_servers.iter().map(entry).collect::<Vec<_>>() });
    RtcPeerConnection::new_with_configuration(JSON::parse(&config.to_string())?.unchecked_ref())
}

fn listen(
    connection: &RtcPeerConnection,
    state: &Rc<State>,
    signals: UnboundedSender<PeerSignal>,
) -> [EventListener; 3] {
    let on_candidate = move |event: &web_sys::Event| {
        let candidate = event.unchecked_ref::<RtcPeerConnectionIceEvent>().candidate();
        if let Some(json) = candidate.and_then(|candidate| JSON::stringify(&candidate.to_json()).ok()) {
            signals.unbounded_send(PeerSignal::IceCandidate(json.into())).ok();
        }
    };
    let (watched, state) = (connection.clone(), state.clone());
    let on_state = move |_: &web_sys::Event| {
        if matches!(watched.connection_state(), RtcPeerConnectionState::Failed | RtcPeerConnectionState::Closed) {
            state.fail();
        }
    };
    [
        EventListener::new(connection, "icecandidate", on_candidate),
        EventListener::new(connection, "connectionstatechange", on_state.clone()),
        EventListener::new(connection, "iceconnectionstatechange", on_state),
    ]
}

/// Gives the stand-in what matchbox uses of a connection. It reaches the real one only through the closures returned.
fn furnish(stand_in: &Object, connection: &RtcPeerConnection, state: &Rc<State>) -> Vec<Method> {
    set(stand_in, "iceGatheringState", &"complete".into());
    let names = [
        "createDataChannel",
        "createOffer",
        "createAnswer",
        "setLocalDescription",
        "setRemoteDescription",
        "addIceCandidate",
        "getStats",
    ];
    let method = |name: &'static str| {
        let (this, connection, state) = (stand_in.clone(), connection.clone(), state.clone());
        let method = Method::new(move |first: JsValue, second: JsValue| match name {
            "getStats" => Promise::new(&mut |_, _| {}).into(),
            "createDataChannel" => {
                let channel = call(&connection, name, &Array::of2(&first, &second)).unwrap_or_else(|_| {
                    state.fail();
                    Object::new().into()
                });
                state.channels.borrow_mut().push(channel.clone().unchecked_into());
                channel
            }
            _ => {
                if name == "setLocalDescription" {
                    set(&this, "localDescription", &first);
                }
                without_rejection(name, call(&connection, name, &Array::of1(&first)), state.clone()).into()
            }
        });
        set(stand_in, name, method.as_ref());
        method
    };
    names.map(method).into()
}

/// A promise that never settles if `outcome` fails: the link fails instead. One bad candidate is only skipped.
fn without_rejection(name: &'static str, outcome: Result<JsValue, JsValue>, state: Rc<State>) -> Promise {
    future_to_promise(async move {
        let settled = async { JsFuture::from(outcome?.unchecked_into::<Promise>()).await };
        match settled.await {
            Ok(value) => Ok(value),
            Err(_) if name == "addIceCandidate" => Ok(JsValue::UNDEFINED),
            Err(error) => {
                log::debug!("{name} failed: {error:?}");
                state.fail();
                future::pending().await
            }
        }
    })
}

async fn close(connection: RtcPeerConnection) {
    let deadline = now() + CLOSE_DELAY;
    while now() < deadline
        && (connection.ice_gathering_state() == RtcIceGatheringState::Gathering
            || connection.connection_state() == RtcPeerConnectionState::Connecting)
    {
        sleep(CLOSE_POLL).await;
    }
    connection.close();
    count_close();
}

fn count_close() {
    thread_local!(static CLOSES: Cell<u32> = const { Cell::new(0) });
    CLOSES.set((CLOSES.get() + 1) % CLOSES_PER_COLLECTION);
    if CLOSES.get() == 0 {
        spawn(async {
            let constructor: Function = get(&js_sys::global(), "ArrayBuffer").unchecked_into();
            let _ballast = Reflect::construct(&constructor, &Array::of1(&BALLAST_BYTES.into()));
            sleep(BALLAST_TIME).await;
        });
    }
}

fn get(object: &Object, name: &str) -> JsValue {
    Reflect::get(object, &name.into()).unwrap_or_default()
}

fn set(object: &Object, name: &str, value: &JsValue) -> bool {
    Reflect::set(object, &name.into(), value).unwrap_or(false)
}

fn call(object: &Object, name: &str, arguments: &Array) -> Result<JsValue, JsValue> {
    get(object, name).unchecked_into::<Function>().apply(object, arguments)
}
