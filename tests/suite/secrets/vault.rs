//! Against a mock of Vault's HTTP interface.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::VALUE;
use crate::support::world::{Reply, Request};
use crate::support::{Finish, Host, World};

const TOKEN: &str = "hvs.sesame";

fn vault(request: &Request, reply: Reply) {
    let fields = json!({ "key": VALUE });
    match &*request.target {
        _ if request.header("x-vault-token") != Some(TOKEN) => reply.send("403 Forbidden", VALUE),
        "/v1/old/my%20app" => reply.ok(json!({ "data": fields }).to_string()),
        "/v1/new/data/app" => {
            let versioned = json!({ "data": fields, "metadata": { "version": 1 } });
            reply.ok(json!({ "data": versioned }).to_string());
        }
        "/v1/standby" => reply.send("307 Temporary Redirect\r\nlocation: /v1/new/data/app", ""),
        "/v1/huge" => reply.ok(vec![b' '; 5 << 20]),
        _ => reply.send("404 Not Found", ""),
    }
}

/// The error, or nothing if the reference gives [`VALUE`].
#[track_caller]
fn failure(host: &Host, variables: &[(&str, &str)], reference: &str) -> Option<String> {
    let mut check = host.command(&["--json", "secret", "check", &format!("A=vault:{reference}")]);
    let finished = check.env("VAULT_TOKEN", TOKEN).envs(variables.iter().copied()).finish();
    assert!(!finished.mentions(VALUE) && !finished.mentions("sesame"), "{finished:?}");
    let check: &Value = &finished.json()[0];
    assert_eq!(check["bytes"], if check["ok"] == true { VALUE.len() } else { 0 });
    check["error"].as_str().map(Into::into)
}

#[test]
fn both_engines_are_read_and_every_refusal_is_named() {
    let world = World::new();
    let host = world.host();
    let server = world.http((Ipv4Addr::LOCALHOST, 0), vault);
    let address = format!("http://{}", server.address);
    let at = [("VAULT_ADDR", &*address), ("VAULT_NAMESPACE", "team")];
    world.inside(|| {
        assert_eq!(failure(&host, &at, "old/my app#key"), None);
        assert_eq!(failure(&host, &at, "new/data/app#key"), None);
        for (reference, cause) in [
            ("new/data/app#other", "no field other"),
            ("new/app#key", "404"),
            ("standby#key", "307"),
            ("huge#key", "more than"),
        ] {
            assert!(failure(&host, &at, reference).unwrap().contains(cause), "{reference}");
        }
        let stranger = [at[0], ("VAULT_TOKEN", "hvs.other")];
        assert!(failure(&host, &stranger, "new/data/app#key").unwrap().contains("403"));
    });
    assert_eq!(failure(&host, &[], "new/data/app#key").unwrap(), "VAULT_ADDR is not set");
    assert_eq!(server.seen().len(), 7, "a redirect was followed");
    assert_eq!(server.seen()[0].header("x-vault-namespace"), Some("team"));
}

#[test]
fn the_token_travels_only_over_trusted_tls_and_through_the_proxy() {
    let world = World::new();
    let server = world.https("vault.test", World::PRIVATE_V4, vault);
    let plain = world.http((World::PRIVATE_V4, 80), vault);
    let (trusting, wary) = (world.host(), Host::new());
    let (reference, at) = ("new/data/app#key", ("VAULT_ADDR", "https://vault.test"));

    let in_the_clear = failure(&trusting, &[("VAULT_ADDR", "http://vault.test")], reference);
    assert!(in_the_clear.unwrap().contains("plain HTTP"));
    assert!(failure(&wary, &[at], reference).unwrap().contains("certificate"));
    assert!(plain.seen().is_empty() && server.seen().is_empty());

    let authority = world.authority_file();
    assert_eq!(
        failure(&wary, &[at, ("VAULT_CACERT", authority.to_str().unwrap())], reference),
        None
    );

    let proxy = world.proxy((World::PUBLIC_V4, 3128));
    let url = format!("http://{}", proxy.address);
    let proxied = [at, ("HTTPS_PROXY", &url)];
    assert_eq!(failure(&trusting, &proxied, reference), None);
    assert_eq!(proxy.seen()[0].target, "vault.test:443");
    proxy.stop();
    assert!(failure(&trusting, &proxied, reference).unwrap().contains("cannot reach Vault"));
    assert_eq!(server.seen().len(), 2);
}
