//! What must hold for any bytes from a peer. The fuzz target runs this file too.

use std::time::Duration;

use bytes::Bytes;
use tabswarm_protocol::{
    Message,
    frame::{Frame, Lane},
    handshake::{MAX_SIGNAL_BYTES, Setup, Signal},
    limits::MAX_MESSAGE_BYTES,
    session::{Received, Session, window_bytes},
};

/// serde reserves up to 1 MiB on the word of a length prefix, for each of the few lists that can be open at once.
const RESERVED_BYTES: usize = 4 << 20;

/// The most that one byte of a message becomes in memory: an empty item of a list, in a vector that has just doubled.
const EXPANSION: usize = 128;

fn within<T>(limit_bytes: usize, work: impl FnOnce() -> T) -> T {
    let mut output = None;
    let peak_bytes = allocation_counter::measure(|| output = Some(work())).bytes_max as usize;
    assert!(peak_bytes <= limit_bytes, "{peak_bytes} bytes were allocated, over the limit of {limit_bytes}");
    output.expect("the work has run")
}

pub fn check_frame(bytes: &[u8]) {
    let bytes = Bytes::copy_from_slice(bytes);
    if let Ok(frame) = within(bytes.len() + 1024, || Frame::decode(bytes)) {
        assert_eq!(Frame::decode(frame.encode()), Ok(frame));
    }
}

pub fn check_signal(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Some(signal) = within(4 * MAX_SIGNAL_BYTES, || Signal::decode(&text)) {
        assert_eq!(Signal::decode(&signal.encode()), Some(signal));
    }
    if let Some(setup) = within(MAX_SIGNAL_BYTES, || Setup::decode(bytes)) {
        assert_eq!(Setup::decode(&setup.encode()), Some(setup));
    }
}

pub fn check_message(bytes: &[u8]) {
    let bytes = Bytes::copy_from_slice(bytes);
    if let Ok(message) = within(RESERVED_BYTES + EXPANSION * bytes.len(), || Message::decode(&bytes)) {
        let encoded = message.encode();
        assert!(encoded.len() <= bytes.len());
        assert_eq!(Message::decode(&encoded).map(|again| again.encode()), Ok(encoded));
    }
}

/// Feeds a busy session with frames until it objects.
pub fn check_session(frames: impl Iterator<Item = Bytes>) {
    static PAYLOAD: [u8; 100_000] = [0; _];
    let limit_bytes = Lane::ALL.iter().map(|&lane| 2 * window_bytes(lane) + 2 * MAX_MESSAGE_BYTES).sum();
    let run = || {
        let mut session = Session::default();
        for (count, frame) in frames.enumerate() {
            let now = Duration::from_millis(count as u64 * 100);
            if count < 8 {
                session.send(Lane::ALL[count % 2], Bytes::from_static(&PAYLOAD))?;
            }
            while session.poll_packet(now).is_some() {}
            session.handle_packet(frame)?;
            while let Some(received) = session.poll_received(now)? {
                assert!(!matches!(received, Received::Message(_, message) if message.len() > MAX_MESSAGE_BYTES));
            }
            session.handle_tick()?;
        }
        Ok::<_, tabswarm_protocol::SwarmError>(())
    };
    within(limit_bytes, run).ok();
}
