//! Encryption of what passes through the server: ChaCha20-Poly1305 under one handshake's keys.
//!
//! A sealed message is the link's tag (4 bytes), its stream (1), the ciphertext and the authentication tag (16). The
//! nonce is the stream and a count that is never sent, so a message that was replayed, moved or changed does not open.

use bytes::Bytes;
use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, KeyInit, Nonce};
use tabswarm_protocol::{
    Hash, SwarmError,
    frame::{Lane, violation},
    handshake::{Setup, Signal},
};

const LINK_TAG_BYTES: usize = 4;
const HEADER_BYTES: usize = LINK_TAG_BYTES + 1;
const MAC_BYTES: usize = 16;

/// The lanes are streams 0 and 1.
const SETUP_STREAM: u8 = 2;

/// Which side of the handshake a peer took.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Dialer,
    Answerer,
}

pub struct Seal {
    /// Tells this link's messages from the stragglers of an earlier link between the same sockets.
    link_tag: [u8; LINK_TAG_BYTES],
    sending: Direction,
    receiving: Direction,
}

struct Direction {
    cipher: ChaCha20Poly1305,
    counts: [u64; 3],
}

impl Seal {
    pub fn new(side: Side, shared_secret: &[u8; 32], transcript: Hash) -> Self {
        let material = [*shared_secret, transcript.0].concat();
        let mut directions = ["tabswarm link key of the dialer", "tabswarm link key of the answerer"].map(|context| {
            Direction { cipher: ChaCha20Poly1305::new(&blake3::derive_key(context, &material).into()), counts: [0; 3] }
        });
        if side == Side::Answerer {
            directions.reverse();
        }
        let [sending, receiving] = directions;
        Self { link_tag: std::array::from_fn(|index| transcript.0[index]), sending, receiving }
    }

    /// Whether `sealed` claims to be of this link.
    pub fn is_addressed(&self, sealed: &[u8]) -> bool {
        sealed.starts_with(&self.link_tag)
    }

    pub fn seal_setup(&mut self, setup: &Setup) -> Signal {
        Signal::Sealed(self.seal(SETUP_STREAM, &setup.encode()))
    }

    pub fn open_setup(&mut self, sealed: &[u8]) -> Result<Setup, SwarmError> {
        let plain = self.open(sealed, |stream| stream == SETUP_STREAM)?;
        Setup::decode(&plain).ok_or_else(|| violation("a damaged signal"))
    }

    pub fn seal_frame(&mut self, lane: Lane, frame: &[u8]) -> Vec<u8> {
        self.seal(lane as u8, frame)
    }

    pub fn open_frame(&mut self, sealed: &[u8]) -> Result<Bytes, SwarmError> {
        self.open(sealed, |stream| stream < SETUP_STREAM).map(Bytes::from)
    }

    fn seal(&mut self, stream: u8, plain: &[u8]) -> Vec<u8> {
        let mut sealed = [self.link_tag.as_slice(), &[stream], plain, &[0; MAC_BYTES]].concat();
        let (text, mac) = sealed[HEADER_BYTES..].split_at_mut(plain.len());
        let tag = self.sending.cipher.encrypt_inout_detached(&self.sending.nonce(stream), &[], text.into());
        mac.copy_from_slice(&tag.expect("a frame is far below the cipher's limit"));
        self.sending.counts[usize::from(stream)] += 1;
        sealed
    }

    fn open(&mut self, sealed: &[u8], is_expected: impl Fn(u8) -> bool) -> Result<Vec<u8>, SwarmError> {
        let Self { receiving, .. } = self;
        let mut open = || {
            let ([.., stream], rest) = sealed.split_first_chunk::<HEADER_BYTES>()?;
            let (text, mac) = rest.split_last_chunk::<MAC_BYTES>().filter(|_| is_expected(*stream))?;
            let (nonce, mut plain) = (receiving.nonce(*stream), text.to_vec());
            receiving.cipher.decrypt_inout_detached(&nonce, &[], plain.as_mut_slice().into(), &(*mac).into()).ok()?;
            receiving.counts[usize::from(*stream)] += 1;
            Some(plain)
        };
        open().ok_or_else(|| violation("a message that was changed or lost on its way through the server"))
    }
}

impl Direction {
    fn nonce(&self, stream: u8) -> Nonce {
        let mut nonce = [0; 12];
        nonce[0] = stream;
        nonce[4..].copy_from_slice(&self.counts[usize::from(stream)].to_le_bytes());
        nonce.into()
    }
}
