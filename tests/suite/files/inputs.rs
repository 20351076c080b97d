//! `-v` with the host's files, set-up scripts, and outputs.

use std::time::Duration;

use microagent::{Command, Initiator, Input, Request, Silent, Spec};
use serde_json::json;

use super::{assert_refused, image_with_a_user};
use crate::support::{BUSYBOX, Host, patience};

fn create(host: &Host, image: &str, adjust: impl FnOnce(&mut Spec)) {
    let mut spec = Spec::new(image.parse().unwrap());
    adjust(&mut spec);
    host.library()
        .create(&"w".parse().unwrap(), &spec, &Request::new(Initiator::Library, None), &Silent)
        .unwrap();
}

#[test]
fn essential_a_failed_run_has_its_inputs_and_keeps_its_outputs() {
    let host = Host::new();
    let image = image_with_a_user(&host);
    let run = host.bash(&format!(
        "mkdir project; echo a >project/a; echo b >b
        microagent --output json run --name w -v ./project:/work -v ./b:/new/place/b \
            --output log=/work/latest --output none=/none {image} \
            sh -c 'cat a /new/place/b >log; ln -s log latest; touch /new/place/c && exit 3'"
    ));
    let declared = run.exited(3).json()["artifacts"].take();
    assert_eq!(
        declared["egress"][0],
        json!({"kind": "output", "name": "log", "path": "/work/latest"})
    );
    assert_eq!(declared["ingress"][1]["mountpoint"], "/new/place/b");
    assert_eq!(host.json(&["status", "w"])["artifacts"], declared);
    assert_eq!(host.json(&["artifact", "w"])["artifacts"], declared);

    assert_eq!(
        host.bash("microagent artifact get w log .; cat latest; ls project").ok(),
        "a\nb\na\n"
    );
    assert_eq!(host.state_of("w"), "failed");
    assert_refused(&host, &[("artifact get w other .", "not_found", "no output named other")]);
}

#[test]
fn set_up_runs_until_it_has_succeeded_once() {
    let host = Host::new();
    host.bash("mkdir project; echo a >project/a; echo key >key").ok();
    create(&host, &image_with_a_user(&host), |spec| {
        let input = |name, destination: &str, mode| Input {
            source: host.scratch().join(name),
            destination: destination.into(),
            mode,
        };
        spec.contents.inputs =
            vec![input("project", "/work", None), input("key", "/work/", Some(0o400))];
        spec.contents.setup = vec![
            "cat; echo $(id -un) $WORD >>attempts".into(),
            "test -e fixed || { seq 9999; echo no luck; exit 7; }".into(),
        ];
        spec.env.insert("WORD".into(), "hello".into());
        spec.command = Command::Shell("cat attempts; ls; stat -c %a key".into());
    });
    let run = || {
        host.run(&["start", "w", "--wait"]);
        host.run(&["--json", "result", "w"]).json()["result"].take()
    };
    let complaint = run()["start_error"].as_str().unwrap().to_owned();
    assert!(complaint.starts_with("set-up script 2 exited with code 7\n"), "{complaint}");
    assert!(complaint.ends_with("9999\nno luck"), "{complaint}");
    let detail = host.journal("w").pop().unwrap()["detail"].take();
    assert_eq!(detail, "the workload never ran: set-up script 2 exited with code 7");

    host.bash("touch project/fixed").ok();
    let expected = "app hello\napp hello\na\nattempts\nfixed\nkey\n400\n";
    assert_eq!(run()["stdout"], expected);
    host.bash("rm -r project key").ok();
    assert_eq!(run()["stdout"], expected);
}

#[test]
fn set_up_is_held_to_the_timeout() {
    let host = Host::new();
    create(&host, BUSYBOX, |spec| {
        spec.contents.setup = vec![format!("sleep {}", 2 * patience().as_secs())];
        spec.timeout = Some(Duration::from_millis(300));
    });
    host.run(&["start", "w"]).exited(1);
    let result = host.run(&["--json", "result", "w"]).json()["result"].take();
    assert!(result["start_error"].as_str().unwrap().contains("timed out after 300ms"), "{result}");
}

#[test]
fn bad_flags_are_refused_before_anything_is_made() {
    let host = Host::new();
    for (flags, kind, words) in [
        ("-v ./absent:/a", "not_found", "absent"),
        ("-v absent:/a", "not_found", "no volume"),
        ("-v a.tar.gz:/a", "unsupported", "bundle"),
        ("-v ./a.ext4:/a:ro", "unsupported", "disk file"),
        ("-v .:/a:ro", "unsupported", "read-only"),
        ("-v .:a", "permanent", "SOURCE:/PATH"),
        ("-v v:/a:z", "permanent", "SOURCE:/PATH"),
        ("-v v:/", "permanent", "cannot be mounted"),
        ("-v v:/proc/a", "permanent", "cannot be mounted"),
        ("-v v:/a -v v:/b", "permanent", "repeats"),
        ("-v a:/a -v b:/b -v c:/c -v d:/d -v e:/e -v f:/f -v g:/g", "permanent", "at most 6"),
        ("--output a=relative", "permanent", "absolute"),
        ("--output a=/a --output a=/b", "permanent", "twice"),
        ("--output yaml", "permanent", "NAME=/PATH"),
        ("--output a=/a --rm", "permanent", "only copy"),
    ] {
        assert_refused(&host, &[(&format!("run {flags} {BUSYBOX} true"), kind, words)]);
    }
    assert_refused(&host, &[("list --output a=/a", "permanent", "only create, run and dispatch")]);
    assert_eq!(host.json(&["list"])["workspaces"], json!([]));

    let created =
        host.run(&["--output", "a=/a", "create", "w", "--image", BUSYBOX, "--output=json"]);
    assert_eq!(created.exited(0).json()["artifacts"]["egress"][0]["name"], "a");
}
