//! Follows the requests of an HTTP/1 connection (RFC 9112), so that each one's host is seen.

use super::{Claim, MAX_HEADERS, Sniffer, State};
use crate::host::Host;

const VERTICAL_TAB: u8 = 0x0b;
const CRLF: &[u8] = b"\r\n";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Method,
    RequestLine,
    Headers,
    /// With the number of bytes to come.
    Body(u64),
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
}

impl Sniffer {
    /// `bytes` is not empty.
    pub(super) fn take_http(&mut self, part: Part, bytes: &mut &[u8]) -> Option<Claim> {
        match part {
            Part::Method => self.take_method(bytes),
            Part::Body(left) => self.enter(match skip(bytes, left) {
                0 => State::Start,
                left => State::Http(Part::Body(left)),
            }),
            Part::Chunk(left) => self.enter(State::Http(match skip(bytes, left) {
                0 => Part::ChunkEnd,
                left => Part::Chunk(left),
            })),
            _ => {
                let end = bytes.iter().position(|&byte| byte == b'\n');
                self.gather(bytes, end.map_or(bytes.len(), |end| end + 1));
                if self.gathered.ends_with(b"\n") { self.end_line(part) } else { None }
            }
        }
    }

    fn take_method(&mut self, bytes: &mut &[u8]) -> Option<Claim> {
        self.gather(bytes, 1);
        match self.gathered.last() {
            Some(byte) if is_blank(byte) && *byte != b'\n' => {
                self.state = State::Http(Part::RequestLine);
            }
            // A server may refuse a method of any length, and go on to the next request.
            Some(byte) if byte.is_ascii_graphic() => {}
            _ => return self.finish(Claim::Opaque),
        }
        None
    }

    fn end_line(&mut self, part: Part) -> Option<Claim> {
        let text = self.gathered.as_slice();
        let next = match part {
            Part::RequestLine if !is_request_line(text) => return self.finish(Claim::Opaque),
            Part::RequestLine | Part::Headers => return self.end_head_line(),
            Part::ChunkSize => match httparse::parse_chunk_size(text) {
                Ok(httparse::Status::Complete((_, 0))) => State::Http(Part::Trailers),
                Ok(httparse::Status::Complete((_, size))) => State::Http(Part::Chunk(size)),
                _ => return self.finish(Claim::Unreadable),
            },
            Part::ChunkEnd if text == CRLF => State::Http(Part::ChunkSize),
            Part::Trailers if text == CRLF => State::Start,
            Part::Trailers if text.ends_with(CRLF) => State::Http(Part::Trailers),
            _ => return self.finish(Claim::Unreadable),
        };
        self.enter(next)
    }

    fn end_head_line(&mut self) -> Option<Claim> {
        self.state = State::Http(Part::Headers);
        if !self.gathered.ends_with(b"\n\r\n") && !self.gathered.ends_with(b"\n\n") {
            return None;
        }
        let Some((host, next)) = read_head(&self.gathered) else {
            return self.finish(Claim::Unreadable);
        };
        self.enter(next);
        Some(Claim::Http(host))
    }
}

/// Returns how many of `count` bytes are still to come.
fn skip(bytes: &mut &[u8], count: u64) -> u64 {
    let skipped = usize::try_from(count).map_or(bytes.len(), |count| count.min(bytes.len()));
    *bytes = &bytes[skipped..];
    count - skipped as u64
}

/// As the most lenient server would have it.
fn is_request_line(line: &[u8]) -> bool {
    let words = line.split(is_blank).filter(|word| !word.is_empty());
    words.skip(2).any(|word| word.get(..5).is_some_and(|it| it.eq_ignore_ascii_case(b"HTTP/")))
}

/// What a server may take for a space in a request line (RFC 9112 section 3).
pub fn is_blank(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || *byte == VERTICAL_TAB
}

/// The host, and what follows the head. `None` if two servers could disagree on either.
fn read_head(head: &[u8]) -> Option<(Option<Host>, State)> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head).ok().filter(httparse::Status::is_complete)?;
    let only = |name: &str| {
        let mut found = request.headers.iter().filter(|it| it.name.eq_ignore_ascii_case(name));
        match (found.next(), found.next()) {
            (None, _) => Some(None),
            (Some(header), None) => str::from_utf8(header.value).ok().map(Some),
            _ => None,
        }
    };

    let in_target = match (request.method?, request.path?) {
        ("CONNECT", authority) => Some(authority),
        (_, path) if path.starts_with('/') || path == "*" => None,
        (_, url) => url.split_once("://")?.1.split(['/', '?']).next(),
    };
    let mut hosts = [in_target, only("host")?].into_iter().flatten().map(Host::of_authority);
    let host = match (hosts.next(), hosts.next()) {
        (Some(first), Some(second)) if first != second => return None,
        (Some(host), _) => Some(host?),
        (None, _) => None,
    };

    let next = match (only("content-length")?, only("transfer-encoding")?) {
        (None, None) => State::Start,
        (Some(length), None) if length.bytes().all(|byte| byte.is_ascii_digit()) => {
            State::Http(Part::Body(length.parse().ok()?))
        }
        (None, Some(coding)) if coding.eq_ignore_ascii_case("chunked") => {
            // HTTP/1.0 has no chunks.
            (request.version? == 1).then_some(State::Http(Part::ChunkSize))?
        }
        _ => return None,
    };
    Some((host, next))
}
