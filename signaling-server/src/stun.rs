//! Answers STUN binding requests (RFC 8489), which tell a peer its own address.
//!
//! Browsers hide their LAN address behind an mDNS name that many guest networks cannot resolve. An answer from here
//! gives them a candidate with the address itself.

use std::{
    net::{IpAddr, SocketAddr},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use tokio::net::UdpSocket;

use crate::{Shared, bucket::Bucket};

const HEADER_BYTES: usize = 20;
const MAGIC_COOKIE: [u8; 4] = [0x21, 0x12, 0xa4, 0x42];
const BINDING_REQUEST: [u8; 2] = [0x00, 0x01];
const BINDING_SUCCESS: [u8; 2] = [0x01, 0x01];
const XOR_MAPPED_ADDRESS: [u8; 2] = [0x00, 0x20];

/// A source address can be forged, so this bounds what the server can be made to send to a stranger: 300 kB/s.
const ANSWERS_PER_SECOND: u64 = 5000;

pub async fn respond(socket: UdpSocket, shared: Arc<Shared>) {
    let mut duty = shared.duty();
    let mut allowance = Bucket::with_rate(ANSWERS_PER_SECOND, Duration::from_secs(1), Instant::now());
    let mut packet = [0; 1500];
    loop {
        let received = tokio::select! {
            received = socket.recv_from(&mut packet) => received,
            () = duty.stopping() => return,
        };
        // An error here is the echo of an earlier answer that found nobody.
        let Ok((len, source)) = received else { continue };
        if let Some(answer) = answer(&packet[..len], source)
            && allowance.try_take(1, Instant::now())
            && socket.send_to(&answer, source).await.is_ok()
        {
            shared.metrics.stun_answers.fetch_add(1, Relaxed);
        }
    }
}

fn answer(request: &[u8], source: SocketAddr) -> Option<Vec<u8>> {
    let (header, attributes) = request.split_first_chunk::<HEADER_BYTES>()?;
    let stated_len = usize::from(u16::from_be_bytes([header[2], header[3]]));
    if header[..2] != BINDING_REQUEST || header[4..8] != MAGIC_COOKIE || stated_len != attributes.len() {
        return None;
    }
    let (family, ip) = match source.ip().to_canonical() {
        IpAddr::V4(ip) => (1, ip.octets().to_vec()),
        IpAddr::V6(ip) => (2, ip.octets().to_vec()),
    };
    // The cookie and the transaction id are echoed, and also mask the address.
    let mask = &header[4..];
    let masked = |bytes: &[u8]| bytes.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect::<Vec<_>>();
    let value = [vec![0, family], masked(&source.port().to_be_bytes()), masked(&ip)].concat();
    let len_of = |bytes: &[u8]| (bytes.len() as u16).to_be_bytes();
    let attribute = [&XOR_MAPPED_ADDRESS[..], &len_of(&value), &value].concat();
    Some([&BINDING_SUCCESS[..], &len_of(&attribute), mask, &attribute].concat())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A request with the transaction id of RFC 5769's test vectors, whose masked addresses are expected below.
    const REQUEST: &[u8] = b"\x00\x01\x00\x00\x21\x12\xa4\x42\xb7\xe7\xa7\x01\xbc\x34\xd6\x86\xfa\x87\xdf\xae";

    #[test]
    fn masks_an_ipv4_address() {
        let answer = answer(REQUEST, "192.0.2.1:32853".parse().unwrap()).unwrap();
        assert_eq!(answer[..4], [1, 1, 0, 12]);
        assert_eq!(answer[4..20], REQUEST[4..]);
        assert_eq!(answer[20..], *b"\x00\x20\x00\x08\x00\x01\xa1\x47\xe1\x12\xa6\x43");
    }

    #[test]
    fn masks_an_ipv6_address() {
        let answer = answer(REQUEST, "[2001:db8:1234:5678:11:2233:4455:6677]:32853".parse().unwrap()).unwrap();
        assert_eq!(answer[24..], *b"\x00\x02\xa1\x47\x01\x13\xa9\xfa\xa5\xd3\xf1\x79\xbc\x25\xf4\xb5\xbe\xd2\xb9\xd9");
    }

    #[test]
    fn never_answers_an_answer() {
        let source = "192.0.2.1:1".parse().unwrap();
        assert_eq!(answer(&answer(REQUEST, source).unwrap(), source), None);
    }

    proptest! {
        #[test]
        fn ignores_cut_and_padded_requests(len in 0..20_usize, tail in prop::collection::vec(any::<u8>(), 1..40)) {
            let source = "192.0.2.1:1".parse().unwrap();
            prop_assert_eq!(answer(&REQUEST[..len], source), None);
            prop_assert_eq!(answer(&[REQUEST, &tail].concat(), source), None);
        }
    }
}
