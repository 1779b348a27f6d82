//! A browser's WebSocket.

use std::time::Duration;

use futures::{
    StreamExt,
    channel::mpsc::{self, UnboundedReceiver},
};
use gloo::events::EventListener;
use js_sys::Uint8Array;
use tabswarm_platform::sleep;
use url::Url;
use wasm_bindgen::JsCast;
use web_sys::{BinaryType, MessageEvent, WebSocket};

use crate::{Fingerprint, signaling::Message};

/// What the browser may hold unsent. More would only keep urgent messages waiting behind bulk.
const MAX_BUFFERED_BYTES: u32 = 1 << 20;

/// A WebSocket has no event for an emptied buffer.
const DRAIN_POLL: Duration = Duration::from_millis(4);

pub struct Writer(WebSocket);

pub struct Reader {
    socket: WebSocket,
    events: UnboundedReceiver<web_sys::Event>,
    _listeners: [EventListener; 4],
}

/// The error is the cause and the next step, as the end of a sentence. A page cannot pin a certificate.
pub async fn connect(url: &Url, _: Option<Fingerprint>) -> Result<(Writer, Reader), String> {
    let socket = WebSocket::new(url.as_str())
        .map_err(|_| "the browser forbids the connection; a page on https needs a server on https")?;
    socket.set_binary_type(BinaryType::Arraybuffer);
    let (sender, events) = mpsc::unbounded();
    // A connection that the page's policy blocks gets only `error`.
    let listeners = ["open", "message", "error", "close"].map(|name| {
        let sender = sender.clone();
        EventListener::new(&socket, name, move |event| drop(sender.unbounded_send(event.clone())))
    });
    let mut reader = Reader { socket: socket.clone(), events, _listeners: listeners };
    if reader.events.next().await.is_some_and(|event| event.type_() == "open") {
        return Ok((Writer(socket), reader));
    }
    let mut cause = String::from(
        "the connection failed; check the address, that the server is running, and that this page's content security \
         policy has it in `connect-src`",
    );
    if url.scheme() == "wss" {
        cause += ". If its certificate is self-signed, open that address in a tab and accept it";
    }
    Err(cause)
}

impl Writer {
    /// Waits while the browser's buffer is full. `None` once the socket has closed.
    pub async fn send(&mut self, message: Message) -> Option<()> {
        match message {
            Message::Text(text) => self.0.send_with_str(&text).ok()?,
            Message::Binary(bytes) => self.0.send_with_u8_array(&bytes).ok()?,
        }
        while self.0.ready_state() == WebSocket::OPEN && self.0.buffered_amount() > MAX_BUFFERED_BYTES {
            sleep(DRAIN_POLL).await;
        }
        Some(())
    }
}

impl Reader {
    /// `None` once the socket has closed.
    pub async fn next(&mut self) -> Option<Message> {
        let data = self.events.next().await?.dyn_into::<MessageEvent>().ok()?.data();
        Some(data.as_string().map_or_else(|| Message::Binary(Uint8Array::new(&data).to_vec().into()), Message::Text))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.socket.close().ok();
    }
}
