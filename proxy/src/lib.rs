//! Puts credentials into a guest's requests without letting the guest see them.
//!
//! A [`Broker`] replaces a placeholder in requests that the guest addresses to it. An
//! [`Interceptor`] opens the guest's TLS connections and sets a header. Both record a request
//! before it leaves, and keep the value out of the response. Neither opens a file, starts a
//! thread or makes a connection of its own: they ask the [`Outside`].

#![forbid(unsafe_code)]

mod authority;
mod body;
mod broker;
mod deadline;
mod grant;
mod guest;
mod headers;
mod interceptor;
mod outside;
mod placeholder;
mod receipt;
mod redact;
mod refusal;
mod screen;
mod settings;
mod target;
#[cfg(test)]
mod tests;
mod upstream;

pub use authority::Authority;
pub use broker::Broker;
pub use grant::{Grant, GrantError};
pub use interceptor::Interceptor;
pub use outside::{Io, Outside, Unrecorded};
pub use receipt::describe_briefly;
pub use settings::{Credentials, Endpoint, Interception, SetupError, Swap};
pub use upstream::Trust;
