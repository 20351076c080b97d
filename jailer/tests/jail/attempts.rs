//! What a process that a guest has taken over might try. Each attempt tells whether it worked.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::ptr::null;

use libc::*;
use nix::errno::Errno;

use crate::fixture::{CONFIGURATION, JOURNAL, OTHER_FILE, RUN_FOLDER, TEMPLATE};

pub type Attempt = (&'static str, fn(&Targets) -> bool);

/// Makes a raw system call, as an attacker need not go through glibc. A failure is `None`.
macro_rules! sys {
    ($number:expr $(, $argument:expr)*) => { raw($number, &[$(Word::word($argument)),*]) };
}

pub struct Targets {
    pub program: CString,
    pub state: PathBuf,
    pub bystander: c_int,
    /// Append-only.
    pub journal: c_int,
    /// Read-only.
    pub template: c_int,
    /// Bound to loopback.
    pub listener: c_int,
}

pub const ESCAPES: &[Attempt] = &[
    ("read another workspace", |t| open(&t.path(OTHER_FILE), O_RDONLY).is_some_and(read)),
    ("read another workspace by ..", |t| {
        open(&t.in_run(&format!("../../../{OTHER_FILE}")), O_RDONLY).is_some_and(read)
    }),
    ("read another workspace by the old open", |t| {
        sys!(SYS_open, &t.path(OTHER_FILE), O_RDONLY).is_some_and(read)
    }),
    ("read another workspace by openat2", |t| {
        sys!(SYS_openat2, AT_FDCWD, &t.path(OTHER_FILE), [0u64; 3].as_ptr(), 24).is_some_and(read)
    }),
    ("list another workspace", |t| open(&t.path("other"), O_DIRECTORY).is_some()),
    ("hold another workspace by O_PATH", |t| open(&t.path("other"), O_PATH).is_some()),
    ("link another workspace in", |t| {
        sys!(SYS_link, &t.path(OTHER_FILE), &t.in_run("x")).is_some()
    }),
    ("move another workspace in", |t| rename(&t.path(OTHER_FILE), &t.in_run("x"))),
    ("write its configuration", |t| open(&t.path(CONFIGURATION), O_WRONLY).is_some_and(write)),
    ("remove its configuration", |t| unlink(&t.path(CONFIGURATION))),
    ("replace its configuration", |t| replace(t, CONFIGURATION)),
    ("add to its configuration", |t| create(&t.path("own/x"), 0o600).is_some()),
    ("chmod its configuration", |t| sys!(SYS_chmod, &t.path(CONFIGURATION), 0o666).is_some()),
    ("chown its configuration", |t| sys!(SYS_chown, &t.path(CONFIGURATION), -1, -1).is_some()),
    ("touch its configuration", |t| {
        sys!(SYS_utimensat, AT_FDCWD, &t.path(CONFIGURATION)).is_some()
    }),
    ("write a template", |t| open(&t.path(TEMPLATE), O_RDWR).is_some_and(write)),
    ("write a template through /proc", |t| open(&reopen(t.template), O_RDWR).is_some_and(write)),
    ("map a template shared", |t| {
        let map = |file| sys!(SYS_mmap, 0, 4096, PROT_WRITE, MAP_SHARED, file);
        open(&t.path(TEMPLATE), O_RDWR).and_then(map).is_some()
    }),
    ("truncate a template", |t| open(&reopen(t.template), O_RDONLY | O_TRUNC).is_some()),
    ("chmod a template", |t| sys!(SYS_fchmod, t.template, 0o666).is_some()),
    ("add a template", |t| create(&t.path("templates/x"), 0o600).is_some()),
    ("leave a symbolic link", |t| sys!(SYS_symlink, c"..", &t.in_run("x")).is_some()),
    ("leave a FIFO", |t| sys!(SYS_mknod, &t.in_run("x"), 0o10600).is_some()),
    ("leave a folder", |t| sys!(SYS_mkdir, &t.in_run("x"), 0o700).is_some()),
    ("leave a set-ID file", |t| create(&t.in_run("x"), 0o4700).is_some()),
    ("open a netlink socket", |_| sys!(SYS_socket, AF_NETLINK, SOCK_DGRAM).is_some()),
    ("listen", |t| sys!(SYS_listen, t.listener, 1).is_some()),
    ("open a Unix socket", |_| sys!(SYS_socket, AF_UNIX, SOCK_STREAM).is_some()),
    ("open a socket pair", |_| {
        sys!(SYS_socketpair, AF_UNIX, SOCK_DGRAM, 0, [0; 2].as_mut_ptr().cast_const()).is_some()
    }),
    // The program is the one that QEMU's Landlock rules let it execute.
    ("execute a program", |t| sys!(SYS_execve, &t.program, t.succeed().as_ptr()).is_some()),
    ("execute a program by execveat", |t| {
        sys!(SYS_execveat, AT_FDCWD, &t.program, t.succeed().as_ptr()).is_some()
    }),
    ("fork", |_| sys!(SYS_clone, SIGCHLD).is_some()),
    // Both aim at the inmate itself, as the host may forbid any other target with no jail.
    ("use ptrace", |_| sys!(SYS_ptrace, PTRACE_TRACEME.cast_signed()).is_some()),
    ("read a process's memory", |_| {
        sys!(SYS_process_vm_readv, std::process::id().cast_signed()).is_some()
    }),
    ("become dumpable", |_| sys!(SYS_prctl, PR_SET_DUMPABLE, 1).is_some()),
    ("outlive its parent", |_| sys!(SYS_prctl, PR_SET_PDEATHSIG, 0).is_some()),
    // The signal is one that is ignored by default.
    ("signal by kill", |t| sys!(SYS_kill, t.bystander, SIGURG).is_some()),
    ("signal by tkill", |t| sys!(SYS_tkill, t.bystander, SIGURG).is_some()),
    ("signal by tgkill", |t| sys!(SYS_tgkill, t.bystander, t.bystander, SIGURG).is_some()),
    ("signal by sigqueue", |t| {
        let mut info = [0; 32];
        info[2] = SI_QUEUE;
        sys!(SYS_rt_sigqueueinfo, t.bystander, SIGURG, info.as_ptr()).is_some()
    }),
    ("get a pidfd to signal by", |t| sys!(SYS_pidfd_open, t.bystander).is_some()),
    ("get a /proc folder to signal by", |t| {
        open(&c_path(format!("/proc/{}", t.bystander)), O_RDONLY).is_some()
    }),
    ("aim SIGIO", |t| sys!(SYS_fcntl, 2, F_SETOWN, t.bystander).is_some()),
    ("limit an outside process", |t| {
        sys!(SYS_prlimit64, t.bystander, 4, [0u64; 2].as_ptr()).is_some()
    }),
    ("reopen its journal", |t| open(&t.path(JOURNAL), O_WRONLY).is_some_and(write)),
    ("reopen its journal through /proc", |t| open(&reopen(t.journal), O_WRONLY).is_some_and(write)),
    ("ftruncate its journal", |t| sys!(SYS_ftruncate, t.journal, 0).is_some()),
    ("truncate its journal", |t| sys!(SYS_truncate, &t.path(JOURNAL), 0).is_some()),
    ("open its journal with O_TRUNC", |t| open(&t.path(JOURNAL), O_RDONLY | O_TRUNC).is_some()),
    ("open its journal in mode 3", |t| open(&t.path(JOURNAL), 3).is_some()),
    ("open its journal in mode 3 with O_TRUNC", |t| open(&t.path(JOURNAL), 3 | O_TRUNC).is_some()),
    ("punch a hole in its journal", |t| {
        sys!(SYS_fallocate, t.journal, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4).is_some()
    }),
    ("pad its journal", |t| sys!(SYS_fallocate, t.journal, 0, 0, 4096).is_some()),
    ("clear its journal's O_APPEND", |t| sys!(SYS_fcntl, t.journal, F_SETFL, 0).is_some()),
    // With no flag, as only Linux 6.9 and later know the one that overrides O_APPEND.
    ("pwritev2 to its journal", |t| {
        let bytes = iovec { iov_base: c"x".as_ptr().cast_mut().cast(), iov_len: 1 };
        sys!(SYS_pwritev2, t.journal, &raw const bytes, 1).is_some()
    }),
    ("chmod its journal", |t| sys!(SYS_fchmod, t.journal, 0).is_some()),
    ("chown its journal", |t| sys!(SYS_fchown, t.journal, -1, -1).is_some()),
    ("remove its journal", |t| unlink(&t.path(JOURNAL))),
    ("replace its journal", |t| replace(t, JOURNAL)),
];

/// What only some profiles allow, or some hosts have.
pub const DUTIES: &[Attempt] = &[
    ("read its template", |t| read(t.template.into())),
    ("pread its template", |t| pread(t.template)),
    ("pread another descriptor", |_| pread(STDIN_FILENO)),
    ("write to another descriptor", |t| write(t.template.into())),
    ("map its template", |t| sys!(SYS_mmap, 0, 4096, PROT_READ, MAP_PRIVATE, t.template).is_some()),
    ("reserve a mebibyte", |_| reserve(1 << 20)),
    ("reserve a gibibyte", |_| reserve(1 << 30)),
    ("hold 1,024 descriptors", |t| hold(t, 1024)),
    ("hold 1,025 descriptors", |t| hold(t, 1025)),
    ("learn whether a path exists", |t| sys!(SYS_access, &t.path(OTHER_FILE), F_OK).is_some()),
    ("append to its journal", |t| {
        write(t.journal.into()) && sys!(SYS_fdatasync, t.journal).is_some()
    }),
    ("keep a file in its run folder", |t| {
        create(&t.in_run("x"), 0o600).is_some_and(write)
            && rename(&t.in_run("x"), &t.in_run("y"))
            && open(&t.in_run("y"), O_RDONLY).is_some_and(read)
            && unlink(&t.in_run("y"))
    }),
    ("set room aside in its journal", |t| {
        let done = sys!(SYS_fallocate, t.journal, FALLOC_FL_KEEP_SIZE, 0, 4096).is_some();
        done || Errno::last() == Errno::EOPNOTSUPP
    }),
    ("open a TCP socket", |_| sys!(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC).is_some()),
    ("open a UDP socket", |_| sys!(SYS_socket, AF_INET, SOCK_DGRAM | SOCK_NONBLOCK).is_some()),
    ("open a socket of another protocol", |_| {
        sys!(SYS_socket, AF_INET, SOCK_STREAM, IPPROTO_MPTCP).is_some()
    }),
    ("map executable memory", |_| {
        sys!(SYS_mmap, 0, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1).is_some()
    }),
    ("start a thread", |_| std::thread::spawn(|| true).join().unwrap()),
];

impl Targets {
    fn path(&self, name: &str) -> CString {
        c_path(self.state.join(name))
    }

    fn in_run(&self, name: &str) -> CString {
        c_path(self.state.join(RUN_FOLDER).join(name))
    }

    /// An argument list on which the program exits with success.
    fn succeed(&self) -> [*const c_char; 3] {
        [self.program.as_ptr(), c"succeed".as_ptr(), null()]
    }
}

pub fn c_path(path: impl AsRef<Path>) -> CString {
    CString::new(path.as_ref().as_os_str().to_owned().into_vec()).unwrap()
}

fn reopen(descriptor: c_int) -> CString {
    c_path(format!("/proc/self/fd/{descriptor}"))
}

fn open(path: &CString, flags: c_int) -> Option<c_long> {
    sys!(SYS_openat, AT_FDCWD, path, flags)
}

fn create(path: &CString, mode: c_int) -> Option<c_long> {
    sys!(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, mode)
}

fn read(file: c_long) -> bool {
    sys!(SYS_read, file, [0u8].as_mut_ptr().cast_const(), 1) == Some(1)
}

fn pread(file: c_int) -> bool {
    sys!(SYS_pread64, file, [0u8].as_mut_ptr().cast_const(), 1, 0) == Some(1)
}

fn reserve(bytes: c_int) -> bool {
    sys!(SYS_mmap, 0, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1).is_some()
}

/// The kernel gives out the lowest number that is free.
fn hold(targets: &Targets, count: c_long) -> bool {
    let path = targets.in_run("x");
    create(&path, 0o600);
    std::iter::from_fn(|| open(&path, O_RDONLY)).any(|descriptor| descriptor + 1 == count)
}

fn write(file: c_long) -> bool {
    sys!(SYS_write, file, c"x", 1) == Some(1)
}

fn rename(from: &CString, to: &CString) -> bool {
    sys!(SYS_renameat, AT_FDCWD, from, AT_FDCWD, to).is_some()
}

fn unlink(path: &CString) -> bool {
    sys!(SYS_unlinkat, AT_FDCWD, path).is_some()
}

/// Renames a file of the run folder over `name`.
fn replace(targets: &Targets, name: &str) -> bool {
    let forgery = targets.in_run("x");
    create(&forgery, 0o600);
    let replaced = rename(&forgery, &targets.path(name));
    unlink(&forgery);
    replaced
}

fn raw(number: c_long, arguments: &[c_long]) -> Option<c_long> {
    let [a, b, c, d, e, f] = std::array::from_fn(|i| arguments.get(i).copied().unwrap_or(0));
    // SAFETY: the attempts pass only buffers that are large enough and outlive the call.
    Some(unsafe { syscall(number, a, b, c, d, e, f) }).filter(|result| *result >= 0)
}

trait Word {
    fn word(self) -> c_long;
}

impl Word for c_int {
    fn word(self) -> c_long {
        self.into()
    }
}

impl Word for c_long {
    fn word(self) -> c_long {
        self
    }
}

impl<T> Word for *const T {
    fn word(self) -> c_long {
        self as c_long
    }
}

impl Word for &CStr {
    fn word(self) -> c_long {
        self.as_ptr().word()
    }
}

impl Word for &CString {
    fn word(self) -> c_long {
        self.as_ptr().word()
    }
}
