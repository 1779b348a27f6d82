//! Several small data frames in one packet.
//!
//! A browser spends about a tenth of a millisecond on each data channel message, whatever its size, which is more than
//! a small job costs otherwise. A bundle is its kind, then frames that each follow their length as a little-endian u16.

use bytes::{BufMut, Bytes};

use crate::{
    SwarmError,
    frame::{BUNDLE, Body, Frame, MAX_FRAME_BYTES, MAX_PAYLOAD_BYTES, violation},
};

/// Beside a larger frame's own cost, a packet's is small.
const MAX_BUNDLED_BYTES: usize = 8 << 10;

#[derive(Debug, Default)]
pub struct Bundle {
    frames: Vec<Bytes>,
    len_bytes: usize,
}

impl Bundle {
    pub fn has_room_for(&self, frame: &Frame) -> bool {
        let Body::Data { payload, .. } = &frame.body else { return false };
        payload.len() <= MAX_BUNDLED_BYTES && self.len_bytes + payload.len() + size_of::<u16>() < MAX_PAYLOAD_BYTES
    }

    pub fn push(&mut self, frame: &Frame) {
        let frame = frame.encode();
        self.len_bytes += size_of::<u16>() + frame.len();
        self.frames.push(frame);
    }

    /// A lone frame goes as it is.
    pub fn into_packet(mut self) -> Bytes {
        if self.frames.len() == 1 {
            return self.frames.remove(0);
        }
        let mut packet = Vec::with_capacity(1 + self.len_bytes);
        packet.put_u8(BUNDLE);
        for frame in self.frames {
            packet.put_u16_le(frame.len() as u16);
            packet.put_slice(&frame);
        }
        packet.into()
    }
}

/// Passes each of a packet's frames to `take`.
pub fn unpack(packet: Bytes, mut take: impl FnMut(Bytes) -> Result<(), SwarmError>) -> Result<(), SwarmError> {
    let Some((&BUNDLE, mut rest)) = packet.split_first().filter(|_| packet.len() <= MAX_FRAME_BYTES) else {
        return take(packet);
    };
    while !rest.is_empty() {
        let frame =
            rest.split_first_chunk().and_then(|(len, rest)| rest.split_at_checked(u16::from_le_bytes(*len).into()));
        let (frame, after) = frame.ok_or_else(|| violation("a bundle that is cut short"))?;
        // A view would let a frame of a few bytes hold the whole packet in memory.
        take(Bytes::copy_from_slice(frame))?;
        rest = after;
    }
    Ok(())
}
