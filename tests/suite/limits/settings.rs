//! Flags, and the files that describe a workspace.

use std::fs;

use super::{assert_refused, assert_says, capped, capped_at};
use crate::support::Host;

const ONE_MIB: &str = "larger than 1048576 bytes";

#[test]
fn flags() {
    assert_refused(
        &Host::new(),
        1,
        &[
            ("create --cpus 1000000000000", "between 1 and 64"),
            ("create --memory 1000000000000", "between 192 and 1048576"),
            ("create --size-mib 1000000000000", "between 16 and 1048576"),
            ("create $(many 10000 '-v v%g:/v')", "at most 6 volumes"),
            ("microagent create $(letters 100000)", "up to 63 letters"),
            ("create --purpose $(letters 100000)", "the limit is 4096"),
            ("create --correlation-id $(letters 100000)", "the limit is 512"),
            ("export $(many 8 \"V%g=$(letters 100000)\"); create $(many 8 '-e V%g')", "524288"),
            ("create $(many 10000 '--canary C%g')", "at most 16 canaries"),
            ("create --judge http://127.0.0.1:0 --judge-timeout 1000h", "from 1ms to 5m"),
        ],
    );
}

#[test]
fn a_limit_itself_passes_and_one_more_does_not() {
    let host = Host::new();
    for (limit, flags) in [
        (64, "--cpus $n"),
        (1 << 20, "--memory $n"),
        (1 << 20, "--size-mib $n"),
        (63, "--hostname $(letters $n)"),
        (4096, "--purpose $(letters $n)"),
        (512, "--correlation-id $(letters $n)"),
        (16, "$(many $n '--canary C%g')"),
        (1 << 20, "--file <(letters $n | tr x '#')"),
        (131_071, "--setup-file <(letters $n)"),
        (4096, "$(many $n '--egress-allow h%g.test')"),
        (64, "$(many $n '-p %g:80')"),
        (8, "$(many $n '--dns 127.0.0.1:%g')"),
        (256, "$(many $n '--add-host h%g.test:127.0.0.1')"),
        (256, "$(many $n '--secret S%g=env:S')"),
        (1024, "--secret S=env:$(letters $((n - 4)))"),
    ] {
        for (n, code) in [(limit, 0), (limit + 1, 1)] {
            println!("{n}: {flags}");
            capped(&host, &format!("n={n}; create --dry-run {flags}")).exited(code);
        }
    }
}

#[test]
fn a_run_with_a_command_may_last_168_hours() {
    let host = Host::new();
    host.create("w", "true");
    assert_eq!(host.json(&["status", "w"])["boundedOperations"]["leaseSeconds"], 168 * 3600);
}

#[test]
fn spec_files() {
    let one_file_many_times =
        r#"letters 100000 > s; echo "setupFiles: [$(copies 100000 s,)]" > f; create --file f"#;
    let aliases =
        r#"echo "{shell: &a $(letters 600000), setup: [$(copies 90 '*a,')]}" > f; create --file f"#;
    assert_refused(
        &Host::new(),
        1,
        &[
            ("create --file huge", ONE_MIB),
            ("yes '# more' | create --file /dev/stdin", ONE_MIB),
            ("create --setup-file /dev/zero", ONE_MIB),
            ("create --file <(echo 'setupFiles: /dev/zero')", ONE_MIB),
            ("create --setup-file <(letters 1000000)", "at most 131071 bytes"),
            (one_file_many_times, "the limit is 2097152"),
            (
                "letters 100000 > s; create $(copies 10000 '--setup-file s ')",
                "the limit is 2097152",
            ),
            ("create --file <(echo \"entrypoint: $(letters 200000)\")", "the limit is 131071"),
            ("create --file <(echo \"setup: $(letters 200000)\")", "the limit is 131071"),
            (aliases, "too large or too complex"),
            ("create --file <(echo \"setup: [$(copies 250000 a,)]\")", "too large or too complex"),
            ("create --file <(letters 1000000 | tr x [)", "recursion limit"),
            ("create --file <(echo \"entrypoint: $(letters 1000000)\")", "the limit is 524288"),
        ],
    );
}

#[test]
fn the_network() {
    let entries = "more than 4096 entries";
    let many_files = r#"(echo allow:; many 70000 '- h%g.test' $'\n') > f
        create $(copies 1000 '--egress-policy f ')"#;
    assert_refused(
        &Host::new(),
        1,
        &[
            ("create --egress-policy /dev/zero", ONE_MIB),
            ("create --egress-policy <(echo allow:; many 70000 '- h%g.test' $'\\n')", entries),
            (many_files, entries),
            ("create $(many 10000 '--egress-allow h%g.test')", entries),
            ("create $(many 10000 '-p %g:80')", "more than 64 published ports"),
            ("create $(many 10000 '--dns 127.0.0.1:%g')", "more than 8 resolvers"),
            ("create $(many 10000 '--add-host h%g.test:127.0.0.1')", "more than 256 added hosts"),
        ],
    );
}

#[test]
fn secrets() {
    let vault = "VAULT_ADDR=http://127.0.0.1:0 VAULT_TOKEN=t VAULT_CACERT=/dev/zero \
        microagent secret check S=vault:kv/s#f";
    assert_refused(
        &Host::new(),
        1,
        &[
            ("create $(many 10000 '--secret S%g=env:S')", "at most 256 secrets"),
            ("create --secret $(letters 100000)=env:S", "up to 128 letters"),
            ("create --secret S=file:$(letters 100000)", "longer than 1024 bytes"),
            ("microagent secret check S=file:huge", "more than 262144 bytes"),
            ("microagent secret check S=file:/dev/zero", "not a regular file"),
            ("MICROAGENT_SECRET_HELPER=yes microagent secret check S=helper:s", "262144 bytes"),
            ("microagent secret check S=dotenv:huge#S", "more than 1048576 bytes"),
            (vault, "larger than 4194304 bytes"),
        ],
    );
}

#[test]
fn credentials() {
    let host = Host::new();
    fs::write(host.scratch().join("grant"), include_str!("../credentials/grant.yaml")).unwrap();
    let broker = "create --broker-upstream https://api.test --broker-secret API=env:API";
    let granted = |grant| format!("{broker} --broker-assurance semantic --broker-grant {grant}");
    let brokers = r#"(cat grant; copies 500000 $'#\n') > padded
        keys='upstream: https://api.test, secret: A=env:A, assurance: semantic, grant: padded'
        echo "agent: {brokers: [$(copies 10000 "{$keys},")]}" > f; create --file f"#;
    let wordy = r#"<(sed '/note: /Q' grant; echo "      note: [$(many 90000 n%g ,)]"
        sed '1,/note: /d' grant)"#;
    let swaps = "echo swaps: > f; many 10000 ' S%g: {domains: a.test, key_ref: env:S}' $'\\n' >> f
        create --egress mitm --egress-swap-config f";
    assert_refused(
        &host,
        1,
        &[
            (&granted("/dev/zero"), ONE_MIB),
            (&granted("<(sed s/4096/4000000000/ grant)"), "from 1 to 16777216"),
            (&granted("<(cat grant; echo 'redirects: {allow: true, maxHops: 255}')"), "1 to 10"),
            (&granted(wordy), "the limit is 524288"),
            (&format!("{broker} --broker-assurance trusted-upstream --broker-ca huge"), "524288"),
            (brokers, "at most 16 brokers"),
            ("create --egress mitm --egress-swap-config /dev/zero", ONE_MIB),
            (swaps, "64 swaps"),
        ],
    );
}

#[test]
fn the_settings_of_a_harness() {
    let script = "mv huge hooks.json; CODEX_HOME=$PWD microagent onboard remove --harness codex";
    assert_refused(&Host::new(), 1, &[(script, "larger than 4194304 bytes")]);
}

#[test]
fn the_fleet() {
    let submit = |flags| {
        format!(
            "NOMAD_ADDR=http://127.0.0.1:0 microagent fleet submit {flags} builtin:busybox true"
        )
    };
    let identified = |certificate, key| {
        format!(
            "NOMAD_ADDR=https://127.0.0.1:0 NOMAD_CLIENT_CERT={certificate} NOMAD_CLIENT_KEY={key} \
            microagent fleet status a/dispatch-1"
        )
    };
    let cases = [
        (&*submit("--job-file /dev/zero"), ONE_MIB),
        (&*submit("-e V=$(letters 100000)"), "the limit is 16384"),
        (&*identified("/dev/zero", "/dev/null"), ONE_MIB),
        (&*identified("/dev/null", "/dev/zero"), ONE_MIB),
    ];
    assert_refused(&Host::new(), 1, &cases);
}

#[test]
fn logins() {
    assert_refused(
        &Host::new(),
        1,
        &[
            ("yes | microagent registry login 127.0.0.1:0 -u u --password-stdin", "65536 bytes"),
            ("REGISTRY_AUTH_FILE=/dev/zero microagent registry list", "larger than 4194304 bytes"),
        ],
    );
}

#[test]
fn the_hosts_authorities() {
    let host = Host::new();
    let vault =
        "VAULT_ADDR=http://127.0.0.1:0 VAULT_TOKEN=t microagent secret check S=vault:kv/s#f";
    let pull = "microagent image pull 127.0.0.1:0/app";
    let fleet = "NOMAD_ADDR=https://127.0.0.1:0 microagent fleet status a/dispatch-1";
    let refusal = "SSL_CERT_FILE cannot be used: `/dev/zero` is larger than 4194304 bytes";
    let doctor = "microagent doctor";
    for (verb, code) in [(vault, 1), (pull, 1), (fleet, 1), (doctor, 0)] {
        assert_says(&capped(&host, &format!("SSL_CERT_FILE=/dev/zero {verb}")), code, refusal);
    }
    // In a folder, what is too large is passed over.
    let folders = "export SSL_CERT_DIR=/dev/zero:$PWD; unset SSL_CERT_FILE";
    assert_says(&capped(&host, &format!("{folders}; {doctor}")), 0, "trusts no authority");
    assert_says(&capped(&host, &format!("{folders}; {fleet}")), 75, "cannot talk to Nomad");
    let start = "create; SSL_CERT_FILE=/dev/zero microagent start w";
    assert_says(&capped_at(1024, &host, start), 1, refusal);
    assert_eq!(host.state_of("w"), "prepared");
}
