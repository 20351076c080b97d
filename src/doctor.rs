//! Tells whether this host can run a workspace, and what is missing.

use std::io;
use std::path::Path;

use microagent_journal::Backend;
use microagent_supervisor::describe;
use rustix::fs::{Access, access};
use serde::Serialize;

use crate::host::hypervisor;
use crate::network::trust;
use crate::{Error, ImageSource, Microagent, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Ok,
    /// Workspaces run, but not as well as they could.
    Degraded,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    pub name: &'static str,
    pub status: Verdict,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remediation: Option<&'static str>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    pub verdict: Verdict,
    pub backend: Backend,
    pub checks: Vec<Check>,
}

impl Check {
    /// `severity` is what it means if the check does not pass.
    fn new(name: &'static str, severity: Verdict, outcome: Result<String>) -> Self {
        match outcome {
            Ok(detail) => Self { name, status: Verdict::Ok, detail, remediation: None },
            Err(error) => Self {
                name,
                status: severity,
                detail: describe(&error),
                remediation: fix_for(&error),
            },
        }
    }

    fn fixed_by(mut self, fix: &'static str) -> Self {
        self.remediation = (self.status != Verdict::Ok).then_some(fix);
        self
    }
}

/// An error's own remedy helps the verb that met it, which is not always to repair the host.
fn fix_for(error: &Error) -> Option<&'static str> {
    Some(match error {
        Error::KvmAbsent => {
            "turn on virtualisation, and run `sudo modprobe kvm_intel` or `sudo modprobe kvm_amd`"
        }
        Error::NoSupervisor { .. } | Error::NoGateway { .. } => {
            "install the .deb again, or run `cargo install --locked --force --path .` in the source"
        }
        _ => return error.remedy(),
    })
}

impl Microagent {
    /// Changes nothing and downloads nothing.
    pub fn doctor(&self) -> Diagnosis {
        let backend = self.settings.backend.unwrap_or_else(hypervisor::default_backend);
        let usable =
            |backend| hypervisor::fingerprint(&hypervisor::open(backend)?).map(|_| "usable".into());
        let mut checks = match backend {
            Backend::QemuTcg => vec![
                Check::new("kvm", Verdict::Degraded, usable(Backend::LinuxKvm)),
                Check::new("qemu", Verdict::Failed, usable(Backend::QemuTcg)),
            ],
            _ => vec![Check::new("kvm", Verdict::Failed, usable(backend))],
        };
        checks.extend([
            Check::new("jail", Verdict::Failed, check_jail()),
            Check::new(
                "supervisor",
                Verdict::Failed,
                self.supervisor_path().map(|path| path.display().to_string()),
            ),
            Check::new(
                "gateway",
                Verdict::Failed,
                self.gateway_path().map(|path| path.display().to_string()),
            ),
            Check::new("state", Verdict::Failed, self.check_state_dir()),
            Check::new("kernel", Verdict::Failed, self.check_kernel()),
            Check::new("busybox", Verdict::Degraded, check_busybox())
                .fixed_by("run `sudo apt-get install busybox-static`"),
            Check::new("certificates", Verdict::Degraded, check_certificates()).fixed_by(
                "run `sudo apt-get install ca-certificates`, or correct SSL_CERT_FILE and SSL_CERT_DIR",
            ),
        ]);
        checks.extend(self.settings.cgroups.iter().map(|cgroups| {
            let usable = cgroups.check().map(|()| cgroups.folder.display().to_string());
            Check::new("cgroup", Verdict::Failed, usable.map_err(Error::from))
        }));
        let verdict = checks.iter().map(|check| check.status).max().unwrap_or(Verdict::Ok);
        Diagnosis { verdict, backend, checks }
    }

    fn check_state_dir(&self) -> Result<String> {
        let nearest =
            self.state_dir().ancestors().find(|folder| folder.exists()).unwrap_or(self.state_dir());
        // The dot makes this fail for anything but a folder that can be entered.
        access(nearest.join("."), Access::WRITE_OK).map_err(|errno| Error::StateDirUnwritable {
            path: nearest.into(),
            source: errno.into(),
        })?;
        Ok(self.state_dir().display().to_string())
    }

    fn check_kernel(&self) -> Result<String> {
        Ok(match self.kernels().installed()? {
            Some(kernel) => format!("{} ({})", kernel.release, kernel.digest),
            None if apt_has_no_lists() => {
                return Err(microagent_kernel::Error::NoPackage { flavour: "" }.into());
            }
            None => "none yet; the first start takes the distribution's".into(),
        })
    }
}

/// As in a fresh container or cloud image. Asking apt itself can take seconds.
fn apt_has_no_lists() -> bool {
    Path::new("/etc/debian_version").exists()
        && fs_err::read_dir("/var/lib/apt/lists").is_ok_and(|lists| {
            !lists.flatten().any(|list| list.file_name().to_string_lossy().contains("_Packages"))
        })
}

fn check_busybox() -> Result<String> {
    ImageSource::Busybox.peek()?;
    Ok("builtin:busybox can be made".into())
}

fn check_certificates() -> Result<String> {
    match trust::all_authorities()?.len() {
        0 => Err(io::Error::other("this host trusts no authority, so HTTPS will fail").into()),
        count => Ok(format!("{count} trusted for HTTPS")),
    }
}

fn check_jail() -> Result<String> {
    let abi = microagent_jailer::check()?.landlock_abi.unwrap_or_default();
    Ok(format!("seccomp and Landlock ABI {abi}"))
}
