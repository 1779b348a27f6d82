//! `tabswarm discover`.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use clap::{Args, value_parser};
use mdns_sd::{ServiceDaemon, ServiceEvent};
use serde_json::json;
use tabswarm::{ErrorCode, SwarmError};

use crate::{console::Console, failure::Result};

#[derive(Args)]
pub struct Flags {
    /// How long to listen
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = value_parser!(u64).range(1..=3600))]
    seconds: u64,
}

pub fn list(flags: Flags, console: &Console) -> Result<()> {
    let unheard = |error| SwarmError::new(ErrorCode::ServerUnreachable, format!("cannot listen for mDNS: {error}"));
    let daemon = ServiceDaemon::new().map_err(unheard)?;
    let events = daemon.browse(tabswarm_server::MDNS_SERVICE).map_err(unheard)?;
    let (deadline, mut urls) = (Instant::now() + Duration::from_secs(flags.seconds), BTreeSet::new());
    while let Ok(event) = events.recv_deadline(deadline) {
        if let ServiceEvent::ServiceResolved(service) = event {
            urls.extend(service.get_addresses_v4().iter().map(|ip| format!("https://{ip}:{}", service.port)));
        }
    }
    daemon.shutdown().ok();
    if urls.is_empty() {
        console.remark("No server answered. Start one with `tabswarm-server --lan`; some networks block mDNS.");
    }
    let servers: Vec<_> = urls.iter().map(|url| json!({ "url": url })).collect();
    console.print(json!({ "servers": servers }), Vec::from_iter(urls).join("\n"));
    Ok(())
}
