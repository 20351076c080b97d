//! Text of a bounded size.

use std::error::Error;

/// The longest reason, guidance or error message. Two of them fit what a harness shows its model.
const MAX_MESSAGE_BYTES: usize = 4 << 10;

pub fn beginning(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// Short, and with nothing for a terminal to act on.
pub fn message(text: &str) -> String {
    let ellipsis = if text.len() > MAX_MESSAGE_BYTES { "…" } else { "" };
    let kept = beginning(text, MAX_MESSAGE_BYTES - ellipsis.len());
    kept.replace(|it: char| it.is_control() && it != '\n', " ") + ellipsis
}

/// An error with its causes.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    message(&microagent_journal::describe(error))
}
