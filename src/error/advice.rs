//! What a caller can do about an error: its kind, and its remedy.

use std::io;

use microagent_journal::State;
use serde::Serialize;

use super::Error;

/// What a caller can do about an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    Transient,
    ResourceExhausted,
    Permanent,
    Conflict,
    NotFound,
    Unsupported,
    PolicyDenied,
}

impl ErrorKind {
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::Transient | Self::ResourceExhausted)
    }
}

impl From<io::ErrorKind> for ErrorKind {
    fn from(kind: io::ErrorKind) -> Self {
        use io::ErrorKind::*;
        match kind {
            StorageFull | QuotaExceeded | OutOfMemory => Self::ResourceExhausted,
            Interrupted | WouldBlock | TimedOut => Self::Transient,
            _ => Self::Permanent,
        }
    }
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        use {
            microagent_image::ErrorKind as Image, microagent_journal::Error as Journal,
            microagent_kernel::ErrorKind as Kernel,
        };
        match self {
            Self::Deleted(_)
            | Self::NoSuchRecord(_)
            | Self::NoSuchWorkspace(_)
            | Self::NoSuchRun(_) => ErrorKind::NotFound,
            Self::AlreadyExists(_)
            | Self::Refused(_)
            | Self::Busy(_)
            | Self::NotLive { .. }
            | Self::OtherBackend { .. }
            | Self::NotRunning { .. }
            | Self::NotAtRest { .. }
            | Self::NoResultYet { .. } => ErrorKind::Conflict,
            Self::Ceiling(_) | Self::TooManyTasks(_) => ErrorKind::ResourceExhausted,
            Self::WaitTimedOut { .. } | Self::Unresponsive(_) | Self::Interrupted => {
                ErrorKind::Transient
            }
            Self::Copy(error) => error.kind(),
            Self::Contents(error) => error.kind(),
            Self::Network(error) => error.kind(),
            Self::Volume(error) => error.kind(),
            Self::Snapshot(error) => error.kind(),
            Self::Secret(error) => error.kind(),
            Self::Credential(error) => error.kind(),
            Self::Consent(error) => error.kind(),
            Self::Custody(error) => error.kind(),
            Self::Query(error) => error.kind(),
            Self::Fleet(error) => error.kind(),
            Self::SpecFile { source, .. } => source.kind(),
            Self::RulesFile { source: microagent_rules::RulesError::Io(error), .. } => {
                error.kind().into()
            }
            Self::KvmNotPermitted => ErrorKind::PolicyDenied,
            Self::Cgroup(_)
            | Self::KvmAbsent
            | Self::KvmIsPvm
            | Self::KvmUnusable(_)
            | Self::Qemu(_)
            | Self::Jail(_)
            | Self::NewerFormat { .. }
            | Self::Journal(Journal::NewerVersion(_)) => ErrorKind::Unsupported,
            Self::Io(error) | Self::Journal(Journal::Io(error)) => error.kind().into(),
            Self::Image(error) => match error.kind() {
                Image::NotFound => ErrorKind::NotFound,
                Image::Unsupported => ErrorKind::Unsupported,
                Image::Invalid | Image::LimitExceeded => ErrorKind::Permanent,
                Image::Io(kind) => kind.into(),
            },
            Self::Catalog(error) => error.kind(),
            Self::Model(error) => error.kind(),
            Self::Registry(error) => error.kind(),
            Self::Kernel(error) => match error.kind() {
                Kernel::NotFound => ErrorKind::NotFound,
                Kernel::Unsupported => ErrorKind::Unsupported,
                Kernel::Invalid => ErrorKind::Permanent,
                Kernel::Io(kind) => kind.into(),
            },
            _ => ErrorKind::Permanent,
        }
    }

    /// What to do next, where the message does not already say.
    pub fn remedy(&self) -> Option<&'static str> {
        use microagent_journal::Error as Journal;
        Some(match self {
            Self::InvalidName(_) => crate::name::REMEDY,
            Self::ReservedName(_) => "choose another name",
            Self::NoCommand => "give a command after the image, or use --exec",
            Self::FlagAsCommand(_) => "put microagent's own flags before the image",
            Self::NoSuchWorkspace(_) => "see `microagent list`, and check --state-dir",
            Self::Deleted(_) => "`microagent events --workspace NAME` shows its records",
            Self::NoSuchRecord(_) => "see `microagent events`, and check --state-dir",
            Self::NoSuchRun(_) => "use the runID that a start returned, and check --state-dir",
            Self::AlreadyExists(_) => "choose another name, or delete that workspace",
            Self::Refused(_) | Self::Busy(_) | Self::NotLive { .. } | Self::TaskLost(_) => {
                "see `microagent status`"
            }
            Self::NotRunning { state: State::Paused, .. } => "run `microagent resume` first",
            Self::NotRunning { .. } => "start it with `microagent start`",
            Self::NotAtRest { .. } => "run `microagent halt` first",
            Self::TooManyTasks(_) => "try again when one has ended",
            Self::Copy(error) => return error.remedy(),
            Self::Contents(error) => error.remedy(),
            Self::Network(error) => return error.remedy(),
            Self::Tripwire(error) => return error.remedy(),
            Self::Volume(error) => error.remedy(),
            Self::OtherBackend { .. } => "leave out --backend",
            Self::Ceiling(_) => {
                "halt one (see `microagent ps`), or raise MICROAGENT_MAX_WORKSPACES"
            }
            Self::WaitTimedOut { .. } => "wait again, or end it with `microagent halt`",
            Self::Unresponsive(_) => "try again, or end it with `microagent kill`",
            Self::JournalFull(_) => {
                "delete the workspace, which keeps its journal, and create it anew"
            }
            Self::StartFailed { .. } | Self::UncleanHalt { .. } | Self::NoResult { .. } => {
                "`microagent logs` shows the guest's console; with `run`, pass --keep"
            }
            Self::NoResultYet { state: State::Prepared, .. } => {
                "run it with `microagent start --wait`"
            }
            Self::NoResultYet { .. } => "wait for it with `microagent wait`",
            Self::ResultLost(_) => "`microagent events` still shows how the run ended",
            Self::LocalJournalDamaged { .. } => "move the file away, and a new journal begins",
            Self::Unverified { .. } => {
                "keep the file as evidence, and trust only the records before that one"
            }
            Self::KvmAbsent | Self::KvmIsPvm => {
                "turn on virtualisation and load kvm_intel or kvm_amd, or emulate with --backend qemu-tcg"
            }
            Self::KvmNotPermitted => {
                "run `sudo usermod -aG kvm $USER` and log in again, or emulate with --backend qemu-tcg"
            }
            Self::Cgroup(error) => error.remedy(),
            Self::KvmUnusable(_) => "see the host's kernel log, or emulate with --backend qemu-tcg",
            Self::NoSupervisor { .. } => {
                "install microagent-supervisor beside microagent, or name it with --supervisor"
            }
            Self::NoGateway { .. } => "install microagent-gateway beside microagent",
            Self::NoKeeper { .. } => "install microagent beside microagent-supervisor",
            Self::StateDirUnwritable { .. } => {
                "choose another folder with --state-dir or MICROAGENT_STATE_DIR"
            }
            Self::Snapshot(error) => error.remedy(),
            Self::Secret(error) => error.remedy(),
            Self::Credential(error) => return error.remedy(),
            Self::Consent(error) => error.remedy(),
            Self::Custody(error) => error.remedy(),
            Self::Onboard(error) => error.remedy(),
            Self::Filter(error) => error.remedy(),
            Self::Query(error) => error.remedy(),
            Self::Perf(error) => error.remedy(),
            Self::Fleet(error) => return error.remedy(),
            Self::Catalog(error) => error.remedy(),
            Self::Model(error) => return error.remedy(),
            Self::Registry(error) => return error.remedy(),
            Self::TemplateFailed(_) => "run `microagent doctor`",
            Self::NewerFormat { .. } | Self::Journal(Journal::NewerVersion(_)) => {
                "upgrade microagent"
            }
            Self::Journal(Journal::Damaged { .. } | Journal::Empty) => {
                "`microagent events NAME --verify` names the first bad record"
            }
            _ if self.kind() == ErrorKind::ResourceExhausted => {
                "free some space on the host and try again"
            }
            _ => return None,
        })
    }
}
