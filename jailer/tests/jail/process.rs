//! The state of a jailed process as the kernel reports it, its threads, and its child.

use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};

use microagent_jailer::{Confinement, Namespace, Role};
use nix::fcntl::{OFlag, open};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::Mode;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};

use crate::fixture::{Fixture, Outcome, spawn};
use crate::inmate::{Abi, Cell};

macro_rules! tests {
    ($($test:ident),* $(,)?) => { &[$((stringify!($test), $test)),*] };
}

type Test = (&'static str, fn(Fixture));

pub const TESTS: &[Test] = tests![
    the_kernel_agrees_with_the_reported_confinement,
    nothing_is_inherited_by_accident,
    a_host_without_landlock_is_refused_unless_overridden,
    a_host_without_seccomp_is_refused_unless_overridden,
    a_host_without_namespaces_still_jails,
    a_process_with_threads_is_refused,
    only_the_recorder_opens_files,
    a_thread_with_a_role_starts_no_other,
    a_supervisor_maps_nothing_executable,
    a_supervisor_gets_1024_descriptors,
    a_sealed_supervisor_can_kill_qemu,
    qemu_dies_with_its_supervisor,
    a_gateway_keeps_the_hosts_network_and_hides_its_memory,
    a_gateway_has_only_tcp_and_udp_and_one_thread,
    a_sealed_supervisor_can_kill_its_gateway,
    a_gateway_dies_with_its_supervisor,
    a_reader_has_only_its_disks_and_its_output,
    a_reader_has_caps_on_memory_and_processor_time,
    a_reader_needs_seccomp,
];

fn the_kernel_agrees_with_the_reported_confinement(fixture: Fixture) {
    let held = Held::start(fixture.command(), "required");
    let confinement = held.confinement();
    assert!(confinement.seccomp && confinement.no_new_privs && !confinement.allow_unconfined);
    assert!(confinement.landlock_abi >= Some(2));
    held.assert_unprivileged();
    for (namespace, name) in
        [(Namespace::User, "user"), (Namespace::Network, "net"), (Namespace::Ipc, "ipc")]
    {
        let identity = |pid: u32| fs::read_link(format!("/proc/{pid}/ns/{name}")).unwrap();
        let is_new = identity(held.child.id()) != identity(std::process::id());
        assert_eq!(confinement.namespaces.contains(&namespace), is_new, "{name}");
    }
    let core: Vec<_> =
        held.field("limits", "Max core file size").split_whitespace().map(String::from).collect();
    assert_eq!(core, ["0", "0", "bytes"]);
}

fn nothing_is_inherited_by_accident(fixture: Fixture) {
    let _stray = open("/dev/null", OFlag::O_RDONLY, Mode::empty()).unwrap();
    SigSet::from(Signal::SIGTERM).thread_block().unwrap();
    let held = Held::start(fixture.command(), "required");
    SigSet::from(Signal::SIGTERM).thread_unblock().unwrap();
    let pid = held.child.id();
    assert_eq!(fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(), 3);
    assert_eq!(fs::read(format!("/proc/{pid}/environ")).unwrap(), b"");
    assert_eq!(held.field("status", "Umask:"), "0077");
    assert_eq!(held.field("status", "NSsid:"), pid.to_string());
    assert_eq!(held.field("status", "SigBlk:"), EMPTY_SET);
}

fn a_host_without_landlock_is_refused_unless_overridden(fixture: Fixture) {
    let host = || without(fixture.command(), libc::SYS_landlock_create_ruleset);
    let refusal = &Held::start(host(), "required").report;
    assert!(refusal.contains("lsm=") && refusal.contains("--allow-unconfined"), "{refusal}");
    let confinement = Held::start(host(), "bestEffort").confinement();
    assert!(confinement.allow_unconfined && confinement.seccomp);
    assert_eq!(confinement.landlock_abi, None);
}

fn a_host_without_seccomp_is_refused_unless_overridden(fixture: Fixture) {
    let host = || without(fixture.command(), libc::SYS_seccomp);
    let refusal = &Held::start(host(), "required").report;
    assert!(
        refusal.contains("CONFIG_SECCOMP") && refusal.contains("--allow-unconfined"),
        "{refusal}"
    );
    let confinement = Held::start(host(), "bestEffort").confinement();
    assert!(confinement.allow_unconfined && !confinement.seccomp);
    assert!(confinement.landlock_abi.is_some());
}

fn a_host_without_namespaces_still_jails(fixture: Fixture) {
    let held = Held::start(without(fixture.command(), libc::SYS_unshare), "required");
    assert_eq!(held.confinement().namespaces, []);
    held.assert_unprivileged();
}

fn a_process_with_threads_is_refused(fixture: Fixture) {
    let mut child = spawn(fixture.command().arg("threaded"));
    let _keeps_its_thread_waiting = child.stdin.take();
    assert!(child.wait().unwrap().success());
}

fn only_the_recorder_opens_files(fixture: Fixture) {
    for cell in Cell::THREADS {
        let is_recorder = cell == Cell::Thread(Role::Recorder);
        let expected = if is_recorder { Outcome::Succeeded } else { Outcome::Refused };
        let outcome = fixture.attempt(cell, Abi::Host, "keep a file in its run folder");
        assert_eq!(outcome, expected, "{cell:?}");
    }
}

fn a_thread_with_a_role_starts_no_other(fixture: Fixture) {
    for cell in Cell::THREADS {
        assert_eq!(fixture.attempt(cell, Abi::Host, "start a thread"), Outcome::Killed, "{cell:?}");
    }
}

fn a_supervisor_maps_nothing_executable(fixture: Fixture) {
    for cell in Cell::JAILS {
        let expected = if cell == Cell::Qemu { Outcome::Succeeded } else { Outcome::Killed };
        assert_eq!(fixture.attempt(cell, Abi::Host, "map executable memory"), expected, "{cell:?}");
    }
}

fn a_supervisor_gets_1024_descriptors(fixture: Fixture) {
    for cell in [Cell::KvmSupervisor, Cell::QemuSupervisor] {
        let attempt = |name| fixture.attempt(cell, Abi::Host, name);
        assert_eq!(attempt("hold 1,024 descriptors"), Outcome::Succeeded, "{cell:?}");
        assert_eq!(attempt("hold 1,025 descriptors"), Outcome::Refused, "{cell:?}");
    }
}

fn a_sealed_supervisor_can_kill_qemu(fixture: Fixture) {
    assert!(supervisor_with_child(&fixture).wait().unwrap().success());
}

fn qemu_dies_with_its_supervisor(fixture: Fixture) {
    let mut supervisor = supervisor_with_child(&fixture);
    supervisor.kill().unwrap();
    supervisor.wait().unwrap();
    // The child shares this pipe, so it ends only when both are gone.
    assert_eq!(supervisor.stderr.unwrap().read(&mut [0]).unwrap(), 0);
}

fn a_gateway_keeps_the_hosts_network_and_hides_its_memory(fixture: Fixture) {
    let held = Held::gateway(&fixture);
    held.assert_unprivileged();
    assert!(!held.confinement().namespaces.contains(&Namespace::Network));
    // The files of a network namespace have inodes of their own, and need no right to trace.
    let network = |pid: u32| fs::metadata(format!("/proc/{pid}/net/dev")).unwrap().ino();
    assert_eq!(network(held.pid), network(std::process::id()));
    let limit = |name| held.field("limits", name).split_whitespace().nth(1).map(String::from);
    assert_eq!(limit("Max core file size").unwrap(), "0");
    assert_eq!(limit("Max open files").unwrap(), "2000");
    // The kernel gives the files of a process that is not dumpable to root.
    assert_eq!(fs::metadata(format!("/proc/{}/mem", held.pid)).unwrap().uid(), 0);
}

fn a_gateway_has_only_tcp_and_udp_and_one_thread(fixture: Fixture) {
    for name in ["open a socket of another protocol", "start a thread"] {
        assert_eq!(fixture.attempt(Cell::Gateway, Abi::Two, name), Outcome::Killed, "{name}");
    }
}

fn a_sealed_supervisor_can_kill_its_gateway(fixture: Fixture) {
    assert!(Held::gateway(&fixture).child.wait().unwrap().success());
}

fn a_gateway_dies_with_its_supervisor(fixture: Fixture) {
    let mut held = Held::gateway(&fixture);
    held.child.kill().unwrap();
    assert_eq!(held.child.stderr.take().unwrap().read(&mut [0]).unwrap(), 0);
}

fn a_reader_has_only_its_disks_and_its_output(fixture: Fixture) {
    for name in [
        "pread another descriptor",
        "write to another descriptor",
        "map its template",
        "learn whether a path exists",
    ] {
        assert_eq!(fixture.attempt(Cell::Reader, Abi::Two, name), Outcome::Killed, "{name}");
    }
}

fn a_reader_has_caps_on_memory_and_processor_time(fixture: Fixture) {
    let reserve = |name| fixture.attempt(Cell::Reader, Abi::Host, name);
    assert_eq!(reserve("reserve a mebibyte"), Outcome::Succeeded);
    assert_eq!(reserve("reserve a gibibyte"), Outcome::Refused);
    let status = spawn(fixture.command().arg("spin as a reader")).wait().unwrap();
    assert_eq!(status.signal(), Some(libc::SIGKILL));
}

fn a_reader_needs_seccomp(fixture: Fixture) {
    let mut reader = spawn(without(fixture.command(), libc::SYS_seccomp).arg("spin as a reader"));
    assert!(line(reader.stdout.as_mut().unwrap()).contains("CONFIG_SECCOMP"));
    assert_eq!(reader.wait().unwrap().code(), Some(1));
}

fn supervisor_with_child(fixture: &Fixture) -> Child {
    let mut supervisor = spawn(fixture.command().arg("supervise"));
    assert_eq!(line(supervisor.stdout.as_mut().unwrap()), "sealed\n");
    assert_eq!(line(supervisor.stderr.as_mut().unwrap()), "idle\n");
    supervisor
}

/// Runs `command` as on a kernel that lacks the system call `missing`.
fn without(mut command: Command, missing: libc::c_long) -> Command {
    let (allow, fail) = (SeccompAction::Allow, SeccompAction::Errno(libc::ENOSYS.cast_unsigned()));
    let filter = SeccompFilter::new([(missing, vec![])].into(), allow, fail, TargetArch::x86_64);
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    let install =
        move || seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error());
    // SAFETY: installing a compiled filter neither allocates nor locks.
    unsafe { command.pre_exec(install) };
    command
}

fn line(stream: impl Read) -> String {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).unwrap();
    line
}

const EMPTY_SET: &str = "0000000000000000";

/// A process that has tried to seal itself, and waits.
struct Held {
    /// The process itself, or its supervisor.
    child: Child,
    pid: u32,
    report: String,
}

impl Held {
    fn start(mut command: Command, enforcement: &str) -> Self {
        let mut child = spawn(command.args(["hold", enforcement]));
        let report = line(child.stdout.as_mut().unwrap());
        Self { pid: child.id(), child, report }
    }

    fn gateway(fixture: &Fixture) -> Self {
        let mut child = spawn(fixture.command().arg("supervise a gateway"));
        let pid = line(child.stderr.as_mut().unwrap());
        let report = line(child.stdout.as_mut().unwrap());
        Self { pid: pid.trim().parse().expect(&pid), child, report }
    }

    fn confinement(&self) -> Confinement {
        serde_json::from_str(&self.report).expect(&self.report)
    }

    fn field(&self, file: &str, label: &str) -> String {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.pid)).unwrap();
        text.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim().to_owned()
    }

    fn assert_unprivileged(&self) {
        for set in ["CapInh:", "CapPrm:", "CapEff:", "CapAmb:"] {
            assert_eq!(self.field("status", set), EMPTY_SET, "{set}");
        }
        let bounding_set_is_empty = self.field("status", "CapBnd:") == EMPTY_SET;
        assert_eq!(self.confinement().bounding_set_dropped, bounding_set_is_empty);
        assert!(bounding_set_is_empty || !self.field("status", "Uid:").starts_with("0\t"));
        assert_eq!(self.field("status", "NoNewPrivs:"), "1");
        assert_eq!(self.field("status", "Seccomp:"), "2");
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
