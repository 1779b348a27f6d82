//! Gives each input to every decoder, and as a run of frames to a session. docs/protocol.md has the command.

#![no_main]

#[path = "../../crates/protocol/tests/link/hostile.rs"]
mod hostile;

use bytes::Bytes;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    hostile::check_frame(bytes);
    hostile::check_signal(bytes);
    hostile::check_message(bytes);
    hostile::check_session(frames(bytes));
});

/// Each frame follows a byte that gives its length.
fn frames(mut bytes: &[u8]) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        let length = usize::from(*bytes.split_off_first()?);
        bytes.split_off(..length).map(Bytes::copy_from_slice)
    })
}
