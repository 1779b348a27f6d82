//! The server's settings, which are also its flags and environment variables.

use std::{net::IpAddr, path::PathBuf};

use clap::{Args, FromArgMatches, builder::BoolishValueParser, value_parser};
use url::Url;

use crate::StartError;

#[derive(Clone, Args)]
pub struct Config {
    /// The TCP port; 0 takes a free one
    #[arg(long, env = "TABSWARM_PORT", default_value_t = 3536)]
    pub port: u16,

    /// The address to listen on [default: 127.0.0.1, or 0.0.0.0 with --lan]
    #[arg(long, env = "TABSWARM_BIND", value_name = "IP")]
    pub bind: Option<IpAddr>,

    /// Serve the local network: HTTPS with a self-signed certificate, STUN and an mDNS announcement
    #[arg(long, env = "TABSWARM_LAN", value_parser = BoolishValueParser::new())]
    pub lan: bool,

    /// The server's address as other machines open it; join links start with it
    #[arg(long, env = "TABSWARM_PUBLIC_URL", value_name = "URL", value_parser = web_address)]
    pub public_url: Option<Url>,

    /// Serve the pages from this directory, in place of the built-in ones
    #[arg(long, env = "TABSWARM_SITE", value_name = "DIR")]
    pub site: Option<PathBuf>,

    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, env = "TABSWARM_CERT", value_name = "FILE", help_heading = "HTTPS")]
    pub cert: Option<PathBuf>,

    /// The certificate's PEM private key
    #[arg(long, env = "TABSWARM_KEY", value_name = "FILE", help_heading = "HTTPS")]
    pub key: Option<PathBuf>,

    /// Serve HTTPS with a generated certificate, as --lan does
    #[arg(long, env = "TABSWARM_SELF_SIGNED", value_parser = BoolishValueParser::new(), help_heading = "HTTPS")]
    pub self_signed: bool,

    /// Where the generated certificate is kept [default: ~/.local/state/tabswarm]
    #[arg(long, env = "TABSWARM_STATE_DIR", value_name = "DIR", help_heading = "HTTPS")]
    pub state_dir: Option<PathBuf>,

    /// Answer STUN on this UDP port [default: none, or the TCP port's number with --lan]
    #[arg(long, env = "TABSWARM_STUN_PORT", value_name = "PORT", help_heading = "NAT traversal")]
    pub stun_port: Option<u16>,

    /// STUN and TURN servers for peers to use, such as stun:example.org:3478,turn:example.org:3478
    #[arg(long, env = "TABSWARM_ICE", value_name = "URL", value_delimiter = ',', value_parser = ice_address)]
    #[arg(help_heading = "NAT traversal")]
    pub ice: Vec<String>,

    /// coturn's static-auth-secret, from which TURN credentials are made
    #[arg(long, env = "TABSWARM_TURN_SECRET", hide_env_values = true, value_name = "SECRET")]
    #[arg(help_heading = "NAT traversal")]
    pub turn_secret: Option<String>,

    /// How long TURN credentials can open new links
    #[arg(long, env = "TABSWARM_TURN_SECONDS", default_value_t = 3600, value_parser = value_parser!(u32).range(60..))]
    #[arg(value_name = "N", help_heading = "NAT traversal")]
    pub turn_seconds: u32,

    /// Ask coordinators and stock matchbox clients for this token; volunteers need none
    #[arg(long, env = "TABSWARM_TOKEN", hide_env_values = true, help_heading = "Access")]
    pub token: Option<String>,

    /// Let only pages from these origins, and the server's own, connect [default: any]
    #[arg(long, env = "TABSWARM_ALLOW_ORIGIN", value_name = "URL", value_delimiter = ',', value_parser = web_address)]
    #[arg(help_heading = "Access")]
    pub allow_origin: Vec<Url>,

    /// Believe X-Forwarded-For from these addresses
    #[arg(long, env = "TABSWARM_TRUSTED_PROXY", value_name = "IP", value_delimiter = ',', help_heading = "Access")]
    pub trusted_proxy: Vec<IpAddr>,

    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Debug, Clone, Copy, Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// WebSockets in all
    #[arg(long, env = "TABSWARM_MAX_CONNECTIONS", value_name = "N", default_value_t = 16_000, value_parser = positive)]
    pub max_connections: u32,

    /// WebSockets from one IPv4 address or IPv6 /64; a whole school may share one
    #[arg(long, env = "TABSWARM_MAX_PER_ADDRESS", value_name = "N", default_value_t = 1000, value_parser = positive)]
    pub max_per_address: u32,

    /// Swarms with a coordinator, and rooms of stock matchbox clients
    #[arg(long, env = "TABSWARM_MAX_SWARMS", value_name = "N", default_value_t = 2000, value_parser = positive)]
    pub max_swarms: u32,

    /// Swarms and stock rooms opened from one address
    #[arg(long, env = "TABSWARM_MAX_SWARMS_PER_ADDRESS", value_name = "N", default_value_t = 100)]
    #[arg(value_parser = positive)]
    pub max_swarms_per_address: u32,

    /// New WebSockets a second from one address; more wait their turn
    #[arg(long, env = "TABSWARM_JOINS_PER_SECOND", value_name = "N", default_value_t = 100, value_parser = positive)]
    pub joins_per_second: u32,

    /// Signals a second from one socket; more wait their turn
    #[arg(long, env = "TABSWARM_SIGNALS_PER_SECOND", value_name = "N", default_value_t = 100, value_parser = positive)]
    pub signals_per_second: u32,

    /// MiB a second that one socket may relay; more waits its turn
    #[arg(long, env = "TABSWARM_RELAY_MIB_PER_SECOND", value_name = "N", default_value_t = 64, value_parser = positive)]
    pub relay_mib_per_second: u32,

    /// MiB an hour relayed to and from one volunteer's address; 0 turns the relay off. With --lan the default is 1 TiB
    #[arg(long, env = "TABSWARM_RELAY_MIB_PER_HOUR", value_name = "N", default_value_t = 10_240)]
    #[arg(default_value_if("lan", "true", "1048576"))]
    pub relay_mib_per_hour: u32,

    /// MiB of messages waiting for slow receivers; one address may take a quarter
    #[arg(long, env = "TABSWARM_BUFFER_MIB", value_name = "N", default_value_t = 512, value_parser = positive)]
    pub buffer_mib: u32,
}

impl Default for Config {
    /// The flags' defaults, whatever the environment says.
    fn default() -> Self {
        let command = Self::augment_args(clap::Command::new("")).mut_args(|flag| flag.env(None));
        Self::from_arg_matches(&command.get_matches_from([""])).expect("every flag has a default")
    }
}

impl Config {
    pub(crate) fn check(&self) -> Result<(), StartError> {
        let problem = if self.cert.is_some() != self.key.is_some() {
            "--cert and --key go together; give both"
        } else if self.cert.is_some() && self.self_signed {
            "--cert and --self-signed each choose the certificate; give one"
        } else if self.ice.iter().any(|url| is_turn(url)) != self.turn_secret.is_some() {
            "a turn: address in --ice and --turn-secret (coturn's static-auth-secret) go together; give both"
        } else if [&self.token, &self.turn_secret].iter().any(|secret| secret.as_deref() == Some("")) {
            "--token or --turn-secret is empty, which protects nothing; set it or leave it out"
        } else {
            return Ok(());
        };
        Err(StartError::Config(problem))
    }
}

pub fn mib_to_bytes(mib: u32) -> u64 {
    u64::from(mib) << 20
}

pub fn is_turn(url: &str) -> bool {
    url.starts_with("turn")
}

fn positive(text: &str) -> Result<u32, String> {
    text.parse().ok().filter(|&number| number > 0).ok_or_else(|| format!("give a number from 1 to {}", u32::MAX))
}

fn web_address(text: &str) -> Result<Url, &'static str> {
    let is_plain = |url: &Url| url.query().is_none() && url.fragment().is_none() && url.username().is_empty();
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url));
    url.ok_or("give an address such as https://swarm.example.org")
}

/// One malformed address makes a browser refuse every peer connection, so it is caught here.
fn ice_address(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_valid = text.split_once(':').is_some_and(|(scheme, rest)| {
        let (authority, query) = rest.split_once('?').map_or((rest, None), |(before, after)| (before, Some(after)));
        let has_host = !authority.contains(['/', '@', '#']) && Url::parse(&format!("http://{authority}")).is_ok();
        has_host
            && matches!(
                (scheme, query),
                ("stun" | "stuns", None) | ("turn" | "turns", None | Some("transport=udp" | "transport=tcp"))
            )
    });
    is_valid.then(|| text.to_owned()).ok_or("give stun:HOST[:PORT] or turn:HOST[:PORT][?transport=tcp]")
}
