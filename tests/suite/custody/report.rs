//! `custody list`, `show` and `report`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::{BUSYBOX, Host, column};

const REASON: &str = "<script>x()</script>\x1b[2J\u{202e}\nforged line";

fn quarantine_prepared(host: &Host, name: &str) {
    host.ok(&["create", name, "--image", BUSYBOX, "--profile", "tiny", "--size-mib", "64"]);
    host.ok(&["quarantine", name, "--reason", REASON, "--yes"]);
}

#[track_caller]
fn assert_inert(text: &str) {
    assert!(!text.contains(['\x1b', '\u{202e}']) && !text.contains("\nforged"), "{text}");
    assert!(text.contains(r"\u{1b}[2J\u{202e}\nforged line"), "{text}");
}

#[test]
fn every_fenced_workspace_is_listed_shown_and_reported_whatever_its_state() {
    let host = Host::new();
    assert_eq!(host.json(&["custody", "list"]), json!({ "workspaces": [] }));
    for name in ["begun", "free", "gutted"] {
        host.create(name, "true");
    }
    for name in ["damaged", "held", "released"] {
        quarantine_prepared(&host, name);
    }
    for name in ["begun", "gutted"] {
        fs::create_dir(host.folder_of(name).join("containment")).unwrap();
    }
    fs::remove_file(host.folder_of("gutted").join("journal.jsonl")).unwrap();
    fs::write(host.folder_of("damaged").join("containment/result.json"), "{").unwrap();
    host.ok(&["custody", "release", "released", "--reason", "harmless after all", "--yes"]);

    let listed = &host.json(&["custody", "list"])["workspaces"];
    assert_eq!(column(listed, "/name"), ["begun", "damaged", "gutted", "held", "released"]);
    let stages = ["in_progress", "unknown", "unknown", "contained", "released"];
    assert_eq!(column(listed, "/stage"), stages);
    assert_eq!(listed[3]["reason"], REASON);
    assert_inert(&host.ok(&["custody", "list"]));

    for (name, remark) in [
        ("begun", "the quarantine is not complete"),
        ("damaged", "result.json` is damaged"),
        ("held", "the workspace was prepared"),
        ("released", "harmless after all"),
    ] {
        for verb in [&["show", name][..], &["report", name, "-"]] {
            let printed = host.ok(&[&["custody"], verb].concat());
            assert!(printed.contains(remark), "{printed}");
        }
    }
    assert_inert(&host.ok(&["custody", "show", "held"]));
    for verb in ["show", "report"] {
        let refusal = host.run(&["--json", "custody", verb, "free"]).exited(1).error();
        assert_eq!(refusal["message"], "free is not in quarantine");
    }
    assert!(!host.scratch().join("free-report.html").exists());
}

#[test]
fn a_report_is_private_replaces_nothing_and_outlasts_damage() {
    let host = Host::new();
    quarantine_prepared(&host, "held");
    let written = host.json(&["custody", "report", "held"]);
    assert_eq!(written, json!({ "workspace": "held", "file": "held-report.html" }));
    let file = host.scratch().join("held-report.html");
    let page = fs::read_to_string(&file).unwrap();
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    assert_inert(&page);
    assert!(page.contains("0 deleted, 0 changed and 0 added") && !page.contains("Warning:"));
    assert_eq!(page.matches("<script>").count(), 1);

    let refusal = host.run(&["--json", "custody", "report", "held"]).exited(1).error();
    assert_eq!((&refusal["kind"], fs::read_to_string(&file).unwrap()), (&json!("conflict"), page));
    let astray = host.run(&["custody", "report", "held", "nowhere/page.html"]).exited(1);
    assert!(astray.stderr.contains("nowhere/page.html"), "{astray:?}");
    host.run(&["--json", "custody", "report", "held", "-"]).exited(2);

    let (folder, shown) = (host.folder_of("held"), host.json(&["custody", "show", "held"]));
    let disk = folder.join(shown["seal"]["evidence"][0]["path"].as_str().unwrap());
    fs::remove_file(&disk).unwrap();
    fs::write(&disk, "no file system").unwrap();
    for (file, from, to) in [
        ("containment/custody.json", "prepared", "forged"),
        ("journal.jsonl", "busybox", "busybax"),
    ] {
        let text = fs::read_to_string(folder.join(file)).unwrap();
        fs::write(folder.join(file), text.replace(from, to)).unwrap();
    }
    assert_eq!(host.json(&["custody", "show", "held"])["incident"]["complete"], false);
    let page = host.ok(&["custody", "report", "held", "-"]);
    for warning in ["the disk cannot be read", "custody.json does not have", "journal is bad"] {
        assert!(page.contains(warning), "{warning}");
    }
}

#[test]
fn essential_a_report_tells_what_a_guest_did_and_keeps_its_words_as_text() {
    let host = Host::new();
    let create = ["create", "case", "--image", BUSYBOX, "--profile", "tiny", "--size-mib", "64"];
    let script = "mkdir '/<'; echo x >'/</style><script>'; rm /bin/vi; echo '</pre><img src=x>'
        wget -q http://denied.test/; exit 3";
    let lock = ["--egress-lock-allowlist", "--egress-allow", "good.test", "--exec", script];
    host.ok(&[&create[..], &lock].concat());
    host.ok(&["start", "case"]);
    host.run(&["wait", "case"]).exited(1);
    host.ok(&["quarantine", "case", "--reason", "odd lookups", "--yes"]);

    let shown = host.json(&["custody", "show", "case"]);
    assert_eq!(
        (&shown["stage"], &shown["incident"]["complete"]),
        (&json!("contained"), &json!(true))
    );
    assert!(shown["incident"]["egress"]["deny_by_host"]["denied.test"].as_u64() > Some(0));
    let last = shown["last_records"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["event"], &last["raw"]["origin"]), (&json!("failed"), &json!("guest")));
    let (text, page) =
        (host.ok(&["custody", "show", "case"]), host.ok(&["custody", "report", "case", "-"]));
    for part in ["kernel", "init", "image", "policy", "seal"] {
        let digest = shown["digests"][part].as_str().unwrap();
        assert!(text.contains(digest) && page.contains(digest), "{part}");
    }
    for expected in [
        ">/&lt;/style&gt;&lt;script&gt;<",
        ">/bin/vi<",
        ">denied.test<",
        "<pre>\n&lt;/pre&gt;&lt;img src=x&gt;\n</pre>",
        "<tr data-source=\"lifecycle\" data-origin=\"guest-claimed\">",
    ] {
        assert!(page.contains(expected), "{expected} in {page}");
    }
    let count = |tag| page.matches(tag).count();
    assert_eq!([count("<script"), count("</style"), count("<img")], [1, 1, 0]);
}
