//! `--from`, `--to`, `--tz` and `--time-field`.

use std::fs;

use super::staged::{column, found, host_in, stage_times};
use crate::support::{Finish, Host, words};

/// Each is named for its time in Chicago.
const AROUND_THE_CHANGES: [(&str, &str); 10] = [
    ("mar7-23:59", "2026-03-08T05:59:59.999999999Z"),
    ("mar8-00:00", "2026-03-08T06:00:00Z"),
    ("mar8-03:00", "2026-03-08T08:00:00Z"),
    ("mar8-23:59", "2026-03-09T04:59:59.999999999Z"),
    ("mar9-00:00", "2026-03-09T05:00:00Z"),
    ("nov1-00:00", "2026-11-01T05:00:00Z"),
    ("nov1-01:30-cdt", "2026-11-01T06:30:00Z"),
    ("nov1-01:30-cst", "2026-11-01T07:30:00Z"),
    ("nov1-23:59", "2026-11-02T05:59:59.999999999Z"),
    ("nov2-00:00", "2026-11-02T06:00:00Z"),
];

fn staged_in(zone: &str) -> Host {
    let host = host_in(zone);
    stage_times(&host, "w", &AROUND_THE_CHANGES.map(|(name, time)| (name, time, time)));
    host
}

#[test]
fn bounds_hold_across_both_of_chicagos_changes_by_flag_and_by_local_zone() {
    for (local, flag) in [("America/Chicago", ""), ("Asia/Tokyo", "--tz America/Chicago")] {
        let host = staged_in(local);
        for (bounds, expected) in [
            ("--from 2026-03-08 --to 2026-03-08", 1..4),
            ("--from 2026-11-01 --to 2026-11-01", 5..9),
            ("--to 2026-03-07", 0..1),
            ("--from 2026-11-02 --to 9999-12-31", 9..10),
            ("--to 2026-03-08T03:00:00", 0..2),
            ("--from 2026-03-08T03:00 --to 2026-03-09T00:00", 2..4),
            ("--from 2026-11-01T01:30:00-05:00 --to 2026-11-01T01:30:00-06:00", 6..7),
            ("--from 2026-11-01T00:00 --to 2026-11-01T02:00", 5..8),
            ("--from 2026-03-08T08:00:00Z --to 2026-03-08T08:00:00Z", 0..0),
            ("--from 2026-03-08T08:00:00Z --to 2026-03-08T08:00:00.000000001Z", 2..3),
        ] {
            let expected: Vec<_> = AROUND_THE_CHANGES[expected].iter().map(|it| it.0).collect();
            assert_eq!(found(&host, "w", &format!("--type egress {bounds} {flag}")), expected);
        }
        for (time, choice) in [("2026-03-08T02:30:00", "-06:00"), ("2026-11-01T01:30:00", "-05:00")]
        {
            for call in ["events --from", "events w --to"] {
                let call = format!("--json {call} {time} {flag}");
                let error = host.run(&words(&call)).exited(1).error();
                assert!(error["message"].as_str().unwrap().contains(&format!("{time}{choice}")));
                assert!(error["remediation"].as_str().unwrap().contains("explicit offset"));
            }
        }
    }
}

#[test]
fn a_day_whose_midnight_is_skipped_begins_at_one() {
    let host = host_in("America/Sao_Paulo");
    let times = [("eve", "2018-11-04T02:59:59Z"), ("dawn", "2018-11-04T03:00:00Z")];
    stage_times(&host, "w", &times.map(|(name, time)| (name, time, time)));
    assert_eq!(found(&host, "w", "--type egress --to 2018-11-03"), ["eve"]);
    assert_eq!(found(&host, "w", "--type egress --from 2018-11-04"), ["dawn"]);
    host.run(&words("events --from 2018-11-04T00:00")).exited(1);
}

#[test]
fn a_zone_changes_the_text_and_never_what_is_stored() {
    let host = staged_in("Asia/Tokyo");
    let journal = || fs::read(host.folder_of("w").join("journal.jsonl")).unwrap();
    let stored = journal();
    let hour = "--type egress --from 2026-11-01T06:00Z --to 2026-11-01T08:00Z";
    let shown = |call: &str| -> Vec<String> {
        let text = host.ok(&words(&format!("{call} {hour}")));
        text.lines().map(|line| line.split_once("  ").unwrap().0[11..].into()).collect()
    };
    assert_eq!(shown("events"), ["16:30:00+09:00", "15:30:00+09:00"]);
    assert_eq!(shown("events --tz America/Chicago"), ["01:30:00-06:00", "01:30:00-05:00"]);
    assert_eq!(shown("events --tz -03:30"), ["04:00:00-03:30", "03:00:00-03:30"]);
    assert_eq!(shown("events w"), ["06:30:00Z", "07:30:00Z"]);
    assert_eq!(shown("events w --tz America/Chicago"), ["01:30:00-05:00", "01:30:00-06:00"]);

    let call = format!("events --tz America/Chicago --limit 1 {hour}");
    let page = host.json(&words(&call));
    assert_eq!(column(&page, "/envelope/recorded_at"), ["2026-11-01T07:30:00Z"]);
    assert_eq!(page["filters"]["tz"], "America/Chicago");
    let details = host.ok(&words(&format!("{call} --details")));
    assert!(details.contains(r#""recorded_at": "2026-11-01T07:30:00Z""#), "{details}");
    let next = ["events", "--cursor", page["next_cursor"].as_str().unwrap()];
    assert!(host.ok(&next).starts_with("2026-11-01T01:30:00-05:00  "));
    assert!(host.ok(&[&next[..], &["--tz", "UTC"]].concat()).starts_with("2026-11-01T06:30:00Z"));
    assert_eq!(journal(), stored);

    let astray = |call: &str| host.command(&words(call)).env("TZ", "America/Chigaco").finish();
    assert!(astray("events").exited(1).stderr.contains("America/Chigaco"));
    astray("--json events --from 2026-11-01").exited(1);
    for call in ["events --tz UTC", "events w", &format!("--json events {hour}")] {
        astray(call).ok();
    }
}

#[test]
fn the_time_field_chooses_what_is_bounded_and_not_the_order() {
    let host = host_in("UTC");
    stage_times(
        &host,
        "w",
        &[
            ("prompt", "2026-09-22T12:00:00Z", "2026-09-22T12:00:00Z"),
            ("late", "2026-09-23T00:00:01Z", "2026-09-22T11:00:00Z"),
        ],
    );
    let day = "events --type egress --from 2026-09-22 --to 2026-09-22";
    for (field, expected) in [("recorded", &["prompt"][..]), ("Occurred", &["late", "prompt"])] {
        for (name, pointer) in [("", "/envelope/detail"), ("w", "/detail")] {
            let document = host.json(&words(&format!("{day} {name} --time-field {field}")));
            assert_eq!(column(&document, pointer), expected);
        }
    }
}
