//! The join link's text.

use proptest::{prelude::*, test_runner::RngSeed};
use tabswarm_protocol::Hash;

use super::*;

/// A link of version 1. People keep these, so it must stay readable.
const STORED: &str = "https://swarm.invalid:8443/club/join#1.O2onvM62pC1io6jQKm8Nc2UyFXcd4kOmOsBIoYtZ2ikHBwcHBwcHBwcHBwcHBwcHAQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJWm_DqydzICMxNFoz";

fn code_of(text: &str) -> ErrorCode {
    text.parse::<JoinLink>().unwrap_err().code
}

#[test]
fn a_stored_link_is_read_and_written_alike() {
    let (fingerprint, name) = (Some(Hash([9; 32])), Some("Zoë's #1".into()));
    let link = JoinLink { fingerprint, name, ..link_to("https://swarm.invalid:8443/club/") };
    assert_eq!(link.to_string(), STORED);
    for text in [STORED, &format!(" {STORED}\n"), &STORED.replace("join#", "join/?from=mail#")] {
        assert_eq!(text.parse().as_ref(), Ok(&link));
    }
}

#[test]
fn a_cut_or_mistyped_link_is_refused() {
    for end in 0..STORED.len() {
        assert_eq!(code_of(&STORED[..end]), ErrorCode::InvalidLink, "cut at {end}");
    }
    for index in STORED.find("#1.").unwrap() + 3..STORED.len() {
        let mut text = STORED.to_owned();
        text.replace_range(index..=index, if STORED.as_bytes()[index] == b'A' { "Q" } else { "A" });
        assert_eq!(code_of(&text), ErrorCode::InvalidLink, "changed at {index}");
    }
    assert_eq!(code_of(&STORED.replace("https", "javascript")), ErrorCode::InvalidLink);
    assert_eq!(code_of(&STORED.replace("#1.", "#2.")), ErrorCode::VersionMismatch);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_link_survives_its_text(key: [u8; 32], secret: [u8; 16], fingerprint: Option<[u8; 32]>, name: Option<char>) {
        let (server, fingerprint) = ("http://[::1]:1/".parse().unwrap(), fingerprint.map(Hash));
        let link = JoinLink { server, coordinator: PeerId(key), secret: Secret(secret), fingerprint, name: name.map(String::from) };
        prop_assert_eq!(link.to_string().parse(), Ok(link));
    }

    #[test]
    fn other_text_is_an_error(text in "(https?://)?\\PC{0,20}(#1\\.)?\\PC{0,80}") {
        prop_assert!(text.parse::<JoinLink>().is_err());
    }
}
