//! Passwords, tokens, proxies and private authorities.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::mock::{Mock, header, reply};
use super::small;
use crate::support::{Finish, Host, Registry};

/// `ada:hunter2`
const PAIR: &str = "YWRhOmh1bnRlcjI=";
const HTPASSWD: &str = "ada:$2y$04$abcdefghijklmnopqrstuuV3duMsC0HpUex6N9qapiuOHHWkwRXVm";

#[test]
fn a_login_is_checked_kept_private_and_used() {
    let host = Host::sharing(&[]);
    let htpasswd = host.scratch().join("htpasswd");
    fs::write(&htpasswd, HTPASSWD).unwrap();
    let registry = Registry::configured(&[
        ("REGISTRY_AUTH_HTPASSWD_REALM", "test"),
        ("REGISTRY_AUTH_HTPASSWD_PATH", htpasswd.to_str().unwrap()),
    ]);
    let name =
        registry.push_with(&host.archive(&small("")), "app", &["--dest-creds", "ada:hunter2"]);
    let pull = || host.run(&["--json", "image", "pull", &name]);
    let login = |password: &str| {
        let address = &registry.address;
        host.bash(&format!("printf '{password}' | microagent --json registry login {address} -u ada --password-stdin"))
    };
    let file = host.state_dir.join("auth.json");
    pull().refused("policy_denied", "without a login");
    login("wrong").refused("policy_denied", "with these credentials");
    login(r"\n").refused("permanent", "a password is");
    assert!(!file.exists());

    fs::write(&file, "\u{feff}{\r\n\"theirs\": 1}").unwrap();
    login(r"hunter2\r\n").ok();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&fs::read(&file).unwrap()).unwrap(),
        json!({ "version": 1, "theirs": 1, "auths": { &registry.address: { "auth": PAIR } } })
    );
    assert_eq!(
        host.json(&["registry", "list"]),
        json!({ "registries": [{ "registry": registry.address, "username": "ada" }] })
    );
    host.ok(&["create", "w", "--image", &name]);
    let holders = host.bash(&format!("grep -rlIe hunter2 -e {PAIR} --exclude='*.ext4' state")).ok();
    assert_eq!(holders, "state/auth.json\n");

    fs::copy(&file, host.scratch().join("other.json")).unwrap();
    assert_eq!(host.json(&["registry", "logout", &registry.address])["removed"], true);
    pull().refused("policy_denied", "without a login");
    host.command(&["image", "pull", &name]).env("REGISTRY_AUTH_FILE", "other.json").finish().ok();

    fs::write(&file, r#"{"auths": "hunter2"}"#).unwrap();
    assert!(!pull().stderr.contains("hunter2"));
    login("hunter2").refused("permanent", "line 1, column");
    fs::write(&file, r#"{"version": 2}"#).unwrap();
    pull().refused("unsupported", "version 2");
}

#[test]
fn tokens_come_from_dockers_credentials_are_renewed_and_follow_no_redirect() {
    let storage = Mock::registry(&small(""), |_| None);
    let elsewhere = storage.address.clone();
    let mock = Mock::registry(&small(""), move |request| {
        let path = request.split(' ').nth(1).unwrap();
        if path.starts_with("/token") {
            let is_known = request.contains(PAIR) || request.contains("refresh_token=hunter2");
            let is_scoped = request.contains("service=mock&scope=repository%3Aapp%3Apull");
            let token = if request.contains("/token/blobs") { "blobs" } else { "manifests" };
            return Some(match is_known && is_scoped {
                true => reply("200 OK", json!({ "access_token": token }).to_string()),
                false => reply("401 Unauthorized", ""),
            });
        }
        // The manifest's token has expired by the time that a blob is asked for.
        let kind = if path.contains("/blobs/") { "blobs" } else { "manifests" };
        let realm = format!("http://{}/token/{kind}", header(request, "host").unwrap());
        Some(if header(request, "authorization") == Some(&format!("Bearer {kind}")) {
            reply(&format!("307 Temporary Redirect\r\nlocation: http://{elsewhere}{path}"), "")
        } else {
            reply(
                &format!("401 No\r\nwww-authenticate: Bearer realm=\"{realm}\",service=\"mock\""),
                "",
            )
        })
    });
    let host = Host::sharing(&[]);
    host.bash(
        r#"mkdir docker; cd docker
        helper() { printf '#!/bin/sh\nread -r _\n%s\n' "$2" >docker-credential-$1; chmod +x ./*; }
        helper good 'echo {\"Username\":\"ada\",\"Secret\":\"hunter2\"}'
        helper empty 'echo credentials not found in native keychain; exit 1'
        helper broken 'echo hunter2; exit 1'"#,
    )
    .ok();
    let pull = |config: serde_json::Value| {
        fs::write(host.scratch().join("docker/config.json"), config.to_string()).unwrap();
        let pull = host
            .bash(&format!("PATH=$PWD/docker:$PATH microagent --json image pull {}", mock.image()));
        assert!(!pull.stderr.contains("hunter2"));
        pull
    };
    let address = &mock.address;
    pull(json!({ "auths": { format!("http://{address}/v2/"): { "auth": PAIR } } })).ok();
    pull(json!({ "auths": { address: { "identitytoken": "hunter2" } } })).ok();
    pull(json!({ "credHelpers": { address: "good" }, "credsStore": "broken" })).ok();
    pull(json!({ "auths": { address: {} }, "credsStore": "good" })).ok();
    pull(json!({ "credsStore": "empty" })).refused("policy_denied", "without a login");
    pull(json!({ "credsStore": "broken" })).refused("permanent", "credential-broken failed");
    assert_eq!(
        (storage.requests_with("/blobs/") > 0, storage.requests_with("authorization")),
        (true, 0)
    );
}

#[test]
fn no_chain_of_redirects_carries_a_secret_to_another_host() {
    let storage = Mock::registry(&small(""), |request| {
        let path = request.split(' ').nth(1).unwrap();
        match path.strip_prefix("/first") {
            Some(rest) => Some(reply(&format!("307 Again\r\nlocation: {rest}"), "")),
            None => path.starts_with("/token").then(|| reply("200 OK", r#"{"token":"sesame"}"#)),
        }
    });
    let elsewhere = storage.address.clone();
    let mock = Mock::new(move |request, stream| {
        let (path, own) = (request.split(' ').nth(1).unwrap(), header(request, "host").unwrap());
        let head = if path.starts_with("/token") || request.contains("Bearer sesame") {
            format!("307 Moved\r\nlocation: http://{elsewhere}/first{path}")
        } else {
            format!("401 No\r\nwww-authenticate: Bearer realm=\"http://{own}/token\"")
        };
        let _ = stream.write_all(&reply(&head, ""));
    });
    let host = Host::sharing(&[]);
    for entry in [json!({ "auth": PAIR }), json!({ "identitytoken": "hunter2" })] {
        let logins = json!({ "auths": { &mock.address: entry } });
        fs::write(host.state_dir.join("auth.json"), logins.to_string()).unwrap();
        host.ok(&["image", "pull", &mock.image()]);
    }
    for secret in [PAIR, "hunter2", "sesame"] {
        assert!(mock.requests_with(secret) > 0, "{secret}");
        assert_eq!(storage.requests_with(secret), 0, "{secret}");
    }
}

/// `0.0.0.0` is not loopback by name, yet leads to the test's own servers.
#[test]
fn a_proxy_and_a_private_authority_are_used_and_never_bypassed() {
    let host = Host::sharing(&[]);
    host.bash(
        "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=authority -keyout ca.key -out ca.crt
        $new -subj /CN=registry -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
            -addext subjectAltName=IP:0.0.0.0,IP:127.0.0.1 -addext basicConstraints=CA:false",
    )
    .ok();
    let [certificate, key] = ["tls.crt", "tls.key"].map(|it| host.scratch().join(it));
    let registry = Registry::configured(&[
        ("REGISTRY_HTTP_TLS_CERTIFICATE", certificate.to_str().unwrap()),
        ("REGISTRY_HTTP_TLS_KEY", key.to_str().unwrap()),
    ]);
    let on_loopback = registry.push(&host.archive(&small("")), "app");
    let name = on_loopback.replace("127.0.0.1", "0.0.0.0");
    let is_up = Arc::new(AtomicBool::new(true));
    let (serves, target) = (is_up.clone(), registry.address.clone());
    let proxy = Mock::new(move |_, client| {
        if serves.load(Ordering::Relaxed) {
            let server = TcpStream::connect(&target).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let (client, server) = (&*client, &server);
            std::thread::scope(|scope| {
                for (mut from, mut to) in [(client, server), (server, client)] {
                    scope.spawn(move || {
                        (io::copy(&mut from, &mut to), to.shutdown(std::net::Shutdown::Write))
                    });
                }
            });
        }
    });
    let pull = |name: &str, variables: &[(&str, &str)]| {
        let mut pull = host.command(&["--json", "image", "pull", name]);
        pull.env("HTTPS_PROXY", format!("http://ada:hunter2@{}", proxy.address))
            .env("NO_PROXY", "unused.test");
        let pull = pull.envs(variables.iter().copied()).finish();
        assert!(!pull.stderr.contains("hunter2"));
        pull
    };
    let trust = ("SSL_CERT_FILE", "ca.crt");
    pull(&name, &[]).refused("permanent", "secure connection");
    pull(&name, &[trust]).ok();
    assert!(proxy.requests_with("CONNECT 0.0.0.0:") > 1 && proxy.requests_with(PAIR) > 1);

    is_up.store(false, Ordering::Relaxed);
    pull(&name, &[trust]).refused("transient", "through the proxy");
    pull(&name, &[trust, ("HTTPS_PROXY", "ftp://a")]).refused("permanent", "HTTPS_PROXY");
    pull(&name, &[trust, ("NO_PROXY", "0.0.0.0")]).ok();
    host.bash(&format!("install -D ca.crt docker/certs.d/{}/ca.crt", registry.address)).ok();
    pull(&on_loopback, &[]).ok();

    let plain = Registry::start();
    let name = format!("{}/app", plain.address.replace("127.0.0.1", "0.0.0.0"));
    pull(&name, &[("NO_PROXY", "0.0.0.0")]).refused("permanent", "secure connection");
    let direct = pull("0.0.0.0:0/app", &[("NO_PROXY", "0.0.0.0")]).exited(75);
    assert!(!direct.stderr.contains("proxy"), "{direct:?}");
}
