//! Black-box tests of the built programs, a file for each feature.
//!
//! The suite runs against the backend that `MICROAGENT_BACKEND` names, or else the host's own.
//! Tests named `essential_*`, at least one for each feature, are those that always run on KVM.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod support;

mod backends;
mod cgroups;
mod commit;
mod confinement;
mod credentials;
mod custody;
mod docs;
mod errors;
mod events;
mod exec;
mod files;
mod fleet;
mod gateway;
mod govern;
mod images;
mod init;
mod inventory;
mod limits;
mod machine;
mod mcp;
mod network;
mod perf;
mod query;
mod records;
mod registries;
mod result;
mod run;
mod secrets;
mod snapshots;
mod spec;
mod stock_kernel;
mod stored;
mod supervise;
mod surroundings;
mod templates;
mod terminal;
mod unprivileged;
mod wait;
mod working_day;
