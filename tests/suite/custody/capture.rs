//! A machine is frozen, cut off and captured, whatever it is doing.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use microagent::{Initiator, Request};
use microagent_journal::{Operation, State};
use microagent_supervisor::requests::{Order, Refusal, Reply, Step, Verb};
use rustix::process::Signal;
use serde_json::json;

use super::{QUARANTINE, phases};
use crate::support::{
    Attended, Finish, Host, Live, World, await_record, is_terminal, patience, run_folder,
};

/// The guest has to work it out, so it is in no manifest, message or file.
const MARKER: &str = "the-answer-is-42-and-only-in-memory";
const THINK: &str = "thought=the-answer-is-$((6 * 7))-and-only-in-memory";

fn evidence(host: &Host) -> PathBuf {
    let list = host.json(&["snapshot", "list", "w"]);
    let [snapshot] = &list["snapshots"].as_array().unwrap()[..] else { panic!("{list}") };
    assert_eq!(snapshot["forensic"], true);
    snapshot["path"].as_str().unwrap().into()
}

fn offset_of(host: &Host, text: &str, file: &Path) -> Option<u64> {
    let found = host.program("grep").args(["-boaFm1", text]).arg(file).finish().text();
    found.split_once(':').map(|(offset, _)| offset.parse().unwrap())
}

/// How many bytes were left in a connection, which must have been reset.
fn read_to_reset(mut stream: TcpStream) -> u64 {
    stream.set_read_timeout(Some(patience())).unwrap();
    let mut rest = Vec::new();
    assert_eq!(stream.read_to_end(&mut rest).unwrap_err().kind(), ErrorKind::ConnectionReset);
    rest.len() as u64
}

#[test]
fn essential_nothing_leaves_a_quarantined_guest_and_its_disk_and_memory_can_be_read() {
    let world = World::new();
    let host = world.host();
    let connection_to = |port| {
        let (sender, accepted) = mpsc::channel();
        world.tcp((World::PUBLIC_V4, port), move |stream| sender.send(stream).unwrap());
        move || {
            let stream = accepted.recv_timeout(patience()).unwrap();
            stream.peek(&mut [0]).unwrap();
            stream
        }
    };
    let (stalled, ticking) = (connection_to(81), connection_to(82));
    let script = format!(
        "cat /proc/sys/vm/dirty_*_centisecs /proc/fs/ext4/*/options | grep -x '25\\|commit=1' >/note
        rm /etc/group; sync; {THINK}
        nc {mock} 81 </dev/zero &
        while echo tick; do usleep 20000; done | nc {mock} 82 &
        while :; do :; done",
        mock = World::PUBLIC_V4
    );
    host.create_small("w", &["--exec", &script]);
    host.ok(&["start", "w"]);
    // Nobody reads the first, so every buffer on its way fills up.
    let (stalled, mut ticking) = (stalled(), ticking());
    ticking.read_exact(&mut [0; 100]).unwrap();

    assert_eq!(phases(&host.json(QUARANTINE)["containment"]), ["completed"; 5]);
    for stream in [stalled, ticking] {
        let arrived = rustix::io::ioctl_fionread(&stream).unwrap();
        assert!(read_to_reset(stream) <= arrived);
    }
    assert_eq!(host.payloads("w", "marker.network_cut"), [json!({ "cause": "quarantine" })]);
    assert_eq!(host.journal("w").into_iter().find(is_terminal), None);
    let egress = host.json(&["egress", "w"]);
    let closed =
        egress["egress"].as_array().unwrap().iter().filter(|it| it["event"] == "egress_close");
    assert_eq!(closed.filter(|it| it["bytes_out"].as_u64() > Some(0)).count(), 2, "{egress}");

    let diff = host.json(&["custody", "diff", "w"]);
    for (path, change) in [("/note", "added"), ("/etc/group", "deleted")] {
        let mut changes = diff["changes"].as_array().unwrap().iter();
        assert!(changes.any(|it| it["path"] == path && it["change"] == change), "{diff}");
    }
    assert_eq!(host.ok(&["custody", "cat", "w", "/note"]), "25\n25\ncommit=1\n");
    let evidence = evidence(&host);
    assert!(offset_of(&host, MARKER, &evidence.join("memory.core")).is_some());
    assert_eq!(offset_of(&host, MARKER, &evidence.join("rootfs.ext4")), None);
}

/// The reply, and the socket with whatever follows it.
fn order(host: &Host, verb: Verb) -> (Reply, impl Read + use<>) {
    let mut socket = UnixStream::connect(host.folder_of("w").join("control.sock")).unwrap();
    socket.set_read_timeout(Some(patience())).unwrap();
    let order = Order { verb, request: Request::new(Initiator::Cli, None) };
    writeln!(socket, "{}", json!(order)).unwrap();
    let (mut socket, mut line) = (BufReader::new(socket), String::new());
    socket.read_line(&mut line).unwrap();
    (serde_json::from_str(&line).unwrap(), socket)
}

/// Stays connected, and reads no further than the first megabyte.
fn stall(host: &Host, verb: Verb) -> impl Read + use<> {
    let (reply, mut socket) = order(host, verb);
    assert_eq!(reply, Ok(()));
    socket.read_exact(&mut vec![0; 1 << 20]).unwrap();
    socket
}

/// Returns what gdb says of the vCPUs.
fn assert_whole_machine(host: &Host) -> String {
    assert_eq!(phases(&host.json(QUARANTINE)["containment"]), ["completed"; 5]);
    let evidence = evidence(host);
    let devices = evidence.join("devices").metadata().unwrap().len();
    assert!((1 << 10..4 << 20).contains(&devices), "{devices}");

    let path = evidence.join("memory.core");
    let (core, mut memory_start) = (fs::File::open(&path).unwrap(), [0; 8]);
    assert!(core.metadata().unwrap().blocks() * 512 < core.metadata().unwrap().len());
    // The offset in the second segment's header.
    core.read_exact_at(&mut memory_start, 64 + 56 + 8).unwrap();
    let address = offset_of(host, MARKER, &path).unwrap() - u64::from_le_bytes(memory_start);
    let mut gdb = host.program("gdb");
    gdb.args(["-nx", "-batch", "-c"]).arg(path).args(["-ex", &format!("x/s {address}")]);
    let said = gdb.args(["-ex", "thread apply all info registers"]).finish().ok();
    assert!(said.contains(&format!("\"{MARKER}")), "{said}");
    said
}

/// The code segment of each vCPU that is in the kernel or in a process.
fn running_vcpus(said: &str) -> usize {
    let is_running = |line: &&str| {
        matches!(line.split_whitespace().collect::<Vec<_>>()[..], ["cs", "0x10" | "0x33", _])
    };
    said.lines().filter(is_running).count()
}

#[test]
fn a_snapshot_and_a_capture_that_have_stalled_cost_no_evidence() {
    let host = Host::new();
    host.ok(&["volume", "create", "data", "--size-mib", "16"]);
    let script = format!("{THINK}; echo on a volume >/data/note; mkfifo /dev/f; read x </dev/f");
    host.create_small("w", &["--cpus", "2", "-v", "data:/data", "--exec", &script]);
    host.ok(&["start", "w"]);
    host.ok(&["exec", "w", "--", "sh", "-c", "until [ -p /dev/f ]; do :; done"]);

    let snapshot = Operation::Snapshot { tag: "lost".into(), secrets_acknowledged: false };
    let _stalled =
        [Verb::Snapshot(snapshot), Verb::Custody(Step::Capture)].map(|it| stall(&host, it));
    drop(stall(&host, Verb::Custody(Step::Capture)));
    assert_eq!(running_vcpus(&assert_whole_machine(&host)), 2);
    assert!(offset_of(&host, "on a volume", &evidence(&host).join("volumes/data.ext4")).is_some());
    assert!(host.ok(&["snapshot", "list", "w"]).contains("forensic"));
}

#[test]
fn a_workspace_that_was_saved_while_paused_is_captured_whole() {
    let host = Host::new();
    host.create_small("w", &["--exec", &format!("{THINK}; mkfifo /dev/f; read x </dev/f")]);
    host.ok(&["start", "w"]);
    host.ok(&["exec", "w", "--", "sh", "-c", "until [ -p /dev/f ]; do :; done"]);
    host.ok(&["pause", "w"]);
    host.ok(&["snapshot", "create", "w", "--tag", "t"]);
    fs::remove_dir_all(host.folder_of("w").join("snapshots/t")).unwrap();
    assert_whole_machine(&host);
}

#[test]
fn a_flooding_guest_stays_frozen_when_all_its_callers_have_gone() {
    let host = Host::new();
    let script = format!(
        "{THINK}; head -c 300000 /dev/zero >/dev/console
        yes >/dev/console & yes $(seq 999)"
    );
    let mut run = Attended::run(&host, &["--keep", "--memory", "256", "--size-mib", "16"], &script);
    run.line();
    let mut task =
        Live::spawn(&mut host.command(&["exec", "w", "--", "sh", "-c", "echo up; sleep 9999"]));
    task.stdout.until("up");

    for step in [Step::Freeze, Step::Sever, Step::Freeze, Step::Sever] {
        assert_eq!(order(&host, Verb::Custody(step)).0, Ok(()));
    }
    assert_ne!(task.finish().code, Some(0));
    run.signal(Signal::KILL);
    run.cli.finish();
    for verb in [Verb::Resume, Verb::Halt, Verb::Task(None), Verb::Launch(Ok(()))] {
        assert_eq!(order(&host, verb).0, Err(Refusal::NotRunning(State::Quarantined)));
    }
    assert_eq!(host.journal("w").last().unwrap()["state"], "running");
    let log = fs::read(run_folder(&host, "w").join("serial.log")).unwrap();
    assert!(log.len() > 290_000, "the console's end was held back");
    assert_whole_machine(&host);
}

#[test]
fn a_kernel_that_is_booting_is_captured() {
    let host = Host::new();
    host.create_small("w", &[]);
    let start = Live::spawn(&mut host.command(&["start", "w", "--cold"]));
    await_record(&host, "w", "lifecycle.starting");
    assert_eq!(phases(&host.json(QUARANTINE)["containment"]), ["completed"; 5]);
    start.finish();
    assert!(evidence(&host).join("memory.core").exists());
}
