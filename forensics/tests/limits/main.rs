//! Disks at and past each limit on evidence, put before a real reader in its real jail.

#![allow(clippy::unwrap_used, reason = "this is a test, though it has no #[test] functions")]

mod cases;
#[expect(dead_code, reason = "the tests of ext4 use the rest")]
#[path = "../ext4/support.rs"]
mod support;
mod volume;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

/// The argument that makes this program the reader.
const AS_READER: &str = "--as-reader";

fn main() -> ExitCode {
    if std::env::args().any(|argument| argument == AS_READER) {
        microagent_forensics::reader::main().unwrap();
        return ExitCode::SUCCESS;
    }
    let trials = cases::ALL.iter().map(|&(name, case)| {
        Trial::test(name, move || {
            case();
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
