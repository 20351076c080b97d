//! The tools beside the lifecycle's, compared with the verbs that they mirror.

mod guest;
mod reading;
mod refusals;
mod stores;

use serde_json::{Value, json};

use super::client::Client;
use crate::support::Host;

/// A client that holds each result to the schema that its tool declares.
struct Agent {
    client: Client,
    tools: Vec<Value>,
}

impl Agent {
    fn start(host: &Host, flags: &[&str]) -> Self {
        let mut client = Client::start(host, flags);
        let listing = client.request("tools/list", json!({}));
        Self { tools: listing["result"]["tools"].as_array().unwrap().clone(), client }
    }

    #[track_caller]
    fn tool(&self, name: &str) -> &Value {
        self.tools.iter().find(|it| it["name"] == name).unwrap()
    }

    /// The schemas allow further keys, but a key that they leave out is an oversight.
    #[track_caller]
    fn ok(&mut self, tool: &str, arguments: Value) -> Value {
        let reply = self.client.reply(tool, arguments);
        assert_eq!((&reply["ok"], reply["meta"].get("truncated")), (&json!(true), None), "{reply}");
        let result = &reply["result"];
        let schema = &self.tool(tool)["outputSchema"]["properties"]["result"];
        let schema = schema.get("anyOf").map_or(schema, |forms| &forms[0]);
        for key in schema["required"].as_array().unwrap() {
            assert!(result.get(key.as_str().unwrap()).is_some(), "{tool} lacks {key}");
        }
        for (key, value) in result.as_object().unwrap() {
            let declared = schema["properties"][key]["type"].to_string();
            let fits = match value {
                Value::Null => declared.contains("null"),
                Value::Bool(_) => declared.contains("boolean"),
                Value::Number(it) if !it.is_f64() && declared.contains("integer") => true,
                Value::Number(_) => declared.contains("number"),
                Value::String(_) => declared.contains("string"),
                Value::Array(_) => declared.contains("array"),
                Value::Object(_) => declared.contains("object"),
            };
            assert!(fits, "{tool} declares {key} as {declared}, and gave {value}");
        }
        result.clone()
    }

    #[track_caller]
    fn preview(&mut self, tool: &str, mut arguments: Value) -> Vec<String> {
        arguments["preview"] = true.into();
        serde_json::from_value(self.client.ok(tool, arguments)["actions"].take()).unwrap()
    }

    /// Its preview, if it has one, must be refused alike.
    #[track_caller]
    fn refused(&mut self, tool: &str, mut arguments: Value, kind: &str) {
        let error = self.client.fails(tool, arguments.clone());
        assert_eq!(error["kind"], kind, "{tool} {arguments}: {error}");
        if self.tool(tool)["annotations"]["destructiveHint"] == true {
            arguments["preview"] = true.into();
            let error = self.client.fails(tool, arguments.clone());
            assert_eq!(error["kind"], kind, "{tool} {arguments}: {error}");
        }
    }
}

#[test]
fn hints_say_what_each_tool_can_do_and_none_chooses_a_kernel() {
    let agent = Agent::start(&Host::new(), &[]);
    let reading = "workspace.stats workspace.logs workspace.events workspace.egress events.query \
        snapshot.list volume.list volume.inspect images.list artifacts.list network.inspect \
        microagent.describe microagent.ping profiles.list host.inspect doctor.check";
    let adding = "workspace.clone snapshot.create volume.create images.pull";
    let destroying = "workspace.exec workspace.commit snapshot.delete volume.delete images.tag \
        images.delete images.prune cp artifacts.get";
    for (names, reads, destroys) in
        [(reading, true, false), (adding, false, false), (destroying, false, true)]
    {
        for name in names.split(' ') {
            let (tool, hints) = (agent.tool(name), &agent.tool(name)["annotations"]);
            assert_eq!([&hints["readOnlyHint"], &hints["destructiveHint"]], [reads, destroys]);
            assert_eq!(tool["inputSchema"]["properties"].get("preview").is_some(), destroys);
            let is_open = ["workspace.exec", "images.pull"].contains(&name);
            assert_eq!(hints["openWorldHint"], is_open, "{name}");
        }
    }
    assert!(!agent.tools.iter().any(|it| it["name"].as_str().unwrap().starts_with("kernel.")));
}
