//! Secrets for a guest. Only references are stored; values are looked up anew for each run.

mod declared;
mod dotenv;
mod error;
mod helper;
mod reference;
mod vault;

use microagent_wire::{MAX_SECRET_BYTES as MAX_VALUE_BYTES, is_secret_name};

pub use self::declared::{Declaration, SecretName, Secrets};
pub use self::dotenv::DotenvFault;
pub use self::error::{ResolveError, SecretError};
pub(crate) use self::helper::helper_places;
pub use self::reference::SecretRef;

const MAX_SECRETS: usize = 256;
/// They reach the guest in one message.
const MAX_TOTAL_BYTES: usize = 4 << 20;

/// How long a helper or Vault may take, before scaling.
const PATIENCE_SECONDS: u32 = 30;
