//! What the tests share.

mod attended;
mod environment;
mod host;
mod isolation;
mod journal;
pub mod judge;
mod live;
mod mount;
mod output;
mod process;
mod registry;
mod user;
mod watch;
pub mod world;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use attended::Attended;
pub use host::{Host, StopOnDrop, backend};
pub use journal::{at_rest, ending, history, is_terminal, run_folder, sound_journal};
pub use live::{Live, Terminal};
pub use mount::{Cramped, Mount};
pub use output::{Finish, Finished, spawn, spawn_fed};
pub use process::Process;
pub use registry::Registry;
pub use user::OrdinaryUser;
pub use watch::{Watch, await_blocked, await_record};
pub use world::World;

/// Runs before `main`, so that no test can have the host's network, however the suite is started.
#[used]
// SAFETY: the C library calls each function in this section once, and needs nothing back.
#[unsafe(link_section = ".init_array")]
static CUT_OFF: extern "C" fn() = {
    extern "C" fn cut_off() {
        isolation::cut_off_process();
        // SAFETY: before `main` there is one thread.
        unsafe { environment::forget_the_callers_settings() }
    }
    cut_off
};

pub const BUSYBOX: &str = "builtin:busybox";
pub const KILL: &[&str] = &["kill", "w", "--yes", "--reason", "a test"];

/// What `scripts/test` prepares.
pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("fixtures")
}

/// Real Debian with Python.
pub fn debian() -> String {
    image("debian-python.tar")
}

/// The same with curl, git, pip and Node, at several times the size.
pub fn debian_with_clients() -> String {
    image("debian-clients.tar")
}

fn image(name: &str) -> String {
    let archive = fixtures().join(name);
    assert!(archive.exists(), "run scripts/test-image first");
    format!("oci-archive:{}", archive.display())
}

/// Stretched as the product's own deadlines are. For giving up, never for waiting.
pub fn patience() -> Duration {
    Duration::from_secs(180) * time_scale()
}

pub fn time_scale() -> u32 {
    std::env::var("MICROAGENT_TIME_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

/// For what has no event to wait on.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < patience(), "it never came to hold");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// The text at `pointer` in each of `rows`.
#[track_caller]
pub fn column<'a>(rows: &'a Value, pointer: &str) -> Vec<&'a str> {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|it| it.pointer(pointer).unwrap().as_str().unwrap())
        .collect()
}
