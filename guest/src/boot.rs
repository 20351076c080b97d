//! All that does not depend on the job, and so is done once, in the template.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::kmod::{ModuleInitFlags, finit_module};
use nix::mount::MsFlags;
use nix::sys::resource::{Resource, setrlimit};

use crate::error::{Attempt, Result};
use crate::port::Port;
use crate::system::mount_at;
use crate::{disks, surroundings, system};

const MODULES: &str = "/modules";

pub fn prepare() -> Result<Port> {
    mount_kernel_file_systems()?;
    disks::hold_back_drivers()?;
    load_modules()?;
    disks::bind_devices()?;
    hasten_write_back()?;
    system::raise_loopback()?;
    surroundings::prepare_card().to("prepare the network card")?;
    setrlimit(Resource::RLIMIT_NOFILE, 1 << 16, 1 << 20).to("raise the limit on open files")?;
    eprintln!("microagent-init: ready");
    Port::open()
}

fn mount_kernel_file_systems() -> Result<()> {
    let inert = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    for (kind, target, flags, options) in [
        ("proc", "/proc", inert, ""),
        ("sysfs", "/sys", inert, ""),
        ("cgroup2", "/sys/fs/cgroup", inert, ""),
        ("devtmpfs", "/dev", MsFlags::MS_NOSUID, "mode=755"),
        ("devpts", "/dev/pts", MsFlags::MS_NOSUID, "gid=5,mode=620,ptmxmode=666"),
        ("tmpfs", "/dev/shm", MsFlags::MS_NOSUID | MsFlags::MS_NODEV, "mode=1777"),
    ] {
        mount_at(target, kind, kind, flags, options)?;
    }
    for (link, target) in [
        ("/dev/fd", "/proc/self/fd"),
        ("/dev/stdin", "/proc/self/fd/0"),
        ("/dev/stdout", "/proc/self/fd/1"),
        ("/dev/stderr", "/proc/self/fd/2"),
    ] {
        symlink(target, link).to(format_args!("create {link}"))?;
    }
    Ok(())
}

/// A quarantine takes the disks as they are, so little may be in memory alone. The kernel sets
/// these timers only while something is waiting to be written.
fn hasten_write_back() -> Result<()> {
    for setting in ["dirty_expire_centisecs", "dirty_writeback_centisecs"] {
        fs::write(format!("/proc/sys/vm/{setting}"), "25").to(format_args!("set {setting}"))?;
    }
    Ok(())
}

/// The host numbers the modules so that their names sort in dependency order.
fn load_modules() -> Result<()> {
    let mut modules: Vec<PathBuf> = match fs::read_dir(MODULES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        listing => listing
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .to("list the kernel modules")?,
    };
    modules.sort();
    for path in modules {
        let module = File::open(&path).to(format_args!("open {}", path.display()))?;
        match finit_module(module, c"", ModuleInitFlags::empty()) {
            // A module for a processor feature that this machine lacks has a generic twin.
            Err(Errno::ENODEV) => {}
            loaded => loaded.to(format_args!("load {}", path.display()))?,
        }
        disks::hold_back_drivers()?;
    }
    fs::remove_dir_all(MODULES).to("free the modules' memory")
}
