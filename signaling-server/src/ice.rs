//! The STUN and TURN servers that peers are told to use.

use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::hmac;
use tabswarm_protocol::signal::{IceServer, SocketId};

use crate::{Config, Shared, config::is_turn};

/// `host` is the name by which the peer reached this server. TURN costs the operator, so it is only for peers whose
/// room `is_licensed`.
pub fn servers(shared: &Shared, host: Option<&str>, socket: SocketId, is_licensed: bool) -> Vec<IceServer> {
    let config = &shared.config;
    let host = shared.public_url.as_ref().and_then(|url| url.host_str()).or(host);
    let built_in = host.zip(shared.stun_port).map(|(host, port)| format!("stun:{host}:{port}"));
    let (turn, stun): (Vec<_>, Vec<_>) = built_in.into_iter().chain(config.ice.clone()).partition(|url| is_turn(url));

    let mut servers = Vec::new();
    if !stun.is_empty() {
        servers.push(IceServer { urls: stun, username: None, credential: None });
    }
    if let Some(secret) = config.turn_secret.as_ref().filter(|_| is_licensed) {
        // coturn's `use-auth-secret` scheme: the name starts with its expiry, and the password is the name's HMAC.
        let expiry = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() + u64::from(config.turn_seconds);
        let username = format!("{expiry}:{socket}");
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret.as_bytes());
        let credential = STANDARD.encode(hmac::sign(&key, username.as_bytes()));
        servers.push(IceServer { urls: turn, username: Some(username), credential: Some(credential) });
    }
    servers
}

/// Credentials are replaced at half their life, so a peer never holds ones about to expire.
pub fn renewal_interval(config: &Config) -> Duration {
    Duration::from_secs(config.turn_seconds.max(1).into()) / 2
}
