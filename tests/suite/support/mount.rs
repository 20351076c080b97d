//! File systems that only one test sees.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::Host;

/// A mount in a namespace of its own, which lasts as long as this does.
pub struct Mount {
    holder: Child,
    /// Where other processes find it.
    pub path: PathBuf,
}

impl Mount {
    /// `script` mounts something on `$0`, which is `point`.
    pub fn new(script: &str, point: &Path) -> Self {
        let mut holder = Command::new("unshare")
            .args(["-rm", "sh", "-c", &format!("{script} && echo mounted && read -r _")])
            .arg(point)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let said = BufReader::new(holder.stdout.take().unwrap()).lines().next();
        assert_eq!(said.unwrap().unwrap(), "mounted");
        Self { path: format!("/proc/{}/root{}", holder.id(), point.display()).into(), holder }
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.holder.wait();
    }
}

/// A host whose state folder is a small file system. The mount is dropped last.
pub struct Cramped {
    pub host: Host,
    _mount: Mount,
}

impl Cramped {
    pub fn new() -> Self {
        let mut host = Host::new();
        let mount = Mount::new(r#"mount -t tmpfs -o size=16m small "$0""#, &host.state_dir);
        for store in ["kernels", "templates", "images"] {
            symlink(Host::shared_stores().join(store), mount.path.join(store)).unwrap();
        }
        host.state_dir = mount.path.clone();
        Self { host, _mount: mount }
    }

    pub fn fill(&self) {
        let mut ballast = File::create(self.host.state_dir.join("ballast")).unwrap();
        let error = std::io::copy(&mut std::io::repeat(1), &mut ballast).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }
}
