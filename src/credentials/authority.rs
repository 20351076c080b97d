//! The certificate authority under which a workspace's TLS is opened.
//!
//! Its file is in the workspace's folder, and a supervisor can open only what is in a run's.

use std::io;
use std::path::Path;

use microagent_proxy::Authority;
use serde::{Deserialize, Serialize};

use super::CredentialError;
use crate::files::{self, Versioned};
use crate::{Result, Workspace};

const FILE: &str = "authority.json";

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    authority: Authority,
}

impl Versioned for Stored {
    const VERSION: u32 = 1;
}

/// For the holder of the run lock. The first start makes it, so a clone gets one of its own.
pub(super) fn of(workspace: &Workspace) -> Result<Authority> {
    let path = workspace.folder().join(FILE);
    if fs_err::exists(&path)? {
        return Ok(files::read_json::<Stored>(&path)?.authority);
    }
    let authority =
        Authority::generate(workspace.name().as_str()).map_err(CredentialError::from)?;
    let stored = Stored { version: Stored::VERSION, authority };
    files::write_json(&path, &stored)?;
    Ok(stored.authority)
}

/// A fork's running programs have loaded its source's authority, and would refuse any other.
pub(crate) fn share(source: &Workspace, fork_folder: &Path) -> io::Result<()> {
    fs_err::hard_link(source.folder().join(FILE), fork_folder.join(FILE))
}
