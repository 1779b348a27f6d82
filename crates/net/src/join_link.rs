//! The link that a coordinator hands out.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use tabswarm_protocol::{ErrorCode, Hash, PeerId, SwarmError, limits::MAX_NAME_BYTES};
use url::Url;

const LINK_VERSION: u32 = 1;

/// A link with a typing error would otherwise wait for ever for a coordinator that does not exist.
const CHECKSUM_BYTES: usize = 3;

/// The BLAKE3 hash of a server's certificate in DER. A native peer that has one trusts that certificate alone.
pub type Fingerprint = Hash;

/// What a volunteer must know to be let in. It never leaves either side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Secret(pub [u8; 16]);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// `SERVER/join#1.DATA`. All but the server is in the fragment, which browsers do not send.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JoinLink {
    /// An `http` or `https` address that ends in a slash.
    pub server: Url,
    pub coordinator: PeerId,
    pub secret: Secret,
    pub fingerprint: Option<Fingerprint>,
    /// What the swarm calls itself, to show before anything is contacted. Whoever wrote the link chose it.
    pub name: Option<String>,
}

impl fmt::Display for JoinLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut data = [self.coordinator.0.as_slice(), &self.secret.0, &[self.fingerprint.is_some().into()]].concat();
        data.extend(self.fingerprint.iter().flat_map(|fingerprint| fingerprint.0));
        data.extend(self.name.iter().flat_map(|name| name.bytes()));
        data.extend_from_slice(&Hash::of(&data).0[..CHECKSUM_BYTES]);
        write!(f, "{}join#{LINK_VERSION}.{}", self.server, URL_SAFE_NO_PAD.encode(data))
    }
}

impl FromStr for JoinLink {
    type Err = SwarmError;

    fn from_str(text: &str) -> Result<Self, SwarmError> {
        let invalid = |cause: &str| {
            let message = format!("the join link {cause}; copy all of it from the coordinator again");
            SwarmError::new(ErrorCode::InvalidLink, message)
        };
        let (page, fragment) = text.trim().split_once('#').ok_or_else(|| invalid("lacks the part after its #"))?;
        let server = server_url(page).ok().and_then(|page| page.join("..").ok());
        let server = server.ok_or_else(|| invalid("does not start with an http or https address"))?;
        let (version, data) = fragment.split_once('.').unwrap_or_default();
        if version.parse().is_ok_and(|version: u32| version > LINK_VERSION) {
            let message = "the join link is from a newer tabswarm, so this volunteer must update";
            return Err(SwarmError::new(ErrorCode::VersionMismatch, message));
        }
        let link = (version.parse() == Ok(LINK_VERSION)).then(|| Self::from_data(server, data)).flatten();
        link.ok_or_else(|| invalid("is damaged or cut short"))
    }
}

impl JoinLink {
    fn from_data(server: Url, data: &str) -> Option<Self> {
        let data = URL_SAFE_NO_PAD.decode(data).ok()?;
        let (data, checksum) = data.split_last_chunk::<CHECKSUM_BYTES>()?;
        let (coordinator, rest) = data.split_first_chunk()?;
        let (secret, rest) = rest.split_first_chunk()?;
        let (fingerprint, name) = match rest {
            [0, name @ ..] => (None, name),
            [1, rest @ ..] => rest.split_first_chunk().map(|(hash, name)| (Some(Hash(*hash)), name))?,
            _ => return None,
        };
        let name = str::from_utf8(name).ok().filter(|name| name.len() <= MAX_NAME_BYTES)?;
        let name = (!name.is_empty()).then(|| name.to_owned());
        let link = Self { server, coordinator: PeerId(*coordinator), secret: Secret(*secret), fingerprint, name };
        Hash::of(data).0.starts_with(checksum).then_some(link)
    }
}

/// A server's address in the form of [`JoinLink::server`], from one with any scheme that a server answers on.
pub(crate) fn server_url(text: &str) -> Result<Url, SwarmError> {
    let normalize = |mut url: Url| {
        let scheme = match url.scheme() {
            "http" | "ws" => "http",
            "https" | "wss" => "https",
            _ => return None,
        };
        url.set_scheme(scheme).ok()?;
        url.set_username("").ok()?;
        url.set_password(None).ok()?;
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        url.set_query(None);
        url.set_fragment(None);
        Some(url)
    };
    Url::parse(text).ok().and_then(normalize).ok_or_else(|| {
        let message = format!("{text:?} is not a server's address; give one such as \"http://localhost:3536\"");
        SwarmError::new(ErrorCode::InvalidArgument, message)
    })
}
