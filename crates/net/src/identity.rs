//! A peer's Ed25519 key.

use std::fmt;

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use tabswarm_protocol::{PeerId, handshake::Signature};

/// The private key behind a [`PeerId`]. One identity holds one link to a coordinator at a time.
#[derive(Clone)]
pub struct Identity(SigningKey);

impl Identity {
    /// The same seed gives the same identity. Keep it as secret as a password.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    pub fn id(&self) -> PeerId {
        PeerId(self.0.verifying_key().to_bytes())
    }

    pub(crate) fn sign(&self, statement: &[u8]) -> Signature {
        let signature = self.0.sign(statement);
        [*signature.r_bytes(), *signature.s_bytes()]
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Identity").field(&self.id()).finish()
    }
}

/// Whether `peer` signed `statement`. The strict check refuses weak keys, for which anyone could sign.
pub(crate) fn has_signed(peer: PeerId, statement: &[u8], [r, s]: Signature) -> bool {
    let signature = ed25519_dalek::Signature::from_components(r, s);
    VerifyingKey::from_bytes(&peer.0).is_ok_and(|key| key.verify_strict(statement, &signature).is_ok())
}
