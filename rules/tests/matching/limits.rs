//! Each limit of a file and of a match, at its value and past it.

use microagent_journal::agent::MatchKind;
use microagent_rules::{Action, RuleSet};
use serde_json::{Value, json};

use crate::{CWD, kind, matched, rule};

#[track_caller]
fn assert_refused(file: &str, limit: &str) {
    let message = RuleSet::parse(file).map(drop).expect_err(limit).to_string();
    assert!(message.contains(limit), "{message}");
}

#[track_caller]
fn assert_limit(limit: usize, refusal: &str, file_of: impl Fn(usize) -> String) {
    RuleSet::parse(&file_of(limit)).expect(refusal);
    assert_refused(&file_of(limit + 1), refusal);
}

fn letters(count: usize) -> String {
    "x".repeat(count)
}

/// One rule, with this key replaced or added.
fn file_with(key: &str, value: Value) -> String {
    let mut rule = json!({"id": "a", "action": "warn", "match": {"tool": "a"}});
    rule[key] = value;
    json!({ "rules": [rule] }).to_string()
}

/// As many rules as it takes to hold these entries of one condition.
fn file_of(key: &str, entries: &[String]) -> String {
    let rule =
        |(id, entries)| json!({"id": format!("r{id}"), "action": "warn", "match": {key: entries}});
    json!({"rules": entries.chunks(100).enumerate().map(rule).collect::<Vec<_>>()}).to_string()
}

#[test]
fn a_file_and_its_rules_are_refused_past_their_sizes() {
    assert_limit(1 << 20, "1048576 bytes", |bytes| format!("rules: [] #{}", letters(bytes - 11)));
    assert_limit(100, "1 to 100", |bytes| file_with("id", json!(letters(bytes))));
    assert_limit(200, "200 bytes", |bytes| file_with("title", json!(letters(bytes))));
    assert_limit(4000, "4000 bytes", |bytes| file_with("guidance", json!(letters(bytes))));
    let semantic = |description: String, examples: Vec<String>| {
        file_with("semantic", json!({"description": description, "examples": examples}))
    };
    assert_limit(4000, "4000 bytes", |bytes| semantic(letters(bytes), Vec::new()));
    assert_limit(4000, "4000 bytes", |bytes| semantic(letters(1), vec![letters(bytes)]));
    assert_limit(100, "100 examples", |count| semantic(letters(1), vec![letters(1); count]));
    for key in ["tool", "command", "path", "content"] {
        assert_limit(1000, "1000 bytes", |bytes| file_of(key, &[letters(bytes)]));
        assert_limit(100, "100 entries", |count| {
            file_with("match", json!({key: vec!["a"; count]}))
        });
    }
    let choices = |count| format!("~/{}{{{}}}", letters(800), vec!["a"; count].join(","));
    assert_limit(64, "64 choices", |count| file_of("path", &[choices(count)]));
}

#[test]
fn aliases_count_as_the_text_that_they_stand_for() {
    let file = |rules: usize| {
        let first = vec![letters(1000); 100].join(",");
        let more = (1..rules).map(|id| format!("\n- {{id: r{id}, action: warn, match: *m}}"));
        let more: String = more.collect();
        format!("rules:\n- {{id: a, action: warn, match: &m {{tool: [{first}]}}}}{more}")
    };
    assert_limit((4 << 20) / 100_000, "4194304 bytes", file);
}

#[test]
fn the_globs_of_a_file_count_once_for_each_choice() {
    // 128 of these make 4 MiB.
    let glob = format!("~/{}{}", "{a,b}".repeat(6), letters(480));
    assert_limit(0, "limit of 4194304 bytes of globs", |excess| {
        file_of("path", &[vec![glob.clone(); 128], vec![letters(1); excess]].concat())
    });
}

#[test]
fn the_regexes_of_a_file_are_bounded_in_number_and_length() {
    assert_limit(5000, "limit of 5000 regexes", |count| {
        file_of("content", &vec!["a".into(); count])
    });
    assert_limit(0, "limit of 262144 bytes of regexes", |excess| {
        file_of("content", &[vec![letters(512); 512], vec![letters(1); excess]].concat())
    });
}

#[test]
fn a_few_huge_regexes_are_refused_together() {
    let file = |count| file_of("content", &vec!["[a-z]{1000}{40}".into(); count]);
    RuleSet::parse(&file(20)).unwrap();
    assert_refused(&file(1000), "limit of 1073741824 bytes of compiled regexes");
}

#[test]
fn the_regexes_of_a_secret_scanner_fit() {
    let regex =
        |vendor| format!(r"(?i)[\w.-]{{0,50}}?v{vendor}[ \w.-]{{0,20}}[=:]\s{{0,5}}[a-z0-9]{{32}}");
    RuleSet::parse(&file_of("content", &(0..250).map(regex).collect::<Vec<_>>())).unwrap();
}

#[test]
fn wide_classes_that_ignore_case_are_refused_before_they_are_folded() {
    let limit = "limit of 250000000 characters in classes";
    // A million characters, of which none has a case.
    let million = r"(?i)[\x{20000}-\x{10FFFF}\x{20000}-\x{2423F}]".to_owned();
    assert_limit(0, limit, |excess| {
        file_of("content", &[vec![million.clone(); 250], vec!["(?i)[a]".into(); excess]].concat())
    });
    let nested = format!(r"{}\D\S{}", "[".repeat(120), "a]".repeat(120));
    let operated = format!(r"[\D\S{}]", "--a".repeat(120));
    for classes in [r"[\S\D]".repeat(150), r"[\pL]".repeat(150), nested, operated] {
        assert_refused(&file_of("content", &[format!("(?i:{classes})")]), limit);
    }
    RuleSet::parse(&file_of("content", &[r"[\S\D]".repeat(150)])).unwrap();
}

#[test]
fn a_large_set_of_ordinary_patterns_is_well_within_the_budget() {
    let patterns = (0..200).flat_map(|n| {
        [
            format!(r"\bkey{n}_[A-Za-z0-9]{{36,255}}\b"),
            format!(r#"(?i)(secret|token){n}[\w.-]*\s*[:=]\s*['"][^'"]{{8,}}"#),
            format!(r"-----BEGIN {n}[\s\S]*?-----END"),
        ]
    });
    let patterns: Vec<_> = patterns.collect();
    RuleSet::parse(&file_of("content", &[&patterns[..], &patterns].concat())).unwrap();
}

#[test]
fn a_command_is_followed_through_24_levels_of_which_a_case_takes_6() {
    let rules = rule("command: rm");
    for (open, close, limit) in [
        ("( ", " )", 24),
        ("if a; then ", "; fi", 24),
        ("case a in a) ", "\nesac", 4),
        ("a $(", ")", 19),
    ] {
        let nested =
            |depth| kind(&rules, &format!("{}ls{}", open.repeat(depth), close.repeat(depth)));
        assert_eq!([limit, limit + 1].map(nested), [None, Some(MatchKind::Undecidable)], "{open}");
    }
}

#[test]
fn a_command_is_followed_through_1_mib_or_10_000_words() {
    let rules = rule("command: rm");
    let text = |mib: usize| format!("cat > a <<'E'\n{}\nE", letters(mib << 20));
    let words = |count: usize| format!("ls{}", " word".repeat(count));
    for commands in [[1, 2].map(text), [10_000, 20_000].map(words)] {
        assert_eq!(commands.map(|it| kind(&rules, &it)), [None, Some(MatchKind::Undecidable)]);
    }
}

#[test]
fn the_rules_that_are_left_after_some_30_mib_are_undecidable() {
    let rule = |id| json!({"id": format!("r{id}"), "action": "warn", "match": {"content": "a.*z"}});
    let file = json!({"rules": (0..40).map(rule).collect::<Vec<_>>()});
    let rules = RuleSet::parse(&file.to_string()).unwrap();
    // Each rule scans 1 MiB, and finds nothing.
    let input = json!({"file_path": "a", "content": letters((1 << 20) - 1) + "a"});
    let found = rules.check(&Action::new("Write", &input, CWD));
    assert!(found.iter().all(|it| it.kind == MatchKind::Undecidable));
    assert!(found.iter().map(|it| &it.rule_id).eq(rules.rules()[31..].iter().map(|it| &it.id)));
}

#[test]
fn matches_are_counted_up_to_100_over_all_hunks_and_regexes() {
    let rules = rule("content: [a, b]");
    let count = |hunks: &[String]| {
        let edits: Vec<_> = hunks.iter().map(|it| json!({ "new_string": it })).collect();
        matched(&rules, "MultiEdit", json!({"file_path": "f", "edits": edits})).unwrap().match_count
    };
    for (matches, counted) in [(99, 99), (100, 100), (101, 100)] {
        assert_eq!(count(&["a".repeat(matches)]), Some(counted));
        assert_eq!(count(&["ab".repeat(30), "b".repeat(matches - 60)]), Some(counted));
    }
}
