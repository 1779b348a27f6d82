//! Version 1 of the messages, as committed. Peers in the field speak it, so it may only be added to.

use matchbox_protocol::JsonPeerEvent;
use serde_json::{Value, json};
use tabswarm_protocol::{
    Hash, PeerId,
    signal::{Event, Reason, Request, Seat, host_statement, target},
};

fn fixture(part: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("../fixtures/signal-v1.json")).unwrap()[part].take()
}

#[test]
fn every_message_reads_and_writes_as_committed() {
    assert_eq!(json!(serde_json::from_value::<Vec<Request>>(fixture("requests")).unwrap()), fixture("requests"));
    for part in ["events", "matchbox_events"] {
        assert_eq!(json!(serde_json::from_value::<Vec<Event>>(fixture(part)).unwrap()), fixture(part));
    }
    serde_json::from_value::<Vec<JsonPeerEvent>>(fixture("matchbox_events")).unwrap();
    assert_eq!(target(PeerId([0; 32]), Seat::Volunteer), fixture("target"));
    assert_eq!(host_statement(PeerId([b'k'; 32]), Hash([b'n'; 32])), fixture("statement").as_str().unwrap().as_bytes());
}

#[test]
fn a_newer_servers_reason_is_still_a_refusal() {
    let event = serde_json::from_value(json!({ "Refused": { "reason": "new", "message": "why", "more": 1 } }));
    assert!(matches!(event, Ok(Event::Refused(refusal)) if refusal.reason == Reason::Other));
}
