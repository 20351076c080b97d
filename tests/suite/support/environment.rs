//! The variables of whoever runs the tests, which must not reach the programs under test.

use std::env;

use super::{Finish, Host};

const PREFIXES: [&str; 6] =
    ["MICROAGENT_", "HF_", "NOMAD_", "REGISTRY_AUTH_", "SSL_CERT_", "VAULT_"];
const SUFFIXES: [&str; 4] = ["_PROXY", "_CA_BUNDLE", "_CA_CERTS", "_CAINFO"];
/// The beginnings of those that steer the tests themselves.
const KEPT: [&str; 3] = ["MICROAGENT_BACKEND", "MICROAGENT_TEST_", "MICROAGENT_TIME_SCALE"];

/// Removes the product's settings, and the caller's tokens, proxies and authorities.
///
/// # Safety
///
/// The process must have no other thread.
pub unsafe fn forget_the_callers_settings() {
    for (name, _) in env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        let is_setting = PREFIXES.iter().any(|it| upper.starts_with(it))
            || SUFFIXES.iter().any(|it| upper.ends_with(it));
        if is_setting && !KEPT.iter().any(|it| upper.starts_with(it)) {
            // SAFETY: no other thread can be reading the environment.
            unsafe { env::remove_var(name) };
        }
    }
}

#[test]
fn a_callers_limits_and_tokens_reach_no_test() {
    let host = Host::sharing(&[]);
    let mut suite = host.program(env::current_exe().unwrap());
    suite.args(["secrets::vault::both_engines", "--test-threads=1"]);
    suite.env("MICROAGENT_CGROUP_CPU_PERCENT", "50").env("VAULT_ADDR", "http://127.0.0.1:0");
    let report = suite.finish().ok();
    assert!(report.contains(" 1 passed"), "{report}");
}
