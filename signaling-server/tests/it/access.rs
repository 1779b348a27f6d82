//! Who gets in, and what they are given.

use serde_json::json;
use tabswarm_protocol::{
    Hash,
    signal::{Event, MAX_SOCKET_MESSAGE_BYTES, Reason, host_statement},
};
use tabswarm_server::{Config, Server};
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::support::*;

async fn stock_status(server: &Server, target: &str) -> u16 {
    match Peer::connect(server, target, &[]).await {
        Ok(_) => 101,
        Err(Error::Http(response)) => response.status().as_u16(),
        Err(error) => panic!("{error}"),
    }
}

#[tokio::test]
async fn a_forged_or_replayed_proof_takes_no_room() {
    let server = start(Config::default()).await;
    let (mut coordinator, mut volunteer) = pair(&server, 1).await;

    // Both claim the incumbent's instance, which would replace it at once.
    let (forger, old_nonce) = Peer::challenged(&server, 1).await;
    let forged = forger.answer(&key(2), &host_statement(swarm(1), old_nonce), 0, None).await;
    assert_eq!(reason(forged), Some(Reason::ForgedKey));
    let (replayer, _) = Peer::challenged(&server, 1).await;
    let replayed = replayer.answer(&key(1), &host_statement(swarm(1), old_nonce), 0, None).await;
    assert_eq!(reason(replayed), Some(Reason::ForgedKey));

    let (mut hasty, _) = Peer::challenged(&server, 1).await;
    hasty.signal(volunteer.id, json!("before any proof")).await;
    assert_eq!(hasty.refusal().await, Reason::BadRequest);
    coordinator.reaches(&mut volunteer).await;
}

#[tokio::test]
async fn a_malformed_message_ends_only_its_senders_socket() {
    let server = start(Config::default()).await;
    let (mut coordinator, mut volunteer) = pair(&server, 1).await;
    let signal =
        |data: String| Message::text(format!(r#"{{"Signal":{{"receiver":"{}","data":{data}}}}}"#, coordinator.id));
    let host = json!({ "Host": { "signature": [], "instance": Hash([0; 32]), "token": null } });
    for message in [
        Message::text(""),
        Message::text("{\"Signal\":{\"receiver\":\"nobody\",\"data\":1}}"),
        Message::text(host.to_string()),
        Message::binary(vec![0; 15]),
        Message::binary(vec![0; MAX_SOCKET_MESSAGE_BYTES + 1]),
        signal("[".repeat(30_000) + &"]".repeat(30_000)),
        // Within the limit as sent, and past it once the numbers are written out.
        signal(format!("[{}0]", "1e15,".repeat(10_000))),
    ] {
        let mut sender = Peer::volunteer(&server, 1).await;
        assert_eq!(coordinator.event().await, new_peer(&sender));
        sender.send(message).await;
        assert_eq!(sender.refusal().await, Reason::BadRequest);
        assert_eq!(coordinator.event().await, peer_left(sender.id));
    }
    volunteer.reaches(&mut coordinator).await;
}

#[tokio::test]
async fn another_version_is_told_who_must_update() {
    let server = start(Config::default()).await;
    for (version, advice) in [(0, "update tabswarm here"), (2, "operator to update")] {
        let target = format!("swarm-{}?tabswarm={version}&seat=volunteer", swarm(1));
        let refusal = Peer::connect(&server, &target, &[]).await.unwrap().enter().await.err().unwrap();
        assert_eq!(refusal.reason, Reason::VersionMismatch);
        assert!(refusal.message.contains(advice), "{}", refusal.message);
    }
}

#[tokio::test]
async fn a_bad_address_is_refused() {
    let server = start(Config::default()).await;
    for target in ["swarm-short?tabswarm=1&seat=volunteer", &format!("swarm-{}?tabswarm=1", swarm(1)), "x?tabswarm=y"] {
        assert_eq!(reason(Peer::connect(&server, target, &[]).await.unwrap().enter().await), Some(Reason::BadRequest));
    }
    assert_eq!(stock_status(&server, &"x".repeat(257)).await, 400);
    assert_eq!(stock_status(&server, "game?next=two").await, 400);
}

#[tokio::test]
async fn the_token_guards_swarms_rooms_and_the_relay() {
    let server = start(Config { token: Some("open sesame".into()), ..Config::default() }).await;
    for token in [None, Some("open")] {
        assert_eq!(reason(Peer::claim(&server, 1, 0, token).await), Some(Reason::TokenDenied));
    }
    assert_eq!(stock_status(&server, "game").await, 403);
    assert_eq!(stock_status(&server, "game?token=open%20sesame").await, 101);

    let (mut first, mut second) = (Peer::volunteer(&server, 1).await, Peer::volunteer(&server, 1).await);
    first.relay(second.id, b"a free ride").await;
    assert_eq!(first.event().await, peer_left(second.id));

    let coordinator = Peer::claim(&server, 1, 0, Some("open sesame")).await.unwrap();
    assert_eq!(second.event().await, new_peer(&coordinator));
    first.reaches(&mut second).await;
}

#[tokio::test]
async fn only_listed_origins_connect() {
    let (allow_origin, public_url) = (vec!["https://app.test".parse().unwrap()], "https://swarm.test/a/".parse().ok());
    let server = start(Config { allow_origin, public_url, ..Config::default() }).await;
    for origin in ["https://app.test", "https://swarm.test", &server.url()] {
        assert_eq!(reason(Peer::knock(&server, 1, &[("origin", origin)]).await), None, "{origin}");
    }
    for origin in ["http://app.test", "https://app.test:444", "https://app.test.other.test", "null"] {
        assert_eq!(
            reason(Peer::knock(&server, 1, &[("origin", origin)]).await),
            Some(Reason::OriginDenied),
            "{origin}"
        );
    }
    let native = Peer::volunteer(&server, 1).await;
    assert_eq!(native.welcome.unwrap().public_url.as_deref(), Some("https://swarm.test/a"));
}

#[tokio::test]
async fn turn_credentials_expire_and_wait_for_a_coordinator() {
    let ice = ["stun:turn.test:3478", "turn:turn.test:3478"].map(str::to_owned).to_vec();
    let server = start(Config { ice, turn_secret: Some("s".into()), turn_seconds: 2, ..Config::default() }).await;
    let mut volunteer = Peer::volunteer(&server, 1).await;
    let offered = volunteer.welcome.take().unwrap().ice_servers;
    assert_eq!(json!(offered), json!([{ "urls": ["stun:turn.test:3478"], "username": null, "credential": null }]));

    let _coordinator = Peer::coordinator(&server, 1).await;
    let mut expiries = std::collections::BTreeSet::new();
    while expiries.len() < 2 {
        let Event::IceServers(servers) = volunteer.event().await else { continue };
        let Some(turn) = servers.get(1) else { continue };
        assert_eq!(turn.urls, ["turn:turn.test:3478"]);
        expiries.insert(turn.username.as_ref().unwrap().split(':').next().unwrap().parse::<u64>().unwrap());
    }
    assert!(*expiries.last().unwrap() <= std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 2);
}
