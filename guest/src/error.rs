use std::fmt::Display;
use std::io;

use microagent_wire::{FrameError, StartFailure, StartFailureKind};

/// The host shows these as they are, so each message includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action}: {cause}")]
    System { action: String, cause: io::Error },
    #[error("{0}")]
    Frame(#[from] FrameError),
    #[error("{0}")]
    Archive(#[from] microagent_archive::Error),
    #[error("the volume at {0} was not closed cleanly; mount it once with :rw to recover it")]
    UncleanVolume(String),
    #[error("the host broke off the conversation")]
    HostGone,
    #[error("{0}")]
    NotLaunched(String),
    #[error("the image's /etc/passwd has no user {0:?}")]
    UnknownUser(String),
    #[error("the image's /etc/group has no group {0:?}")]
    UnknownGroup(String),
    #[error("{program:?} was not found in PATH ({path})")]
    NotInPath { program: String, path: String },
    #[error("{0:?} does not exist")]
    NoSuchProgram(String),
    #[error("cannot execute {0:?}: its interpreter or dynamic loader is missing")]
    NoInterpreter(String),
    #[error("cannot execute {program:?}: {cause}")]
    Exec { program: String, cause: io::Error },
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<Error> for StartFailure {
    fn from(error: Error) -> Self {
        const MAX_CHARS: usize = 2000;
        let kind = match error {
            Error::NotInPath { .. } | Error::NoSuchProgram(_) => StartFailureKind::NotFound,
            Error::NoInterpreter(_) | Error::Exec { .. } => StartFailureKind::NotExecutable,
            _ => StartFailureKind::Environment,
        };
        Self { kind, diagnosis: error.to_string().chars().take(MAX_CHARS).collect() }
    }
}

/// Names what a failed system call was for.
pub trait Attempt<T> {
    fn to(self, action: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Attempt<T> for std::result::Result<T, E> {
    fn to(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::System { action: action.to_string(), cause: cause.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diagnosis_is_cut_after_2000_characters() {
        for length in [2000, 2001, 1 << 20] {
            let failure = StartFailure::from(Error::NotLaunched("é".repeat(length)));
            assert_eq!(failure.diagnosis, "é".repeat(2000));
        }
    }
}
