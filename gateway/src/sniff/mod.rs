//! Finds the hosts that a guest names in what it sends: in a TLS hello, and in each request of
//! HTTP/1.
//!
//! Bytes are held back only once they are known to be such a message, whose sender does not wait
//! for an answer half way. So no other protocol stalls, and no server sees a name unjudged.

mod http;
#[cfg(test)]
pub(crate) mod tests;
mod tls;

use crate::host::Host;

/// For a hello, a request's head or a line between chunks.
pub const MAX_GATHERED_BYTES: usize = 64 << 10;
pub const MAX_HEADERS: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Claim {
    Tls(Option<Host>),
    Http(Option<Host>),
    /// Another protocol. Nothing more is looked at.
    Opaque,
    /// TLS or HTTP in which a server might find another name than we would. Nothing more is
    /// looked at.
    Unreadable,
}

#[derive(Debug, Default)]
pub struct Sniffer {
    state: State,
    gathered: Vec<u8>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum State {
    #[default]
    Start,
    Hello,
    Http(http::Part),
    Done,
}

impl Sniffer {
    /// Takes from the front of `bytes` up to the next claim, or to their end.
    pub fn next_claim(&mut self, bytes: &mut &[u8]) -> Option<Claim> {
        while let Some(&first) = bytes.first() {
            let claim = match self.state {
                State::Start if http::is_blank(&first) => {
                    *bytes = &bytes[1..];
                    None
                }
                State::Start if tls::RECORD_TYPES.contains(&first) => self.enter(State::Hello),
                State::Start => self.enter(State::Http(http::Part::Method)),
                State::Hello => self.take_hello(bytes),
                State::Http(part) => self.take_http(part, bytes),
                State::Done => {
                    *bytes = &[];
                    None
                }
            };
            if claim.is_some() {
                return claim;
            }
            if self.gathered.len() == MAX_GATHERED_BYTES {
                return self.finish(Claim::Unreadable);
            }
        }
        None
    }

    /// How many of the latest bytes must not be passed on yet.
    pub fn held(&self) -> usize {
        match self.state {
            State::Hello | State::Http(http::Part::Headers) => self.gathered.len(),
            _ => 0,
        }
    }

    /// At the end of the stream, which gives up what was held.
    pub fn last_claim(&mut self) -> Option<Claim> {
        if self.held() > 0 { self.finish(Claim::Unreadable) } else { None }
    }

    fn take_hello(&mut self, bytes: &mut &[u8]) -> Option<Claim> {
        self.gather(bytes, bytes.len());
        self.finish(tls::claim(&self.gathered)?)
    }

    fn gather(&mut self, bytes: &mut &[u8], count: usize) {
        let (taken, rest) = bytes.split_at(count.min(MAX_GATHERED_BYTES - self.gathered.len()));
        self.gathered.extend(taken);
        *bytes = rest;
    }

    fn enter(&mut self, state: State) -> Option<Claim> {
        self.state = state;
        self.gathered.clear();
        None
    }

    fn finish(&mut self, claim: Claim) -> Option<Claim> {
        *self = Self { state: State::Done, gathered: Vec::new() };
        Some(claim)
    }
}
