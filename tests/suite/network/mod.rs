//! A guest's network, in a world of the test's own.

mod clients;
mod load;
mod policy;
mod ports;
mod reach;
mod reports;
mod settings;
mod verbs;

use std::io;
use std::net::TcpStream;

use serde_json::Value;

use crate::support::{Host, World};

/// A running workspace with no command.
struct Guest<'a> {
    host: &'a Host,
    name: &'a str,
}

impl<'a> Guest<'a> {
    /// `flags` are split at spaces.
    #[track_caller]
    fn start(host: &'a Host, name: &'a str, image: &str, flags: &str) -> Self {
        host.start(name, image, flags);
        Self { host, name }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.host.sh(self.name, script)
    }

    /// Runs `script` after `prelude.py`, with the world's addresses as constants.
    #[track_caller]
    fn python(&self, script: &str) -> String {
        let constants = [
            ("PUBLIC_V4", World::PUBLIC_V4),
            ("PUBLIC_V6", World::PUBLIC_V6),
            ("OTHER_V4", World::OTHER_V4),
            ("PRIVATE_V4", World::PRIVATE_V4),
            ("RESOLVER", World::RESOLVER),
            ("UNREACHABLE_V6", World::UNREACHABLE_V6),
        ];
        let constants = constants.map(|(name, ip)| format!("{name} = '{ip}'\n")).concat();
        let program = [&constants, include_str!("prelude.py"), script].concat();
        self.host.ok(&["exec", self.name, "--timeout", "0", "--", "python3", "-c", &program])
    }

    /// Halts it, after which every flow has its last record.
    fn finish(self) -> Records {
        self.host.ok(&["halt", self.name]);
        Records::of(self.host, self.name)
    }
}

/// What `egress` prints.
struct Records(Vec<Value>);

impl Records {
    fn of(host: &Host, name: &str) -> Self {
        Self(host.json(&["egress", name])["egress"].as_array().unwrap().clone())
    }

    /// Those of this event that have each of the keys in `facts`, with the same value.
    fn matching(&self, event: &str, facts: &Value) -> Vec<&Value> {
        let facts = facts.as_object().unwrap();
        let fits = |record: &Value| facts.iter().all(|(key, value)| record[key] == *value);
        self.0.iter().filter(|record| record["event"] == event && fits(record)).collect()
    }

    #[track_caller]
    fn find(&self, event: &str, facts: Value) -> &Value {
        self.matching(event, &facts).first().unwrap_or_else(|| {
            let details: Vec<_> = self.0.iter().map(|it| it["raw"]["detail"].to_string()).collect();
            panic!("no {event} with {facts} in {:.8000}", details.join("\n"))
        })
    }
}

fn echo(stream: TcpStream) {
    let _ = io::copy(&mut &stream, &mut &stream);
}
