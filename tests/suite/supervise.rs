//! Restart policies and health checks.

use std::num::NonZeroU32;
use std::time::Duration;

use microagent::{Command, Error, Health, Initiator, Probe, Request, Restart, Silent, Spec};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{BUSYBOX, Finish, Host, Live, patience};

fn create(host: &Host, policy: &str, script: &str) -> Value {
    host.json(&["create", "w", "--image", BUSYBOX, "--restart", policy, "--exec", script])
}

fn create_checked(host: &Host, script: &str, health: Health) -> microagent::Result<()> {
    let mut spec = Spec::new(BUSYBOX.parse().unwrap());
    (spec.command, spec.restart) = (Command::Shell(script.into()), Restart::OnFailure);
    spec.health = Some(health);
    let request = Request::new(Initiator::Library, None);
    host.library().create(&"w".parse()?, &spec, &request, &Silent).map(drop)
}

fn eager(probe: Probe) -> Health {
    let mut health = Health::new(probe);
    (health.interval, health.timeout) = (Duration::from_millis(100), patience());
    health.retries = NonZeroU32::new(2).unwrap();
    health
}

#[test]
fn essential_on_failure_restarts_until_the_workload_succeeds() {
    let host = Host::new();
    let created = create(&host, "on-failure", "test -e /ran || { touch /ran; exit 1; }");
    assert_eq!(created["restart"], "on-failure");
    assert_eq!(host.json(&["list"])["workspaces"][0]["restart"], "on-failure");
    assert_eq!(host.json(&["status", "w"])["restartPolicy"], "on-failure");
    let expected = json!({
        "workspace": "w", "policy": "on-failure", "restarts": 1, "final_state": "stopped",
        "ended_by": "policy",
    });
    assert_eq!(host.json(&["supervise", "w", "--interval", "0"]), expected);
    assert_eq!(host.records("w", "lifecycle.starting")[1]["initiator"], "restart_policy");
}

#[test]
fn never_starts_nothing_and_always_restarts_a_success() {
    let host = Host::new();
    create(&host, "never", "true");
    assert_eq!(host.json(&["supervise", "w"])["final_state"], "prepared");
    host.ok(&["delete", "--force", "w"]);
    create(&host, "always", "true");
    let ended = host.json(&["supervise", "w", "--interval", "0", "--max-restarts", "1"]);
    assert_eq!([&ended["restarts"], &ended["ended_by"]], [&json!(1), &json!("max_restarts")]);
}

#[test]
fn an_operator_is_never_overruled() {
    let host = Host::new();
    create(&host, "always", "test -e /broken && exit 1; exec sleep 999");
    let supervise = |until: &str| {
        let mut live = Live::spawn(&mut host.command(&["supervise", "w", "--interval", "24h"]));
        live.stderr.until(until);
        live
    };
    let ends = |live: Live| assert!(live.finish().ok().contains("restarts: 0; an operator"));

    let live = supervise("running");
    assert_eq!(host.run(&["--json", "supervise", "w"]).exited(1).error()["kind"], "conflict");
    host.ok(&["kill", "w", "--yes", "--reason", "test"]);
    ends(live);

    let live = supervise("running");
    host.ok(&["exec", "w", "touch", "/broken"]);
    live.signal(Signal::SIGTERM);
    ends(live);
    assert_eq!(host.state_of("w"), "halted");

    // Between two runs there is nothing to end but the supervision.
    for verb in [&["halt", "w"][..], &["delete", "--yes", "w"]] {
        let live = supervise("failed");
        host.run(verb);
        ends(live);
    }
}

#[test]
fn a_failing_command_ends_the_run_with_its_cause_and_a_passing_one_leaves_no_trace() {
    let host = Host::new();
    // It passes three times in the first run, and always in the second, whose /dev is fresh.
    let probe = "test -e /dev/first || exit 0; echo >>/probes; test $(wc -l </probes) -le 3";
    let workload = "test -e /probes && exit 0; touch /dev/first; exec sleep 999";
    let health = eager(Probe::Exec(["sh", "-c", probe].map(Into::into).into()));
    create_checked(&host, workload, health).unwrap();
    let ended = host.json(&["supervise", "w", "--interval", "0"]);
    assert_eq!([&ended["restarts"], &ended["final_state"]], [&json!(1), &json!("stopped")]);
    assert_eq!(host.records("w", "lifecycle.failed")[0]["payload"]["reason"], "unhealthy");
    let [finding] = &host.records("w", "operation.requested")[..] else { panic!("not one record") };
    let cause = "2 in a row failed, the last because the command exited with 1";
    assert_eq!(finding["payload"]["finding"], cause);
}

#[test]
fn init_asks_a_server_on_the_guests_loopback() {
    let host = Host::new();
    let get = |path: &str| eager(Probe::HttpGet { port: 8080, path: path.into() });
    let refused = create_checked(&host, "true", get("/ HTTP/1.1\r\nX: y"));
    assert!(matches!(refused, Err(Error::InvalidHealth(_))), "{refused:?}");

    let workload = r#"mkdir -p /www/cgi-bin; cat >/www/cgi-bin/health <<'END'
#!/bin/sh
echo >>/asked
if [ $(wc -l </asked) -le 3 ]; then status=200; else status=503; fi
printf 'HTTP/1.0 %s X\r\n\r\n' $status
END
        chmod +x /www/cgi-bin/health; httpd -p 127.0.0.1:8080 -h /www; exec sleep 999"#;
    create_checked(&host, workload, get("/cgi-bin/health")).unwrap();
    host.ok(&["start", "w"]);
    let listening = "until netstat -ltn | grep -q :8080; do usleep 50000; done";
    host.ok(&["exec", "w", "sh", "-c", listening]);
    let mut live = Live::spawn(&mut host.command(&["supervise", "w", "--interval", "24h"]));
    live.stderr.until("failed (");
    live.signal(Signal::SIGINT);
    live.finish().ok();
    let finding = host.records("w", "operation.requested").pop().unwrap();
    assert!(finding["detail"].as_str().unwrap().ends_with("status 503"), "{finding}");
}
