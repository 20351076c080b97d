//! Input far past the limits in `docs/limits.md`, under caps on memory and processor time.
//!
//! A program that meets a cap dies of a signal or says that it is out of memory, and so fails its
//! case.

mod guests;
mod hooks;
mod images;
mod kernels;
mod mcp;
mod records;
mod servers;
mod settings;

use crate::support::{Finished, Host, time_scale};

const MEMORY_MIB: u64 = 128;
/// Generous, since an emulated processor runs the suite too.
const PROCESSOR_SECONDS: u64 = 20;

/// What the scripts make their input with.
const TOOLS: &str = r#"
    many() { seq -s "${3- }" -f "$2" "$1"; }
    copies() { awk 'BEGIN { for (n = ARGV[1]; n > 0; n--) printf "%s", ARGV[2] }' "$@"; }
    letters() { head -c "$1" /dev/zero | tr '\0' x; }
    create() { microagent create w --image builtin:busybox "$@"; }
    truncate -s 100G huge
"#;

/// Runs a script in which `microagent` is capped. What feeds it is not.
fn capped_at(memory_mib: u64, host: &Host, script: &str) -> Finished {
    let (bytes, seconds) = (memory_mib << 20, PROCESSOR_SECONDS * u64::from(time_scale()));
    let prlimit = format!("prlimit --core=0 --data={bytes} --cpu={seconds}");
    host.bash(&format!("microagent() {{ {prlimit} microagent \"$@\"; }}{TOOLS}{script}"))
}

fn capped(host: &Host, script: &str) -> Finished {
    capped_at(MEMORY_MIB, host, script)
}

#[track_caller]
fn assert_says(finished: &Finished, code: i32, limit: &str) {
    let is_named = finished.stderr.contains(limit) || finished.text().contains(limit);
    assert!(finished.code == Some(code) && is_named, "expected {code} and {limit:?}: {finished:?}");
}

/// Each script must exit with `code`, name its limit and make no workspace.
#[track_caller]
fn assert_refused(host: &Host, code: i32, cases: &[(&str, &str)]) {
    for (script, limit) in cases {
        println!("{script}");
        assert_says(&capped(host, script), code, limit);
        assert!(!host.folder_of("w").exists());
    }
}

#[test]
fn the_cap_on_memory_takes_effect_and_leaves_room_for_ordinary_work() {
    let host = Host::sharing(&["images"]);
    capped(&host, "create").exited(0);
    // It is within its limit, and is read whole.
    let large = capped(&host, "truncate -s 512M large; microagent kernel install --from large");
    assert_says(&large, 134, "memory allocation");
}
