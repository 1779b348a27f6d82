//! What two peers say through the signaling server to set up a link.
//!
//! The first four signals keep their encoding in every protocol version, so that peers of different versions can tell,
//! with proof, which of them must update.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{ErrorCode, Hash, PeerId, SwarmError, frame::Farewell};

/// The largest signal. An offer for a data channel takes under 1 KiB.
pub const MAX_SIGNAL_BYTES: usize = 16 * 1024;

/// The `data` of a matchbox signal: postcard, as a string of URL-safe base64.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    /// Asks a newcomer whether it is the coordinator.
    Knock,
    /// Says so, without proof. `instance` changes when the coordinator starts again.
    Invite { instance: Hash },
    /// Starts a handshake, with a fresh X25519 key.
    Hello { version: u16, ephemeral: [u8; 32] },
    /// Answers it. The signature is of the [`transcript`], and proves the key in the join link.
    Reply { version: u16, ephemeral: [u8; 32], instance: Hash, signature: Signature },
    /// A [`Setup`], sealed with the handshake's keys.
    Sealed(Vec<u8>),
}

/// An Ed25519 signature.
pub type Signature = [[u8; 32]; 2];

/// What follows the key exchange. The server can neither read nor change it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Setup {
    /// The dialing side's key, its signature of the [`transcript`], and a hash that takes the join link's secret.
    Proof {
        peer: PeerId,
        signature: Signature,
        secret_proof: Hash,
    },
    /// Ends a link that has carried no frame yet.
    Farewell(Farewell),
    /// SDP. It names the DTLS certificate, which the seal therefore binds to the sender's identity.
    Offer(String),
    Answer(String),
    /// An `RTCIceCandidateInit` as JSON.
    Candidate(String),
    /// The sender cannot or will not use WebRTC for this link.
    RelayOnly,
}

impl Signal {
    pub fn encode(&self) -> String {
        URL_SAFE_NO_PAD.encode(encode(self))
    }

    /// `None` for anything else, such as the signal of a stock matchbox client.
    pub fn decode(text: &str) -> Option<Self> {
        if text.len() > MAX_SIGNAL_BYTES.div_ceil(3) * 4 {
            return None;
        }
        decode(&URL_SAFE_NO_PAD.decode(text).ok()?)
    }
}

impl Setup {
    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        decode(bytes)
    }
}

/// The hash of all that a handshake agrees on. Each pair is the dialing side's, then the answering side's.
pub fn transcript(answerer: PeerId, instance: Hash, versions: [u16; 2], ephemerals: [[u8; 32]; 2]) -> Hash {
    Hash(blake3::derive_key("tabswarm link transcript", &encode(&(answerer, instance, versions, ephemerals))))
}

/// Tells a volunteer which side must update, if their versions differ.
pub fn check_versions(volunteer: u16, coordinator: u16) -> Result<(), SwarmError> {
    let advice = match volunteer.cmp(&coordinator) {
        std::cmp::Ordering::Equal => return Ok(()),
        std::cmp::Ordering::Less => "this volunteer must update: reload the page, or install a newer tabswarm",
        std::cmp::Ordering::Greater => "the coordinator must update: ask whoever runs it to use a newer tabswarm",
    };
    let message = format!("the coordinator speaks protocol {coordinator} and this volunteer {volunteer}, so {advice}");
    Err(SwarmError::new(ErrorCode::VersionMismatch, message))
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data can be encoded")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    if bytes.len() > MAX_SIGNAL_BYTES {
        return None;
    }
    postcard::from_bytes(bytes).ok()
}
