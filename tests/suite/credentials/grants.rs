//! The broker, under a semantic grant.

use std::fs;

use super::{KEY, careless, host_with_key, sh};
use crate::support::{BUSYBOX, World};

const SPEC: &str = "agent:
  broker:
    upstream: https://api.test
    secret: API=env:API_KEY
    assurance: semantic
    grant: grant.yaml
    env: [API_URL, API_TOKEN=@secret:API]
";

#[test]
fn essential_a_grant_allows_what_it_declared_at_creation_and_nothing_else() {
    let world = World::new();
    let host = host_with_key(&world);
    let api = world.https("api.test", World::PUBLIC_V4, careless);
    let project = host.scratch().join("project");
    fs::create_dir(&project).unwrap();
    fs::write(project.join("microagent.yaml"), SPEC).unwrap();
    fs::write(project.join("grant.yaml"), include_str!("grant.yaml")).unwrap();
    host.ok(&["create", "w", "--image", BUSYBOX, "--file", "project/microagent.yaml"]);
    fs::remove_dir_all(project).unwrap();
    host.ok(&["start", "w"]);

    let attempts = [
        ("$API_URL/notes/today?page=2", "200"),
        ("$API_URL/notes/yesterday", "403"),
        ("$API_URL/notes/today?page=two", "403"),
        ("$API_URL/notes/today --post-data text", "403"),
        ("$API_URL/notes/today --header 'x-other: 1'", "403"),
        ("$API_URL/notes/echo", "502"),
        ("$API_URL/notes/away", "502"),
    ];
    let script = attempts.map(|(arguments, _)| {
        format!(r#"wget -S -O- --header "x-api-key: $API_TOKEN" {arguments}"#)
    });
    let printed = sh(&host, &script.join("; "));
    let statuses = printed.lines().filter_map(|line| line.strip_prefix("  HTTP/1.1 ")?.get(..3));
    assert!(statuses.eq(attempts.map(|(_, status)| status)), "{printed}");

    let targets: Vec<_> = api.seen().into_iter().map(|request| request.target).collect();
    assert_eq!(targets, ["/notes/today?page=2", "/notes/echo", "/notes/away"]);
    assert_eq!(api.seen()[0].header("x-api-key"), Some(KEY));
    assert!(!world.dns.was_asked_for("other.test"));
    let requests = host.payloads("w", "broker.request");
    assert_eq!([&requests[0]["operation"], &requests[0]["route"]], ["read-note", "/notes/{note}"]);
    assert_eq!([&requests[1]["verdict"], &requests[1]["rule"]], ["deny", "undeclared_operation"]);
}
