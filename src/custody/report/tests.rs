use std::fs;

use microagent_journal::{Ending, run_files};

use super::*;
use crate::Reason;
use crate::custody::fixture::{Fixture, connection, denied_lookup};

const HOSTILE: &str = "</style></script><script>x()</script><a href=\"//b.test\">'\u{202e}\x1b[2J";

/// Every tag of the page, with its attributes, but for the style and the script.
fn tags(page: &str) -> Vec<String> {
    let markup = page.replacen(STYLE, "", 1).replacen(SCRIPT, "", 1);
    markup.split('<').skip(1).map(|rest| rest.split_once('>').unwrap().0.into()).collect()
}

fn page_of_a_guest_that_says(text: &str) -> String {
    let mut fixture = Fixture::new();
    fixture.request.reason = Some(text.into());
    let run = fixture.start();
    fixture.access(connection(text, 1).into_iter().take(1));
    fixture.record(Ending { reason: Reason::StartError, exit_code: Some(127) }, text);
    let console = fixture.workspace.serial_path(run);
    fs::create_dir_all(console.parent().unwrap()).unwrap();
    fs::write(console, [&[b'.'; 20_000][..], text.as_bytes(), b"\xff\r\n"].concat()).unwrap();
    fixture.workspace.custody_report().unwrap()
}

#[test]
fn what_a_guest_says_changes_no_tag() {
    let page = page_of_a_guest_that_says(HOSTILE);
    assert_eq!(tags(&page), tags(&page_of_a_guest_that_says("harmless")));
    assert!(!page.contains(['\u{202e}', '\x1b', '\r']));
    assert!(page.contains("&#39;\\u{202e}\\u{1b}[2J\\xff\n</pre>"));
    assert!(page.contains("KiB are left out") && page.contains("and 1 connection not counted"));
    assert_eq!(
        page.matches("<tr data-source=\"lifecycle\" data-origin=\"guest-claimed\">").count(),
        1
    );
    assert!(page.contains("the disk cannot be read: the quarantine of case is not complete"));
}

#[test]
fn the_page_loads_nothing_and_its_policy_fits_its_style_and_script() {
    let page = page_of_a_guest_that_says("harmless");
    let (head, _) = page.split_once("<title>").unwrap();
    assert!(head.contains("content=\"default-src 'none';") && !head.contains("unsafe"));
    for element in ["style", "script"] {
        let (_, rest) = page.split_once(&format!("<{element}>")).unwrap();
        let (source, _) = rest.split_once(&format!("</{element}")).unwrap();
        assert!(head.contains(&format!("{element}-src 'sha256-{}';", hash(source))));
    }
    for tag in tags(&page) {
        assert!(!tag.contains("src=") && !tag.replace("href=\"#", "").contains("href"), "{tag}");
    }
    assert!(!STYLE.contains("url(") && !STYLE.contains("@import"));
}

#[test]
fn a_flood_is_cut_short_says_so_and_hides_nothing_else() {
    let mut fixture = Fixture::new();
    fixture.start();
    let lookups =
        |numbers: std::ops::Range<u32>| numbers.map(|it| denied_lookup(&format!("{it}.test")));
    fixture.access(lookups(0..4500));
    fixture.access(connection("needle.test", 3 << 20));
    fixture.access(lookups(4500..6000));
    let page = fixture.workspace.custody_report().unwrap();
    assert_eq!(page.matches("<tr data-source").count(), 1250 + 4);
    for expected in [
        "4,750 of the journal&#39;s 6,004 records are left out",
        ">4,250 records left out<",
        ">500 records left out<",
        "close tcp needle.test",
        "deny dns 5999.test",
        "<td class=\"text\">needle.test<",
        ">3.00 MiB<",
        "(others) sums up",
        "3,997 more rows left out, with 3,997 lookups",
    ] {
        assert!(page.contains(expected), "{expected}");
    }
    assert!(page.len() < 1 << 20);
}

#[test]
fn a_console_that_is_a_link_is_not_followed() {
    let mut fixture = Fixture::new();
    let run = fixture.start();
    let console = fixture.workspace.serial_path(run);
    fs::create_dir_all(console.parent().unwrap()).unwrap();
    let private = fixture.workspace.folder().join("private");
    fs::write(&private, "of the host").unwrap();
    std::os::unix::fs::symlink(private, console).unwrap();
    let page = fixture.workspace.custody_report().unwrap();
    assert!(page.contains("it cannot be read") && !page.contains("of the host"));
}

#[test]
fn a_source_has_room_for_1250_records() {
    let mut fixture = Fixture::new();
    fixture.start();
    fixture.access((0..1250).map(|number| denied_lookup(&format!("{number}.test"))));
    assert!(fixture.workspace.custody_report().unwrap().contains("All 1,252 records"));
    fixture.access([denied_lookup("last.test")]);
    let page = fixture.workspace.custody_report().unwrap();
    assert!(page.contains(">1 record left out<") && page.contains("deny dns last.test"));
}

#[test]
fn each_stream_has_room_for_its_last_16_kib() {
    let mut fixture = Fixture::new();
    let run = fixture.start();
    let folder = fixture.workspace.run_folder(run);
    fs::create_dir_all(&folder).unwrap();
    let tail = "x".repeat(16 << 10);
    for (head, cuts) in [("", 0), ("y", 3)] {
        for stream in [run_files::SERIAL, run_files::STDOUT, run_files::STDERR] {
            fs::write(folder.join(stream), format!("{head}{tail}")).unwrap();
        }
        let page = fixture.workspace.custody_report().unwrap();
        assert_eq!(page.matches(&format!("<pre>\n{tail}</pre>")).count(), 3);
        assert_eq!(page.matches("The first 1 B are left out").count(), cuts);
    }
}
