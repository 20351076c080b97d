use std::io;

use super::Tag;
use crate::{ErrorKind, Name};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SnapshotError {
    #[error("{0:?} cannot be a snapshot's tag")]
    InvalidTag(String),
    #[error("{0:?} does not name a snapshot as WORKSPACE:TAG")]
    InvalidOrigin(String),
    #[error("{name} has no snapshot {tag}")]
    Missing { name: Name, tag: Tag },
    #[error("{name} already has a snapshot {tag}")]
    Exists { name: Name, tag: Tag },
    #[error("{0} has volumes, which a snapshot would not hold")]
    Volumes(Name),
    #[error("a snapshot of {name} would store the secrets that its guest was given: {}", secrets.join(", "))]
    HoldsSecrets { name: Name, secrets: Vec<String> },
    #[error("the guest of {0} did not stand still for a snapshot")]
    GuestSilent(Name),
    #[error("the machine of {0} ended before it could be frozen")]
    MachineLost(Name),
    #[error("the snapshot {0} is evidence, which is never continued")]
    Forensic(Tag),
    #[error("the snapshot of {name} was cut short")]
    CutShort { name: Name, source: io::Error },
    #[error("the snapshot {tag} was taken with {aspect} {taken}, not {here}")]
    Misfit { tag: Tag, aspect: Aspect, taken: String, here: String },
    #[error("the snapshot {0} is damaged")]
    Damaged(Tag),
    #[error("--cold cannot continue the snapshot {0}")]
    Cold(Tag),
    #[error("{0} is a fork that has not run yet, and part of its disk is in its memory")]
    UnstartedFork(Name),
}

/// Something that a saved machine depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[non_exhaustive]
pub enum Aspect {
    #[strum(to_string = "the backend")]
    Backend,
    #[strum(to_string = "the hypervisor and processor")]
    Hypervisor,
    #[strum(to_string = "a clock rate of")]
    Clock,
    #[strum(to_string = "the version of init's protocol")]
    Init,
    #[strum(to_string = "the kernel")]
    Kernel,
    #[strum(to_string = "the image")]
    Image,
    #[strum(to_string = "the size")]
    Size,
}

impl SnapshotError {
    pub(crate) fn kind(&self) -> ErrorKind {
        match self {
            Self::Missing { .. } => ErrorKind::NotFound,
            Self::Exists { .. }
            | Self::Misfit { .. }
            | Self::UnstartedFork(_)
            | Self::MachineLost(_)
            | Self::Forensic(_) => ErrorKind::Conflict,
            Self::Volumes(_) => ErrorKind::Unsupported,
            Self::HoldsSecrets { .. } => ErrorKind::PolicyDenied,
            Self::GuestSilent(_) | Self::CutShort { .. } => ErrorKind::Transient,
            Self::InvalidTag(_) | Self::InvalidOrigin(_) | Self::Damaged(_) | Self::Cold(_) => {
                ErrorKind::Permanent
            }
        }
    }

    pub(crate) fn remedy(&self) -> &'static str {
        match self {
            Self::InvalidTag(_) => crate::name::REMEDY,
            Self::InvalidOrigin(_) | Self::Missing { .. } => "see `microagent snapshot list`",
            Self::Exists { .. } => "choose another tag, or delete that snapshot",
            Self::HoldsSecrets { .. } => {
                "pass --acknowledge-secrets, and guard the snapshot as you do them"
            }
            Self::Volumes(_) => "halt it and use `microagent clone`",
            Self::GuestSilent(_) | Self::CutShort { .. } => {
                "see `microagent status`, and try again"
            }
            Self::Misfit { aspect: Aspect::Backend, .. } => "pass the snapshot's --backend",
            Self::Misfit { aspect: Aspect::Kernel, .. } => "pass the snapshot's --kernel",
            Self::Misfit { aspect: Aspect::Size, .. } => "pass the snapshot's --memory and --cpus",
            Self::Misfit { .. } => "use the host and version that took it, or take a new one",
            Self::Damaged(_) => "delete it, and take a new one",
            Self::MachineLost(_) => "see `microagent status`",
            Self::Forensic(_) => "read it with `microagent custody`",
            Self::Cold(_) => "leave out --cold",
            Self::UnstartedFork(_) => "run `microagent start` first",
        }
    }
}
