//! Whether many runs of every kind leave anything behind.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::contestants::{Microagent, Network, Sandbox};
use crate::processes::Processes;
use crate::program::Program;
use crate::race::Target::AtMost;
use crate::race::print_row;
use crate::stage::Stage;

const RUNS: usize = 300;
/// The disk and the journal of the workspace that stays up can take a few blocks more.
const SPARE_KIB: f64 = 64.0;
const JOURNAL: &str = "journal.jsonl";

/// Each starts one machine.
const KINDS: [fn(&Microagent) -> Result<()>; 6] = [
    |ours| ours.run_true(Network::None).finish().map(drop),
    |ours| ours.run_true(Network::Mediated).finish().map(drop),
    |ours| expect_failure(ours.run(Network::None, "no-such-program")),
    |ours| end_by(ours, &["exec brief true", "halt brief"]),
    |ours| end_by(ours, &["pause brief", "resume brief", "kill brief --yes --reason soak"]),
    // It is deleted as it runs.
    |ours| end_by(ours, &["cp brief:/etc/passwd brief.txt"]),
];

/// What the host holds for the state folder.
struct Holdings {
    processes: usize,
    descriptors: usize,
    files: BTreeSet<PathBuf>,
    /// What files occupy, apart from the blocks that hold a journal's records.
    kib: usize,
}

pub fn soak(stage: &Stage) -> Result<()> {
    let ours = &stage.microagent;
    // Only a process that lasts can gather descriptors.
    let resident = ours.start("resident", Network::Mediated)?;
    let run = |number: usize| {
        KINDS[number % KINDS.len()](ours)?;
        resident.exec("true").finish().map(drop)
    };
    (0..KINDS.len()).try_for_each(run)?;
    let before = Holdings::of(stage)?;
    (0..RUNS).try_for_each(run)?;
    let after = Holdings::of(stage)?;
    let files = after
        .files
        .difference(&before.files)
        .inspect(|file| eprintln!("  left: {}", file.display()));
    for (what, left, bound) in [
        ("Processes", after.processes.saturating_sub(before.processes), 0.0),
        ("Descriptors", after.descriptors.saturating_sub(before.descriptors), 0.0),
        ("Files", files.count(), 0.0),
        ("KiB of disk", after.kib.saturating_sub(before.kib), SPARE_KIB),
    ] {
        let measure = format!("{what} left by {RUNS} mixed runs");
        print_row([&measure, &left.to_string(), "", "", &AtMost(bound).verdict(left as f64)]);
    }
    Ok(())
}

fn expect_failure(mut command: Command) -> Result<()> {
    ensure!(command.finish().is_err(), "{command:?} should have failed");
    Ok(())
}

fn end_by(ours: &Microagent, verbs: &[&str]) -> Result<()> {
    let _guest = ours.start("brief", Network::Mediated)?;
    let folder = tempfile::tempdir()?;
    verbs.iter().try_for_each(|verb| ours.command(verb).current_dir(&folder).finish().map(drop))
}

impl Holdings {
    fn of(stage: &Stage) -> Result<Self> {
        let processes = Processes::of(stage.microagent.program())?;
        let found = Command::new("find").arg(stage.scratch.path()).finish()?;
        let paths = || found.lines().map(Path::new);
        let bytes = paths().map(occupied_bytes).sum::<Result<u64>>()?;
        Ok(Self {
            processes: processes.count(),
            descriptors: processes.descriptors()?,
            files: paths().filter(|path| !is_history(path)).map(Path::to_owned).collect(),
            kib: usize::try_from(bytes >> 10)?,
        })
    }
}

/// A deleted workspace's folder and its journal are kept on purpose.
fn is_history(path: &Path) -> bool {
    let levels = if path.ends_with(JOURNAL) { 2 } else { 1 };
    path.ancestors().nth(levels).is_some_and(|folder| folder.ends_with("history"))
}

fn occupied_bytes(path: &Path) -> Result<u64> {
    let file = fs_err::symlink_metadata(path)?;
    let records = if path.ends_with(JOURNAL) { file.len() } else { 0 };
    let occupied = if file.is_file() { file.blocks() * 512 } else { 0 };
    Ok(occupied.saturating_sub(records.next_multiple_of(file.blksize())))
}
