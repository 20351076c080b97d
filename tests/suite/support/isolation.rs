//! Network namespaces with no route out, so that a broken guard reaches nothing real.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::{fs, panic, process, thread};

use caps::{CapSet, Capability};
use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

/// Leaves this process, which must have no other thread, only a loopback of its own.
pub fn cut_off_process() {
    if let Err(error) = leave_the_network().and_then(|()| with_privileges(|| ip("link set lo up")))
    {
        eprintln!(
            "cannot enter a network namespace: {error}\n  Install iproute2, and run as root or allow \
             user namespaces (Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0)"
        );
        process::exit(125);
    }
}

/// An ordinary user keeps their IDs, so the programs that they start have no privilege.
fn leave_the_network() -> io::Result<()> {
    match unshare(CloneFlags::CLONE_NEWNET) {
        Err(Errno::EPERM) => {}
        outcome => return Ok(outcome?),
    }
    let (user, group) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// Does `work` on a thread whose children may configure the network and listen on any port.
pub fn with_privileges<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let privileged = || {
        for capability in [Capability::CAP_NET_ADMIN, Capability::CAP_NET_BIND_SERVICE] {
            for set in [CapSet::Inheritable, CapSet::Ambient] {
                caps::raise(None, set, capability).expect("the namespace is this process's own");
            }
        }
        work()
    };
    thread::scope(|scope| scope.spawn(privileged).join())
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
}

/// Runs the commands of `ip`, one a line, in this thread's namespace.
pub fn ip(commands: &str) -> io::Result<()> {
    let (input, mut feed) = io::pipe()?;
    writeln!(feed, "{commands}")?;
    drop(feed);
    let mut ip = Command::new("ip");
    ip.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").args(["-batch", "-"]);
    let output = ip.stdin(input).stdout(Stdio::null()).output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(format!("ip: {}", String::from_utf8_lossy(&output.stderr))))
}
