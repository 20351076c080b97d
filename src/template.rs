//! Templates: machines saved at the moment that init is ready, from which runs are restored.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use microagent_cache::{Digest, Progress};
use microagent_jailer::{Enforcement, parcel};
use microagent_journal::Backend;
use microagent_kernel::Kernel;
use microagent_supervisor::machine::{Boot, Shape};
use microagent_supervisor::plan::{MachinePlan, Plan, Task};
use microagent_supervisor::qemu;
use serde::{Deserialize, Serialize};

use crate::files::{self, Durability, Versioned};
use crate::host::hypervisor;
use crate::host::launch::{complaint_of, init_digest};
use crate::{Error, Microagent, Result};

pub const MEMORY: &str = "memory";
pub const STATE: &str = "state";
const SEAL: &str = "template.json";

/// All that decides which template a run needs.
#[derive(Debug)]
pub struct Recipe<'a> {
    pub backend: Backend,
    pub hypervisor_fingerprint: String,
    pub kernel: &'a Kernel,
    pub shape: Shape,
}

#[derive(Debug)]
pub struct Template {
    backend: Backend,
    key: String,
    folder: PathBuf,
    pub digest: Digest,
}

#[derive(Debug, Serialize, Deserialize)]
struct Seal {
    version: u32,
    init: Digest,
    digest: Digest,
    stamps: [Stamp; 2],
}

impl Versioned for Seal {
    const VERSION: u32 = 1;
}

/// Hashing at each start would cost more than the start. Any write changes a file's `ctime`.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    bytes: u64,
    changed: (i64, i64),
}

impl Microagent {
    pub(crate) fn template(
        &self,
        recipe: &Recipe<'_>,
        enforcement: Enforcement,
        progress: &dyn Progress,
    ) -> Result<Template> {
        let Recipe { backend, hypervisor_fingerprint, kernel, shape } = recipe;
        let inputs = Digest::of(format!(
            "{hypervisor_fingerprint} {} {}",
            kernel.fingerprint(),
            init_digest()
        ));
        let key = format!("{backend}-{}x{}-{}", shape.cpus, shape.memory_mib, &inputs.hex()[..32]);
        let load = |folder: &Path| {
            let seal: Seal = files::read_json(&folder.join(SEAL))?;
            if seal.stamps != stamps(folder)? {
                return Err(Error::TemplateFailed(
                    "its files changed after they were sealed".into(),
                ));
            }
            Ok(Template {
                backend: *backend,
                key: key.clone(),
                folder: folder.into(),
                digest: seal.digest,
            })
        };
        self.templates().load_or_build(&key, load, |folder| {
            progress.begin("Booting a template, which later starts reuse", None);
            self.save_machine(recipe, enforcement, folder)?;
            let seal = Seal {
                version: Seal::VERSION,
                init: init_digest(),
                digest: digest(folder)?,
                stamps: stamps(folder)?,
            };
            Ok(files::replace(
                &folder.join(SEAL),
                &serde_json::to_vec(&seal).map_err(io::Error::from)?,
                Durability::Lazy,
            )?)
        })
    }

    /// For after a failed restore: hashes the template, and tells whether it had to go.
    pub(crate) fn discard_if_unusable(&self, template: &Template) -> Result<bool> {
        let is_damaged = digest(&template.folder).ok() != Some(template.digest);
        // Only a measurement tells that the host's clock rate has changed, so no key can.
        let is_unusable = is_damaged
            || template.backend == Backend::QemuTcg
                && qemu::check_saved(files::open(template.folder.join(STATE))?).is_err();
        if is_unusable {
            self.templates().discard(&template.key)?;
        }
        Ok(is_unusable)
    }

    /// Removes the templates of other versions, and counts them.
    pub(crate) fn discard_stale_templates(&self) -> Result<usize> {
        let templates = self.templates();
        let mut stale = templates.keys()?;
        stale.retain(|key| {
            !files::read_json::<Seal>(&templates.entry(key).join(SEAL))
                .is_ok_and(|seal| seal.init == init_digest())
        });
        stale.iter().try_for_each(|key| templates.discard(key))?;
        Ok(stale.len())
    }

    fn save_machine(
        &self,
        recipe: &Recipe<'_>,
        enforcement: Enforcement,
        folder: &Path,
    ) -> Result<()> {
        let memory = files::create(&folder.join(MEMORY))?;
        memory.set_len(recipe.shape.memory_bytes())?;
        let machine = MachinePlan {
            enforcement,
            time_scale: self.settings.time_scale,
            hypervisor: hypervisor::open(recipe.backend)?,
            shape: recipe.shape,
            boot: Boot::Kernel {
                kernel: files::open(recipe.kernel.template_image())?,
                initramfs: self.initramfs(recipe.kernel)?,
                memory: Some(memory),
            },
            disks: Vec::new(),
        };
        let task = Task::SaveTemplate { state: files::create(&folder.join(STATE))? };
        let (mut builder, socket) = self.spawn_supervisor(Stdio::piped())?;
        // A builder that takes no plan says why below.
        let _ = parcel::send(&socket, &Plan { machine, task });
        complaint_of(&mut builder)?
            .map_or(Ok(()), |complaint| Err(Error::TemplateFailed(gist(&complaint))))
    }
}

/// The console as far as a panic, whose trace would bury the cause, and the builder's own last line.
fn gist(complaint: &str) -> String {
    let mut lines: Vec<_> = complaint.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
    let last = lines.pop();
    if let Some(panic) = lines.iter().position(|line| line.contains("Kernel panic")) {
        lines.truncate(panic + 1);
    }
    lines.extend(last);
    lines.join("; ")
}

impl Template {
    pub fn boot(&self) -> Result<Boot> {
        Ok(Boot::Restore {
            memory: Some(files::open(self.folder.join(MEMORY))?),
            state: files::open(self.folder.join(STATE))?,
        })
    }
}

fn stamps(folder: &Path) -> io::Result<[Stamp; 2]> {
    let stamp = |name| {
        let file = fs_err::metadata(folder.join(name))?;
        io::Result::Ok(Stamp { bytes: file.len(), changed: (file.ctime(), file.ctime_nsec()) })
    };
    Ok([stamp(MEMORY)?, stamp(STATE)?])
}

/// Of the saved machine in `folder`.
pub fn digest(folder: &Path) -> Result<Digest> {
    let memory = sparse_digest(&files::open(folder.join(MEMORY))?)?;
    let state = Digest::of_reader(files::open(folder.join(STATE))?)?;
    Ok(Digest::of(format!("{memory} {state}")))
}

/// Covers the place and content of each block that is not zero. Most of a guest's memory is.
fn sparse_digest(file: &File) -> Result<Digest> {
    const BLOCK_BYTES: usize = 64 << 10;
    static ZEROS: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];
    let mut listing = String::new();
    let mut block = vec![0; BLOCK_BYTES];
    let mut offset = 0;
    while let Some(data) = files::next_data(file, offset)? {
        offset = data / BLOCK_BYTES as u64 * BLOCK_BYTES as u64;
        file.read_exact_at(&mut block, offset)?;
        if block != ZEROS {
            listing += &format!("{offset} {}\n", Digest::of(&block));
        }
        offset += BLOCK_BYTES as u64;
    }
    Ok(Digest::of(listing))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_intact_template_goes_if_the_emulator_would_refuse_it() {
        let state_dir = tempfile::tempdir().unwrap();
        let microagent = Microagent::new(state_dir.path(), crate::Settings::default()).unwrap();
        let folder = microagent.templates().entry("key");
        fs_err::create_dir_all(&folder).unwrap();
        fs_err::write(folder.join(MEMORY), "").unwrap();
        fs_err::write(folder.join(STATE), "of another host").unwrap();
        let digest = digest(&folder).unwrap();
        for (backend, goes) in [(Backend::LinuxKvm, false), (Backend::QemuTcg, true)] {
            let template = Template { backend, key: "key".into(), folder: folder.clone(), digest };
            assert_eq!(microagent.discard_if_unusable(&template).unwrap(), goes);
            assert_eq!(folder.exists(), !goes);
        }
    }

    #[test]
    fn a_failed_boot_is_told_without_the_kernels_trace() {
        let console = "init: no disk\r\n[1.7] Kernel panic\r\n[1.8] Call Trace:\r\nthe guest ended";
        assert_eq!(gist(console), "init: no disk; [1.7] Kernel panic; the guest ended");
        assert_eq!(gist("the jail failed"), "the jail failed");
    }
}
