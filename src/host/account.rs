//! The user behind this process, as records name them.

use microagent_journal::Operator;
use nix::unistd::{User, gethostname, getuid};

pub fn operator() -> Operator {
    let uid = getuid();
    Operator {
        uid: uid.as_raw(),
        user: User::from_uid(uid).ok().flatten().map(|user| user.name),
        sudo_user: std::env::var("SUDO_USER").ok().filter(|user| is_account_name(user)),
        host: gethostname().unwrap_or_default().to_string_lossy().into(),
    }
}

/// An overlong variable must not make a record too large to write.
fn is_account_name(text: &str) -> bool {
    (1..=256).contains(&text.len())
}
