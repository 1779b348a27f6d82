//! The bounds, and what they do to those who stay within them.

use futures::SinkExt;
use matchbox_protocol::PeerEvent;
use serde_json::json;
use tabswarm_protocol::signal::{Event, RELAY_WINDOW_BYTES, Reason, relay_frame};
use tabswarm_server::Config;
use tokio_tungstenite::tungstenite::Message;

use crate::support::*;

static FRAME: [u8; 60_000] = [7; 60_000];

#[tokio::test]
async fn a_full_server_says_so_and_recovers() {
    let server = start_with(|limits| limits.max_connections = 2).await;
    let (_coordinator, volunteer) = pair(&server, 1).await;
    let refusal = Peer::knock(&server, 1, &[]).await.err().unwrap();
    assert_eq!(refusal.reason, Reason::Full);
    assert!(refusal.message.contains("--max-connections"), "{}", refusal.message);
    assert_eq!(metric(&server, "refusals_total{reason=\"full\"}").await, 1);

    drop(volunteer);
    metric_becomes(&server, "connections", |connections| connections == 1).await;
    Peer::volunteer(&server, 1).await;
}

#[tokio::test]
async fn swarms_are_counted_and_waiting_rooms_are_not() {
    let server = start_with(|limits| limits.max_swarms = 1).await;
    let _waiting = Peer::volunteer(&server, 2).await;
    let first = Peer::coordinator(&server, 1).await;
    assert_eq!(reason(Peer::claim(&server, 2, 0, None).await), Some(Reason::Full));
    drop(first);
    metric_becomes(&server, "swarms", |swarms| swarms == 0).await;
    Peer::coordinator(&server, 2).await;
}

#[tokio::test]
async fn one_address_cannot_take_every_swarm() {
    let mut config = Config { trusted_proxy: vec![[127, 0, 0, 1].into()], ..Config::default() };
    config.limits.max_swarms_per_address = 1;
    let server = start(config).await;
    let _first = Peer::coordinator(&server, 1).await;
    assert_eq!(reason(Peer::claim(&server, 2, 0, None).await), Some(Reason::Full));
    let elsewhere = Peer::connect(&server, "game", &[("x-forwarded-for", "192.0.2.1")]).await.unwrap();
    assert_eq!(reason(elsewhere.enter().await), None);
}

#[tokio::test]
async fn only_a_trusted_proxy_may_name_the_client() {
    for is_trusted in [false, true] {
        let mut config = Config::default();
        config.limits.max_per_address = 1;
        config.trusted_proxy.extend(is_trusted.then_some(std::net::IpAddr::from([127, 0, 0, 1])));
        let server = start(config).await;
        let from = async |entries| Peer::knock(&server, 1, &[("x-forwarded-for", entries)]).await;
        let _first = from("192.0.2.1").await.unwrap();
        assert_eq!(reason(from("192.0.2.9, 192.0.2.1").await), Some(Reason::Full));
        assert_eq!(reason(from("192.0.2.2").await), (!is_trusted).then_some(Reason::Full));
    }
}

#[tokio::test]
async fn a_flooding_client_is_held_back_and_nobody_else_is() {
    let server = start_with(|limits| limits.signals_per_second = 20).await;
    let (mut coordinator, mut flooder) = pair(&server, 1).await;
    let mut volunteer = Peer::volunteer(&server, 1).await;
    assert_eq!(coordinator.event().await, new_peer(&volunteer));

    let started = std::time::Instant::now();
    let flood = Message::text(json!({ "Signal": { "receiver": coordinator.id, "data": "flood" } }).to_string());
    for _ in 0..20_000 {
        // Without a flush, a flood that the server does not read cannot block this test.
        futures::FutureExt::now_or_never(flooder.socket.feed(flood.clone()));
    }
    metric_becomes(&server, "throttles_total", |throttles| throttles > 0).await;

    let mut flood_heard = 0;
    for round in 0..10 {
        volunteer.signal(coordinator.id, json!(round)).await;
        let wanted = Event::Matchbox(PeerEvent::Signal { sender: volunteer.id, data: json!(round) });
        while coordinator.event().await != wanted {
            flood_heard += 1;
        }
        coordinator.reaches(&mut volunteer).await;
    }
    let allowed = 20.0 * (2.0 + started.elapsed().as_secs_f64()) + 1.0;
    assert!((40..=allowed as u32).contains(&flood_heard), "{flood_heard} of the flood came through");
}

#[tokio::test]
async fn a_stalled_receiver_costs_one_window_and_holds_up_nobody() {
    let server = start(Config::default()).await;
    let (mut coordinator, mut stalled) = pair(&server, 1).await;
    let mut healthy = Peer::volunteer(&server, 1).await;
    assert_eq!(coordinator.event().await, new_peer(&healthy));

    // How much the kernel's buffers take first varies.
    while metric(&server, "dropped_messages_total{reason=\"backlog\"}").await == 0 {
        for _ in 0..20 {
            coordinator.relay(stalled.id, &FRAME).await;
        }
    }
    assert!(metric(&server, "buffered_bytes").await < (RELAY_WINDOW_BYTES + 2 * FRAME.len()) as u64);
    coordinator.reaches(&mut healthy).await;
    assert!(matches!(coordinator.event().await, Event::Dropped { peer, .. } if peer == stalled.id));

    // The receiver gets what was queued, and then learns that the rest is missing.
    let notice = loop {
        match stalled.message().await {
            Message::Binary(frame) => assert_eq!(frame, relay_frame(coordinator.id, &FRAME)),
            notice => break serde_json::from_str(notice.to_text().unwrap()).unwrap(),
        }
    };
    assert!(matches!(notice, Event::Dropped { peer, .. } if peer == coordinator.id));
    metric_becomes(&server, "buffered_bytes", |bytes| bytes == 0).await;
}

#[tokio::test]
async fn the_relay_quota_is_the_volunteers_and_survives_a_reconnection() {
    let mut config = Config { trusted_proxy: vec![[127, 0, 0, 1].into()], ..Config::default() };
    config.limits.relay_mib_per_hour = 1;
    let server = start(config).await;
    let mut coordinator = Peer::coordinator(&server, 1).await;
    let fitting = (1 << 20) / FRAME.len();

    for (address, frames) in [("192.0.2.1", fitting), ("192.0.2.1", 0), ("192.0.2.2", fitting)] {
        let mut volunteer = Peer::knock(&server, 1, &[("x-forwarded-for", address)]).await.unwrap();
        assert_eq!(coordinator.event().await, new_peer(&volunteer));
        for _ in 0..frames {
            coordinator.relay(volunteer.id, &FRAME).await;
            volunteer.frame().await;
        }
        volunteer.relay(coordinator.id, &FRAME).await;
        for end in [&mut volunteer, &mut coordinator] {
            let Event::Dropped { refusal, .. } = end.event().await else { panic!("past the quota") };
            assert_eq!(refusal.reason, Reason::RelayQuota);
        }
        volunteer.reaches(&mut coordinator).await;
        let gone = volunteer.id;
        drop(volunteer);
        assert_eq!(coordinator.event().await, peer_left(gone));
    }
}

#[tokio::test]
async fn a_relay_past_its_rate_is_slowed_and_loses_nothing() {
    let server = start_with(|limits| limits.relay_mib_per_second = 1).await;
    let (mut coordinator, mut volunteer) = pair(&server, 1).await;
    let started = std::time::Instant::now();
    for _ in 0..(3 << 20) / FRAME.len() + 2 {
        volunteer.relay(coordinator.id, &FRAME).await;
        assert_eq!(coordinator.frame().await, relay_frame(volunteer.id, &FRAME));
    }
    // Two MiB are the burst.
    assert!(started.elapsed().as_secs_f64() > 0.9);
}

#[tokio::test]
async fn joins_past_their_rate_wait_their_turn() {
    let server = start_with(|limits| limits.joins_per_second = 2).await;
    let started = std::time::Instant::now();
    for _ in 0..12 {
        Peer::volunteer(&server, 1).await;
    }
    // Ten are the burst.
    assert!(started.elapsed().as_secs_f64() > 0.9);
}
