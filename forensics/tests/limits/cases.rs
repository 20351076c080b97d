//! The numbers are those of `docs/limits.md`.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::{fs, io, iter};

use microagent_forensics::{ExamineError, Examiner, Refusal};
use rustix::process::Signal;

use crate::AS_READER;
use crate::support::{BLOCK, Disk, assert_fails, find};
use crate::volume::{SPARE, examiner, flood, numbered, volume};

macro_rules! by_name {
    ($($case:ident),* $(,)?) => { &[$((stringify!($case), $case)),*] };
}

pub const ALL: &[(&str, fn())] = by_name![
    a_folder_is_read_up_to_its_count_of_entries,
    a_folder_is_read_up_to_its_size,
    a_file_is_read_up_to_its_count_of_extents,
    a_walk_enters_no_folder_over_3800_bytes_below_its_start,
    a_path_may_resolve_to_16_kib,
    a_walk_ends_after_five_million_entries,
    a_folder_full_of_bad_names_does_not_hide_its_neighbours,
    the_reader_has_its_caps,
    a_reader_that_runs_out_of_memory_is_an_error,
    a_reader_that_runs_out_of_processor_time_is_an_error,
];

/// The paths that a diff finds, and its damage.
fn diff(disk: &Disk, path: &str) -> Result<(Vec<String>, Vec<String>), ExamineError> {
    let mut paths = Vec::new();
    let damages = examiner(disk).diff(path.as_bytes(), &mut |change| {
        paths.push(change.path.to_string());
        Ok(())
    })?;
    Ok((paths, damages.listed.iter().map(|it| format!("{}: {}", it.path, it.why)).collect()))
}

/// Makes `count` folders, each in the one before, with 256 bytes of path apiece. Returns the last.
fn nest(disk: &Disk, count: usize) -> String {
    let name = "n".repeat(255);
    disk.debugfs(&format!("mkdir {name}; cd {name};").repeat(count));
    format!("/{name}").repeat(count)
}

fn a_folder_is_read_up_to_its_count_of_entries() {
    let disk = volume();
    disk.debugfs("mkdir full; mkdir over; ln file over/extra");
    flood(&disk, &["full", "over"], numbered(1_048_576, 7));
    let system = disk.open();
    let [full, over] = ["full", "over"].map(|it| system.entries(&find(&system, it)).unwrap());
    assert_eq!((full.entries.len(), over.entries.len()), (1_048_576, 1_048_576));
    assert!(full.damage.is_none());
    assert_eq!(over.damage.unwrap().to_string(), "over the limit of 1048576 entries in a folder");
}

fn a_folder_is_read_up_to_its_size() {
    let disk = volume();
    disk.debugfs(&format!("mkdir folder; ln file folder/kept; sif folder size {}", 128 << 20));
    let (paths, damage) = diff(&disk, "/folder").unwrap();
    assert_eq!(paths, ["/folder", "/folder/kept"]);
    assert_eq!(damage, [""; 0]);
    disk.debugfs(&format!("sif folder size {}", (128 << 20) + 1));
    let damage = vec!["/folder: over the limit of 134217728 bytes in a folder".into()];
    assert_eq!(diff(&disk, "/folder").unwrap(), (paths, damage));
}

fn a_file_is_read_up_to_its_count_of_extents() {
    // Two levels of pointers lead to the blocks, which lie backwards so that no two make one extent.
    let disk = volume();
    let (tables, data) = (SPARE + 1, SPARE + 2000);
    disk.put_words(SPARE, &Vec::from_iter(tables..tables + 1024));
    disk.put_words(tables, &Vec::from_iter((data..data + 1_048_576).rev()));
    disk.debugfs("sif file flags 0");
    let ranges_with = |first_block| {
        let map = [&[first_block][..], &[0; 12], &[SPARE]].concat();
        disk.set_map("file", &map, BLOCK << 21);
        let system = disk.open();
        system.data_ranges(&find(&system, "file"))
    };
    let stored: u64 = ranges_with(0).unwrap().iter().map(|range| range.end - range.start).sum();
    assert_eq!(stored, 1_048_576 * BLOCK);
    assert_fails(ranges_with(data - 1), "over the limit of 1048576 extents");
    let extracted = examiner(&disk).extract(b"/", &disk.beside("copy")).unwrap();
    assert!(extracted.damage.listed[0].why.contains("1048576 extents"), "{extracted:?}");
}

fn a_walk_enters_no_folder_over_3800_bytes_below_its_start() {
    let disk = volume();
    let parent = nest(&disk, 14);
    let [at_limit, past] = [3800, 3801].map(|bytes| format!("{:x<bytes$}", parent.clone() + "/"));
    for folder in [&at_limit, &past] {
        let name = &folder[parent.len() + 1..];
        disk.debugfs(&format!("cd {parent}; mkdir {name}; ln /file {name}/inside"));
    }
    let (paths, damage) = diff(&disk, "/").unwrap();
    assert!(paths.ends_with(&[format!("{at_limit}/inside"), past.clone()]));
    assert!(matches!(&damage[..], [it] if it.starts_with(&format!("{past}: it lies too deep"))));
    let inside = format!("{past}/inside");
    assert_eq!(diff(&disk, &past).unwrap(), (vec![past, inside], vec![]));
}

fn a_path_may_resolve_to_16_kib() {
    let disk = volume();
    let parent = nest(&disk, 63);
    let (folder, enter) = ("f".repeat(253), format!("cd {};", &parent[1..256]).repeat(63));
    disk.debugfs(&format!("{enter} mkdir {folder}; cd {folder}; ln /file a; ln /file ab"));
    let at_limit = format!("{parent}/{folder}/a");
    assert_eq!(at_limit.len(), 16 << 10);
    assert_eq!(diff(&disk, &at_limit).unwrap().0, [&*at_limit]);
    let past = diff(&disk, &(at_limit + "b"));
    assert!(matches!(past, Err(ExamineError::Refused(Refusal::Endless(_)))));
}

fn a_walk_ends_after_five_million_entries() {
    // Five folders of 999,998 entries, and six files. Repeated names are the quickest to pass.
    let disk = volume();
    disk.debugfs("mkdir 1; mkdir 2; mkdir 3; mkdir 4; mkdir 5");
    disk.debugfs("ln file v; ln file w; ln file x; ln file y; ln file z");
    flood(&disk, &["1", "2", "3", "4", "5"], iter::repeat_n(b"a".into(), 999_998));
    let mut last = String::new();
    let outcome = examiner(&disk).diff(b"/", &mut |change| {
        last = change.path.to_string();
        Ok(())
    });
    assert!(matches!(outcome, Err(ExamineError::Refused(Refusal::TooManyEntries))), "{outcome:?}");
    assert_eq!(last, "/y");
}

fn a_folder_full_of_bad_names_does_not_hide_its_neighbours() {
    // Each byte of these takes four to show.
    let disk = volume();
    flood(&disk, &["/"], iter::repeat_n(vec![0; 124], 1_015_000));
    assert_eq!(diff(&disk, "/file").unwrap(), (vec!["/file".into()], vec![]));
}

fn the_reader_has_its_caps() {
    let disk = volume();
    let mut reader = Command::new("sh");
    reader.args(["-c", r#"echo $$ >"$0"; exec "$@""#]).arg(disk.beside("pid"));
    reader.arg(std::env::current_exe().unwrap()).arg(AS_READER);
    let mut limits = String::new();
    let mut look = |_| {
        let pid = fs::read_to_string(disk.beside("pid"))?;
        limits = fs::read_to_string(format!("/proc/{}/limits", pid.trim()))?;
        Ok(())
    };
    Examiner { reader, cpu_seconds: 600, ..examiner(&disk) }.list(b"/", &mut look).unwrap();
    let limits = limits.split_whitespace().collect::<Vec<_>>().join(" ");
    for cap in ["Max address space 1073741824 1073741824", "Max cpu time 600 600"] {
        assert!(limits.contains(cap), "{limits}");
    }
}

fn a_reader_that_runs_out_of_memory_is_an_error() {
    // A walk holds the listing of each folder above it, and `+` comes before any other entry.
    let disk = volume();
    disk.debugfs(&"mkdir +; cd +;".repeat(8));
    let folders: Vec<_> = (1..=8).rev().map(|depth| "/+".repeat(depth)).collect();
    let folders: Vec<_> = folders.iter().map(String::as_str).collect();
    flood(&disk, &folders, numbered(1_048_000, 120));
    let outcome = diff(&disk, "/");
    let Err(ExamineError::Stopped(status)) = outcome else { panic!("{:?}", outcome.err()) };
    assert!(status.signal().is_some_and(|it| it != Signal::KILL.as_raw()), "{status}");
}

fn a_reader_that_runs_out_of_processor_time_is_an_error() {
    // Each step of the path has the folder listed anew.
    let disk = volume();
    flood(&disk, &["/"], numbered(1_000_000, 7));
    let path = "/file/..".repeat(1000) + "/file";
    let hurried = Examiner { cpu_seconds: 1, ..examiner(&disk) };
    let outcome = hurried.cat(path.as_bytes(), &mut io::sink());
    let Err(ExamineError::Stopped(status)) = outcome else { panic!("{outcome:?}") };
    assert_eq!(status.signal(), Some(Signal::KILL.as_raw()));
}
