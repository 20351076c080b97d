//! Each limit of a record, at its value and one past it.

use microagent_cache::Digest;
use serde_json::{Value, json};

use super::*;

const MAX_BYTES: usize = 4 << 20;

/// The journal's last record, with another manifest. Its times and IDs stay, and so their lengths.
fn record_with(journal: &Journal, manifest: &Value) -> Record {
    let manifest = JsonText::of(manifest).unwrap();
    let event = Event::ManifestWrite { manifest_sha256: Digest::of([]), manifest };
    Record { event, ..journal.records().pop().unwrap() }
}

fn line_of(record: &Record) -> Vec<u8> {
    (serde_json::to_string(record).unwrap() + "\n").into()
}

#[track_caller]
fn assert_unwritten(journal: &Journal, record: Record) {
    let (mut writer, before) = (journal.writer().unwrap(), journal.bytes());
    let refused = writer.append([starting(), record.event].map(entry));
    assert!(matches!(refused, Err(Error::RecordTooLarge(_))));
    assert!(journal.bytes() == before, "a part of the group was written");
    writer.append([entry(starting())]).unwrap();
    assert_eq!(verify(journal.file()).unwrap().fault, None);
}

#[track_caller]
fn assert_damage(journal: &Journal, record: &Record) {
    journal.edit(|bytes| bytes.extend(line_of(record)));
    let file = journal.file();
    for read in [
        Forwards::new(journal.file()).find_map(Result::err),
        Backwards::new(&file).unwrap().find_map(Result::err),
    ] {
        assert!(matches!(read, Some(Error::Damaged { .. })), "{read:?}");
    }
    assert_eq!(verify(file).unwrap().fault, Some(Fault::Unreadable));
}

#[test]
fn a_record_past_a_limit_of_shape_is_not_written_and_is_damage_to_a_reader() {
    let bare = JsonShape::of(&line_of(&record_with(&Journal::with_runs(0), &json!(0))));
    let nested = |levels| (bare.depth..levels).fold(json!(0), |inner, _| json!([inner]));
    let lists = |count| json!(vec![json!([]); count - bare.containers - 1]);
    let values = |separators| json!(vec![0; separators - bare.separators + 1]);
    for [at, past] in
        [[32, 33].map(nested), [16_384, 16_385].map(lists), [278_528, 278_529].map(values)]
    {
        let journal = Journal::with_runs(0);
        let (at, past) = (record_with(&journal, &at), record_with(&journal, &past));
        journal.writer().unwrap().append([entry(at.event.clone())]).unwrap();
        assert!(journal.records()[1].event == at.event);
        assert_unwritten(&journal, past.clone());
        assert_damage(&journal, &past);
    }
}

#[test]
fn a_record_past_4_mib_is_not_written_and_is_damage_from_either_end() {
    let journal = Journal::with_runs(0);
    let bare = line_of(&record_with(&journal, &json!(""))).len();
    let of_size = |bytes| record_with(&journal, &json!("x".repeat(bytes - bare)));
    let (mut at, mut past) = (of_size(MAX_BYTES), of_size(MAX_BYTES + 1));
    assert_eq!(line::parse(&line::seal(&mut at).unwrap(), 0).unwrap().hash, at.hash);
    assert!(matches!(line::seal(&mut past), Err(Error::RecordTooLarge(_))));
    for record in [past, of_size(MAX_BYTES * 3 / 2)] {
        assert_damage(&Journal::with_runs(0), &record);
    }
    assert_unwritten(&journal, record_with(&journal, &json!("x".repeat(MAX_BYTES))));
}
