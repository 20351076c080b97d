//! Lets a signal call long work off.

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::failure::Failure;
use crate::Cancel;

/// The first signal lets the work clean up, and the second ends this process.
pub fn cancel_on_signal() -> Result<Cancel, Failure> {
    let cancel = Cancel::default();
    let (mut signals, signalled) = (Signals::new([SIGINT, SIGTERM, SIGHUP])?, cancel.clone());
    std::thread::spawn(move || {
        for (earlier, signal) in signals.forever().enumerate() {
            if earlier > 0 {
                std::process::exit(128 + signal);
            }
            signalled.cancel();
        }
    });
    Ok(cancel)
}

/// Reacts to the first signal, on a thread of its own.
pub fn on_interrupt(react: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || signals.forever().next().map(|_| react()));
    Ok(())
}
