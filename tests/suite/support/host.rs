//! A state folder of a test's own.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use microagent::{Microagent, Settings};
use microagent_image::fixture::TestImage;
use nix::sys::signal::{SigHandler, Signal, signal};
use serde_json::Value;
use tempfile::TempDir;

use super::{BUSYBOX, Finish, Finished, fixtures, words};

/// Its workspaces are killed and removed when it is dropped.
#[derive(Debug)]
pub struct Host {
    scratch: TempDir,
    pub state_dir: PathBuf,
    variables: Vec<(String, OsString)>,
}

impl Host {
    /// Kernels, templates and images are shared with other tests, so must not be disturbed.
    pub fn new() -> Self {
        Self::sharing(&["kernels", "templates", "images"])
    }

    /// Shares only the named stores.
    pub fn sharing(stores: &[&str]) -> Self {
        Self::at("state", stores)
    }

    /// With the state folder at `relative` in the scratch folder.
    pub fn at(relative: &str, stores: &[&str]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let state_dir = scratch.path().join(relative);
        fs::create_dir_all(&state_dir).unwrap();
        for store in stores {
            let shared = Self::shared_stores().join(store);
            fs::create_dir_all(&shared).unwrap();
            symlink(shared, state_dir.join(store)).unwrap();
        }
        Self { scratch, state_dir, variables: Vec::new() }
    }

    /// Sets a variable for every program that this host runs.
    pub fn with_variable(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn shared_stores() -> PathBuf {
        env::var_os("MICROAGENT_TEST_STORES").map_or_else(|| fixtures().join("state"), Into::into)
    }

    /// A folder for the test's own files, in which commands run.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn folder_of(&self, workspace: &str) -> PathBuf {
        self.state_dir.join("workspaces").join(workspace)
    }

    /// `program`, in an environment where `microagent` is the built one and uses this host.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let built = Path::new(env!("CARGO_BIN_EXE_microagent")).parent().unwrap().to_owned();
        let path = env::var_os("PATH").unwrap_or_default();
        let mut command = Command::new(program);
        command
            .env(
                "PATH",
                env::join_paths([built].into_iter().chain(env::split_paths(&path))).unwrap(),
            )
            .env("MICROAGENT_STATE_DIR", &self.state_dir)
            .env("MICROAGENT_BACKEND", backend())
            .env("DOCKER_CONFIG", self.scratch().join("docker"))
            .envs(self.variables.iter().cloned())
            .current_dir(self.scratch())
            .stdin(Stdio::null());
        // A suite that runs under `nohup` or in a script's background inherits these as ignored.
        let heed_signals = || {
            for ignored in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT] {
                // SAFETY: no handler is installed.
                unsafe { signal(ignored, SigHandler::SigDfl) }?;
            }
            Ok(())
        };
        // SAFETY: `signal` may be called between fork and exec.
        unsafe { command.pre_exec(heed_signals) };
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_microagent"));
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.command(arguments).finish()
    }

    /// `line` is split at spaces.
    pub fn run_line(&self, line: &str) -> Finished {
        self.run(&words(line))
    }

    /// Runs a script in a workspace, with `sh -e`.
    pub fn try_sh(&self, name: &str, script: &str) -> Finished {
        self.run(&["exec", name, "--", "sh", "-ec", script])
    }

    /// The same, but requires success, and returns standard output.
    #[track_caller]
    pub fn sh(&self, name: &str, script: &str) -> String {
        self.try_sh(name, script).ok()
    }

    /// Runs a script on the host, with `set -euo pipefail`.
    pub fn bash(&self, script: &str) -> Finished {
        self.program("bash").args(["-euo", "pipefail", "-c", script]).finish()
    }

    /// Requires success, and returns standard output.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        self.run(arguments).ok()
    }

    /// Requires success under `--json`, and returns the document.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        self.run(&[&["--json"], arguments].concat()).exited(0).json()
    }

    /// Creates a busybox workspace whose workload is `script`.
    #[track_caller]
    pub fn create(&self, name: &str, script: &str) {
        self.ok(&["create", name, "--image", BUSYBOX, "--exec", script]);
    }

    /// Creates a busybox workspace that is quick to copy and to capture.
    #[track_caller]
    pub fn create_small(&self, name: &str, flags: &[&str]) {
        let small = ["create", name, "--image", BUSYBOX, "--memory", "256", "--size-mib", "16"];
        self.ok(&[&small, flags].concat());
    }

    /// Creates and starts a workspace. `flags` are split at spaces.
    #[track_caller]
    pub fn start(&self, name: &str, image: &str, flags: &str) {
        self.ok(&[vec!["create", name, "--image", image], words(flags)].concat());
        self.ok(&["start", name]);
    }

    /// Creates and starts a busybox workspace with no command.
    #[track_caller]
    pub fn start_idle(&self, name: &str) {
        self.start(name, BUSYBOX, "");
    }

    #[track_caller]
    pub fn state_of(&self, name: &str) -> String {
        self.json(&["status", name])["state"].as_str().unwrap().into()
    }

    /// The records as they are stored.
    pub fn journal(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.folder_of(name).join("journal.jsonl")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Those of one type.
    pub fn records(&self, name: &str, kind: &str) -> Vec<Value> {
        self.journal(name).into_iter().filter(|record| record["type"] == kind).collect()
    }

    pub fn payloads(&self, name: &str, kind: &str) -> Vec<Value> {
        self.records(name, kind).iter_mut().map(|record| record["payload"].take()).collect()
    }

    /// Writes `image` to the scratch folder, over the last one, and returns its source.
    pub fn archive(&self, image: &TestImage) -> String {
        image.write_oci_archive(&self.scratch().join("image.tar")).to_string()
    }

    /// The library, on the same state folder.
    pub fn library(&self) -> Microagent {
        Microagent::new(&self.state_dir, Settings::default()).unwrap()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let workspaces = fs::read_dir(self.state_dir.join("workspaces"));
        for name in workspaces.into_iter().flatten().flatten().map(|entry| entry.file_name()) {
            if std::thread::panicking() {
                let script =
                    r#"microagent events "$0" | tail; microagent logs "$0" | tail -c 8000"#;
                let story = self.program("sh").args(["-c", script]).arg(&name).output();
                eprintln!(
                    "{name:?}:\n{}",
                    String::from_utf8_lossy(&story.map(|it| it.stdout).unwrap_or_default())
                );
            }
            let _ = self.command(&["delete", "--force"]).arg(name).output();
        }
    }
}

/// Stops the runner of a model that a test has pinned, also if it fails.
pub struct StopOnDrop<'a>(pub &'a Host, pub &'a str);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.run(&["model", "stop", self.1]);
    }
}

/// The backend under test.
pub fn backend() -> String {
    let of_this_host =
        || Microagent::new(fixtures(), Settings::default()).unwrap().doctor().backend.to_string();
    static BACKEND: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    BACKEND
        .get_or_init(|| env::var("MICROAGENT_BACKEND").unwrap_or_else(|_| of_this_host()))
        .clone()
}
