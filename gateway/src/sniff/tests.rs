use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use rustls::crypto::ring;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::*;
use crate::testing::seeded;

/// What rustls sends first. It gives no server name for an address.
#[expect(deprecated, reason = "ring is the provider that the product is built with")]
pub fn hello(host: &str) -> Vec<u8> {
    let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(RootCertStore::empty())
        .with_no_client_auth();
    let name = host.to_owned().try_into().unwrap();
    let mut bytes = Vec::new();
    ClientConnection::new(Arc::new(config), name).unwrap().write_tls(&mut bytes).unwrap();
    bytes
}

fn in_records(handshake: &[u8], size: usize) -> Vec<u8> {
    let record = |part: &[u8]| {
        [&[22, 3, 1][..], &u16::try_from(part.len()).unwrap().to_be_bytes(), part].concat()
    };
    handshake.chunks(size).flat_map(record).collect()
}

fn claims_in_segments(stream: &[u8], size: usize) -> Vec<Claim> {
    let mut sniffer = Sniffer::default();
    let mut claims = Vec::new();
    for mut segment in stream.chunks(size) {
        claims.extend(std::iter::from_fn(|| sniffer.next_claim(&mut segment)));
        assert!(sniffer.gathered.len() <= MAX_GATHERED_BYTES);
    }
    claims.extend(sniffer.last_claim());
    claims
}

fn claims(stream: impl AsRef<[u8]>) -> Vec<Claim> {
    claims_in_segments(stream.as_ref(), usize::MAX)
}

/// The head of a request to `a.test`, of exactly this size.
pub fn head(headers: usize, bytes: usize) -> String {
    let start = format!("GET / HTTP/1.1\r\nHost: a.test\r\n{}B: ", "A: a\r\n".repeat(headers - 2));
    format!("{start}{}\r\n\r\n", "b".repeat(bytes - start.len() - 4))
}

fn http(host: &str) -> Claim {
    Claim::Http(Host::parse(host))
}

#[test]
fn a_hello_for_an_address_names_no_host() {
    assert_eq!(claims(hello("192.0.2.1")), [Claim::Tls(None)]);
}

#[test]
fn a_hello_behind_another_record_or_cut_short_is_unreadable() {
    let hello = hello("a.test");
    assert_eq!(claims([&[21, 3, 1, 0, 2, 1, 0], &hello[..]].concat()), [Claim::Unreadable]);
    assert_eq!(claims([&[22, 3, 1, 0, 0], &hello[..]].concat()), [Claim::Unreadable]);
    assert_eq!(claims(&hello[..hello.len() - 1]), [Claim::Unreadable]);
}

#[test]
fn a_hello_cannot_pass_for_another_protocol_by_its_record_version() {
    let mut hello = hello("a.test");
    for major in [0, 2, 4, 255] {
        hello[1] = major;
        assert_eq!(claims(&hello), [Claim::Unreadable]);
    }
}

#[test]
fn a_long_method_hides_no_request() {
    let request = |method, host| format!("{method} / HTTP/1.1\r\nHost: {host}\r\n\r\n");
    let stream = request("X".repeat(100), "a.test") + &request("GET".into(), "b.test");
    assert_eq!(claims(stream), [http("a.test"), http("b.test")]);
    assert_eq!(claims(request("X".repeat(MAX_GATHERED_BYTES), "b.test")), [Claim::Unreadable]);
}

#[test]
fn a_hello_with_two_names_is_unreadable() {
    let with = |count: u8| {
        let extensions = b"\0\0\0\x06\0\x04\0\0\x01a".repeat(count.into());
        let body = [&[3; 34][..], &[0, 0, 2, 0x13, 1, 1, 0, 0, count * 10], &extensions].concat();
        let length = u8::try_from(body.len()).unwrap();
        claims(in_records(&[&[1, 0, 0, length], &body[..]].concat(), 512))
    };
    assert_eq!(with(1), [Claim::Tls(Host::parse("a"))]);
    assert_eq!(with(2), [Claim::Unreadable]);
}

#[test]
fn a_host_is_read_without_its_port_case_or_final_dot() {
    for (written, host) in [("A.Test.:80", "a.test"), ("[::1]:80", "::1"), ("[::1]", "::1")] {
        assert_eq!(claims(format!("\r\nGET / HTTP/1.1\nhOsT:  {written} \n\n")), [http(host)]);
    }
    assert_eq!(claims("GET http://a.test?b HTTP/1.0\r\n\r\n"), [http("a.test")]);
    assert_eq!(claims("CONNECT a.test:443 HTTP/1.1\r\n\r\n"), [http("a.test")]);
    assert_eq!(claims("GET / HTTP/1.0\r\n\r\n"), [Claim::Http(None)]);
}

#[test]
fn a_request_that_servers_could_read_differently_is_unreadable() {
    for head in [
        "GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test",
        "GET http://b.test/ HTTP/1.1\r\nHost: a.test",
        "GET http://a.test@b.test/ HTTP/1.1\r\nHost: a.test",
        "GET / HTTP/1.1\r\nHost: a.test\r\n b.test",
        "GET / HTTP/1.1\r\nHost : b.test",
        "GET / HTTP/1.1\r\nHost: 0x7f.1",
        "GET  /  http/1.1\r\nHost: b.test",
        "GET\x0b/\x0bHTTP/1.1\r\nHost: b.test",
        "GET\r/ HTTP/1.1\r\nHost: b.test",
        "GET / HTTP/1.1 more\r\nHost: b.test",
        "GET / HTTP/1.1\rHost: b.test",
        "PRI * HTTP/2.0",
        "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
        "POST / HTTP/1.1\r\nContent-Length: +1",
        "POST / HTTP/1.0\r\nTransfer-Encoding: chunked",
        &format!("GET / HTTP/1.1\r\nA: {}", "a".repeat(MAX_GATHERED_BYTES)),
    ] {
        assert_eq!(claims(format!("{head}\r\n\r\n")), [Claim::Unreadable], "{head:.60}");
    }
}

#[test]
fn a_head_past_64_kib_or_256_headers_is_unreadable() {
    for segment in [1, 1000, usize::MAX] {
        let claims = |headers, bytes| claims_in_segments(head(headers, bytes).as_bytes(), segment);
        assert_eq!(claims(256, 64 << 10), [http("a.test")]);
        assert_eq!(claims(257, 64 << 10), [Claim::Unreadable]);
        assert_eq!(claims(256, (64 << 10) + 1), [Claim::Unreadable]);
    }
}

#[test]
fn a_hello_past_64_kib_is_unreadable() {
    // Its one extension is padding, and it takes four records.
    let of_size = |bytes: usize| {
        let length = |less: usize| u16::try_from(bytes - 4 * 5 - less).unwrap().to_be_bytes();
        let mut hello = [&[1, 0][..], &length(4), &[3; 34], &[0, 0, 2, 0x13, 1, 1, 0]].concat();
        hello.extend([length(47), [0, 21], length(51)].concat());
        hello.resize(bytes - 4 * 5, 0);
        claims(in_records(&hello, 16 << 10))
    };
    assert_eq!(of_size(64 << 10), [Claim::Tls(None)]);
    assert_eq!(of_size((64 << 10) + 1), [Claim::Unreadable]);
}

#[test]
fn other_protocols_are_never_held_back() {
    for stream in ["SSH-2.0-OpenSSH_9.2 Debian\r\n", "GET key\r\n", "EHLO a", "ping", "\0\0\0\x08"]
    {
        let mut sniffer = Sniffer::default();
        for mut byte in stream.as_bytes().chunks(1) {
            assert!(matches!(sniffer.next_claim(&mut byte), None | Some(Claim::Opaque)));
            assert_eq!(sniffer.held(), 0, "{stream:?}");
        }
    }
}

#[test]
fn headers_are_held_back_until_they_end() {
    let head = b"GET / HTTP/1.1\r\nHost: a.test\r\n";
    let mut sniffer = Sniffer::default();
    assert_eq!(sniffer.next_claim(&mut &head[..]), None);
    assert_eq!(sniffer.held(), head.len());
    assert_eq!(sniffer.next_claim(&mut &b"\r\n"[..]), Some(http("a.test")));
    assert_eq!(sniffer.held(), 0);
}

const NAME: &str = "([a-z][a-z0-9]{0,20}\\.){1,3}[a-z]{2,6}";

/// Its body looks like a request, which must not be taken for one.
fn request(host: &str, chunk_bytes: Option<usize>) -> String {
    let body = "GET / HTTP/1.1\r\nHost: body.test\r\n\r\n";
    let rest = match chunk_bytes {
        None => format!("Content-Length: {}\r\n\r\n{body}", body.len()),
        Some(size) => {
            let chunk =
                |it: &[u8]| format!("{:x};a=b\r\n{}\r\n", it.len(), str::from_utf8(it).unwrap());
            let chunks: String = body.as_bytes().chunks(size).map(chunk).collect();
            format!("Transfer-Encoding: chunked\r\n\r\n{chunks}0\r\nSum: 1\r\n\r\n")
        }
    };
    format!("POST /a HTTP/1.1\r\nHost: {host}\r\n{rest}")
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_server_name_is_found_however_it_is_split(
        name in NAME, record in 1..400usize, segment in 1..400usize,
    ) {
        let stream = in_records(&hello(&name)[5..], record);
        assert_eq!(claims_in_segments(&stream, segment), [Claim::Tls(Some(Host::Name(name)))]);
    }

    #[test]
    fn each_request_is_found_however_it_is_split(
        requests in vec((NAME, proptest::option::of(1..50usize)), 1..5), segment in 1..300usize,
    ) {
        let stream: String = requests.iter().map(|(host, size)| request(host, *size)).collect();
        let hosts: Vec<_> = requests.iter().map(|(host, _)| http(host)).collect();
        assert_eq!(claims_in_segments(stream.as_bytes(), segment), hosts);
    }

    #[test]
    fn damaged_messages_read_the_same_however_they_are_split(
        is_tls: bool, damage in vec(any::<(prop::sample::Index, u8)>(), 1..6), segment in 1..40usize,
    ) {
        let mut stream =
            if is_tls { hello("a.test") } else { request("a.test", Some(9)).repeat(2).into() };
        for (place, byte) in damage {
            *place.get_mut(&mut stream) = byte;
        }
        assert_eq!(claims_in_segments(&stream, segment), claims(&stream));
    }
}
