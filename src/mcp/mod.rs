//! The MCP server: a thin adapter over the library, for a caller that is not trusted.

mod allowances;
mod bounds;
mod call;
mod common;
mod confirmation;
mod failure;
mod idempotency;
mod input;
mod lines;
mod schema;
mod server;
mod stdio;
#[cfg(test)]
mod tests;
mod tool;
mod tools;
mod validate;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::allowances::{AllowanceError, Allowances, Asked};
use self::bounds::MAX_RESULT_BYTES;
use self::call::Call;
use self::failure::{Failure, Outcome};
pub use self::stdio::serve;
use self::tool::{Declaration, Effect, Tool};

/// No lock here guards state that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
