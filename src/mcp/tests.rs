//! The lists that go past one reply.

use serde_json::{Value, json};

use super::server::Server;
use super::{Allowances, Asked};
use crate::custody::fixture::{Fixture, denied_lookup};
use crate::{Cancel, Microagent, Settings};

fn call(microagent: &Microagent, tool: &str, arguments: Value) -> Result<Value, Value> {
    let allowances = Allowances::new(Asked::default(), microagent).unwrap();
    let server = Server::new(microagent.clone(), allowances);
    let arguments = arguments.as_object().unwrap().clone();
    let reply = server.call(&server.tool(tool).unwrap(), arguments, Cancel::default())?;
    assert_eq!(reply["meta"].get("truncated"), None);
    Ok(reply["result"].clone())
}

/// The length of each page of `count` workspaces, whose entries grow with the state folder's path.
fn pages_of_workspaces(count: usize, state_dir: &str) -> Vec<usize> {
    let folder = tempfile::tempdir().unwrap();
    let microagent = Microagent::new(folder.path().join(state_dir), Settings::default()).unwrap();
    let names: Vec<_> = (0..count).map(|number| format!("w{number:04}")).collect();
    for name in &names {
        fs_err::create_dir_all(microagent.workspaces().entry(name)).unwrap();
    }
    let (mut pages, mut after) = (Vec::new(), Value::Null);
    while pages.is_empty() || !after.is_null() {
        let page = call(&microagent, "workspace.list", json!({"after": after})).unwrap();
        pages.push(page["workspaces"].as_array().unwrap().clone());
        after = page["next_after"].clone();
    }
    assert!(pages.iter().flatten().map(|listed| listed["name"].as_str().unwrap()).eq(&names));
    pages.iter().map(Vec::len).collect()
}

#[test]
fn workspaces_come_500_at_a_time_or_as_many_as_fit() {
    assert_eq!(pages_of_workspaces(500, "state"), [500]);
    assert_eq!(pages_of_workspaces(501, "state"), [500, 1]);
    assert!(pages_of_workspaces(501, &"deep/".repeat(150))[0] < 500);
}

#[test]
fn records_come_1000_at_a_time_or_as_many_as_fit() {
    let mut fixture = Fixture::new();
    fixture.start();
    fixture.access((0..1001).map(|number| denied_lookup(&format!("{number}.test"))));
    for (tool, key, total) in
        [("workspace.events", "events", 1003), ("workspace.egress", "egress", 1001)]
    {
        let page = |limit: usize, after: usize| {
            let arguments = json!({"name": "case", "limit": limit, "after_index": after});
            call(fixture.workspace.microagent(), tool, arguments)
        };
        assert_eq!(page(1001, 0).unwrap_err()["message"], "`limit` must be at most 1000");
        let first = page(1000, 0).unwrap();
        let count = first[key].as_array().unwrap().len();
        let bytes = first[key].to_string().len() - "[".len();
        assert!((239 << 10..=240 << 10).contains(&bytes), "{count} records of {bytes} bytes");
        assert!(first["has_more"] == true && first["next_after_index"] == count);
        assert_eq!(page(1000, count - 1).unwrap()[key][0], first[key][count - 1]);
        let last = page(1000, total - 1).unwrap();
        assert!(last["has_more"] == false && last["next_after_index"] == total, "{last}");
    }
}
