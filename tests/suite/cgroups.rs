//! Limits on what a machine takes from the host.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::json;

use crate::support::{BUSYBOX, Finish, Host, eventually};

#[test]
fn limits_that_cannot_be_enforced_refuse_the_start_and_leave_no_record() {
    let host = Host::new();
    host.create("w", "true");
    let records = host.journal("w");
    fs::write(host.scratch().join("cgroup.controllers"), "cpu memory").unwrap();
    let limited = |arguments| {
        host.command(arguments).arg("--json").env("MICROAGENT_CGROUP", host.scratch()).finish()
    };
    let error = limited(&["start", "w"]).exited(1).error();
    assert!(error["message"].as_str().unwrap().contains("not a folder of cgroup v2"), "{error}");
    assert_eq!(host.journal("w"), records);
    assert!(limited(&["doctor"]).exited(1).json().to_string().contains("MICROAGENT_CGROUP"));
}

#[test]
fn a_limit_without_a_cgroup_is_refused() {
    for variable in ["MICROAGENT_CGROUP_CPU_PERCENT", "MICROAGENT_CGROUP_OVERHEAD_MIB"] {
        let host = Host::sharing(&[]).with_variable(variable, "50");
        let error = host.run(&["--json", "list"]).error();
        assert!(error["message"].as_str().unwrap().contains("needs MICROAGENT_CGROUP"), "{error}");
    }
}

fn groups_in(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_dir() && !path.ends_with("microagent-foreign")).collect()
}

#[test]
#[ignore = "needs a cgroup of its own, which scripts/test gives it"]
fn essential_a_machine_is_held_to_its_cgroup_and_dies_with_it() {
    let tree = env::var_os("MICROAGENT_TEST_CGROUP_TREE").expect("run under scripts/with-cgroup");
    let parent = Path::new(&tree);
    fs::create_dir(parent.join("microagent-foreign")).unwrap();
    let host = Host::new()
        .with_variable("MICROAGENT_CGROUP", parent)
        .with_variable("MICROAGENT_CGROUP_CPU_PERCENT", "70")
        .with_variable("MICROAGENT_CGROUP_OVERHEAD_MIB", "400");
    host.ok(&["create", "w", "--image", BUSYBOX, "--profile", "tiny", "--exec", "yes >/dev/null"]);
    host.ok(&["start", "w"]);
    let status = host.json(&["status", "w"]);

    let [group] = &groups_in(parent)[..] else { panic!("{:?}", groups_in(parent)) };
    let read = |file| fs::read_to_string(group.join(file)).unwrap();
    assert_eq!([read("cpu.max"), read("memory.max")], ["70000 100000\n", "687865856\n"]);
    for pid in [&status["pid"], &status["gateway"]["pid"]] {
        assert!(read("cgroup.procs").lines().any(|line| line == format!("{pid}")), "{status}");
    }
    let recorded = &host.payloads("w", "lifecycle.starting")[0]["host_limits"];
    assert_eq!(*recorded, json!({"cpu_percent": 70, "memory_mib": 656}));
    eventually(|| !read("cpu.stat").contains("nr_throttled 0\n"));
    host.ok(&["gc"]);
    assert!(group.exists());

    fs::write(group.join("memory.max"), "1M").unwrap();
    host.run(&["wait", "w"]).exited(1);
    let last = host.journal("w").pop().unwrap();
    assert!(last["detail"].as_str().unwrap().contains("out of memory"), "{last}");
    eventually(|| read("cgroup.events").contains("populated 0"));
    host.ok(&["gc"]);
    assert!(!group.exists());
    fs::remove_dir(parent.join("microagent-foreign")).unwrap();
}
