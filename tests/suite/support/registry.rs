//! Debian's `docker-registry` on loopback, filled by skopeo.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{Finish, fixtures};

/// It stops when it is dropped.
#[derive(Debug)]
pub struct Registry {
    /// `127.0.0.1:PORT`
    pub address: String,
    server: Child,
    folder: TempDir,
}

impl Registry {
    pub fn start() -> Self {
        Self::configured(&[])
    }

    /// `settings` are the server's `REGISTRY_*` variables.
    pub fn configured(settings: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = serde_json::json!({
            "version": "0.1",
            "log": { "accesslog": { "disabled": true } },
            "storage": { "filesystem": { "rootdirectory": folder.path().join("storage") } },
            "http": { "addr": "127.0.0.1:0" },
        });
        fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        let mut server = Command::new(fixtures().join("registry/usr/bin/docker-registry"))
            .args(["serve", "config.yml"])
            .current_dir(folder.path())
            .env_clear()
            .envs(settings.iter().copied())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .expect("scripts/test has unpacked docker-registry");
        let mut log = BufReader::new(server.stderr.take().unwrap());
        let address = (&mut log).lines().find_map(|line| {
            Some(line.unwrap().split_once("listening on ")?.1.split(['"', ',']).next()?.to_owned())
        });
        std::thread::spawn(move || io::copy(&mut log, &mut io::sink()));
        Self { address: address.expect("the registry listens"), server, folder }
    }

    /// Copies a `source` such as `oci-archive:FILE` to `name`, and returns the full reference.
    pub fn push(&self, source: &str, name: &str) -> String {
        self.push_with(source, name, &[])
    }

    /// With further flags for `skopeo copy`.
    pub fn push_with(&self, source: &str, name: &str, flags: &[&str]) -> String {
        let reference = format!("{}/{name}", self.address);
        // skopeo would unpack an archive with its owners, which an ordinary user cannot.
        let layout = TempDir::new().unwrap();
        let source = source.strip_prefix("oci-archive:").map_or(source.into(), |archive| {
            tar::Archive::new(fs::File::open(archive).unwrap()).unpack(&layout).unwrap();
            format!("oci:{}", layout.path().display())
        });
        Command::new("/usr/bin/skopeo")
            .args(["--insecure-policy", "--tmpdir"])
            .arg(self.folder.path())
            .args(["copy", "--quiet", "--all", "--dest-tls-verify=false"])
            .args(flags)
            .args([source, format!("docker://{reference}")])
            .env_clear()
            .envs(["HOME", "XDG_RUNTIME_DIR"].map(|name| (name, self.folder.path())))
            .finish()
            .ok();
        reference
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
