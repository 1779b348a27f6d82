//! Counters, and their Prometheus text.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use axum::{http::header, response::IntoResponse};
use tabswarm_protocol::signal::{Reason, Refusal};

use crate::{Shared, bucket::Bucket, lock};

/// Anyone can cause a refusal, and must not fill the disk that way. The counters miss none.
const REFUSAL_LOGS_PER_SECOND: u64 = 5;
const REFUSAL_LOG_BURST: Duration = Duration::from_secs(20);

type ByReason = Mutex<BTreeMap<String, u64>>;

#[derive(Default)]
pub struct Metrics {
    pub joins: AtomicU64,
    pub signals: AtomicU64,
    pub relayed_bytes: AtomicU64,
    pub throttles: AtomicU64,
    pub stun_answers: AtomicU64,
    refusals: ByReason,
    drops: ByReason,
    log_allowance: Mutex<Option<Bucket>>,
}

impl Metrics {
    /// Counts and logs a socket that the server closed or never opened.
    pub fn refused(&self, ip: IpAddr, refusal: &Refusal) {
        let (reason, now) = (label(refusal.reason), Instant::now());
        let new_allowance = || Bucket::with_rate(REFUSAL_LOGS_PER_SECOND, REFUSAL_LOG_BURST, now);
        if refusal.reason != Reason::ShuttingDown
            && lock(&self.log_allowance).get_or_insert_with(new_allowance).try_take(1, now)
        {
            tracing::info!(%ip, reason, detail = refusal.message, "refused");
        }
        *lock(&self.refusals).entry(reason).or_default() += 1;
    }

    pub fn dropped(&self, reason: Reason) {
        *lock(&self.drops).entry(label(reason)).or_default() += 1;
    }
}

pub fn render(shared: &Shared) -> impl IntoResponse + use<> {
    let Shared { metrics, clients, .. } = shared;
    let heading = |name: &str, help: &str| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# HELP tabswarm_{name} {help}\n# TYPE tabswarm_{name} {kind}\n")
    };
    let mut text = String::new();
    for (name, help, value) in [
        ("connections", "Open WebSockets.", clients.sockets.get()),
        ("swarms", "Hosted swarms and stock rooms.", clients.swarms.get()),
        ("buffered_bytes", "Messages waiting for their receivers.", clients.buffered_bytes.get()),
        ("joins_total", "Sockets let into a room.", metrics.joins.load(Relaxed)),
        ("signals_total", "Signals passed on.", metrics.signals.load(Relaxed)),
        ("relayed_bytes_total", "Relay frames passed on.", metrics.relayed_bytes.load(Relaxed)),
        ("throttles_total", "Pauses in reading a socket that passed its rate.", metrics.throttles.load(Relaxed)),
        ("stun_answers_total", "STUN requests answered.", metrics.stun_answers.load(Relaxed)),
    ] {
        text += &format!("{}tabswarm_{name} {value}\n", heading(name, help));
    }
    for (name, help, counts) in [
        ("refusals_total", "Sockets refused or closed by the server.", &metrics.refusals),
        ("dropped_messages_total", "Messages not passed on.", &metrics.drops),
    ] {
        text += &heading(name, help);
        for (reason, count) in lock(counts).iter() {
            text += &format!("tabswarm_{name}{{reason=\"{reason}\"}} {count}\n");
        }
    }
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}

/// A reason's name on the wire.
fn label(reason: Reason) -> String {
    serde_json::json!(reason).as_str().unwrap_or_default().to_owned()
}
