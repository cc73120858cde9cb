//! A `countersign serve` process on a store of its own.

use super::Client;
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, RwLock};

/// The binary, with none of the settings that the person running the tests may have.
pub fn countersign() -> Command {
    // Cargo names the binary only to its own package's tests.
    let built = option_env!("CARGO_BIN_EXE_countersign").map(Into::into);
    let mut command =
        Command::new(built.or(std::env::var_os("COUNTERSIGN_TEST_CLI")).expect("set COUNTERSIGN_TEST_CLI"));
    for name in ["COUNTERSIGN_DATA", "COUNTERSIGN_URL", "COUNTERSIGN_TOKEN", "COUNTERSIGN_KEY_FILE"] {
        command.env_remove(name);
    }
    command.stdin(Stdio::null());
    command
}

/// The same black-box tests run on another back end when this names a program that stands in for the binary.
fn server_program() -> Command {
    std::env::var_os("COUNTERSIGN_TEST_SERVER").map_or_else(countersign, Command::new)
}

pub struct Server {
    dir: tempfile::TempDir,
    url: Arc<RwLock<String>>,
    process: Option<Child>,
}

impl Server {
    pub fn start() -> Self {
        let mut server = Self { dir: tempfile::tempdir().unwrap(), url: Arc::default(), process: None };
        server.restart();
        server
    }

    pub fn data(&self) -> &Path {
        self.dir.path()
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("it is running").id()
    }

    /// Creates a tenant, and its owner `user:root`.
    pub fn owner(&self, tenant: &str) -> Client {
        let arguments =
            ["token", "create", "root", "--tier", "owner", "--json", "--tenant", tenant, "--data"];
        let output = server_program().args(arguments).arg(self.data()).output().unwrap();
        let issued: Value = serde_json::from_slice(&output.stdout).unwrap();
        Client::new(self.url.clone(), issued["token"].as_str().unwrap(), tenant)
    }

    /// A crash: the process gets no chance to tidy up.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Asks the process to end, and starts another once it has.
    pub async fn restart_gracefully(&mut self) {
        let pid = rustix::process::Pid::from_raw(self.pid() as i32).unwrap();
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
        super::eventually("the server ends", async || self.process.as_mut()?.try_wait().unwrap()).await;
        self.restart();
    }

    /// Kills the process if it runs, and starts another on the same store. Clients follow it to its new port.
    pub fn restart(&mut self) {
        self.kill();
        let arguments = ["serve", "--json", "--listen", "127.0.0.1:0", "--data"];
        let log =
            std::fs::File::options().append(true).create(true).open(self.data().join("server.log")).unwrap();
        let mut process = server_program()
            .args(arguments)
            .arg(self.data())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .unwrap();
        let stdout = process.stdout.take().unwrap();
        self.process = Some(process);
        let ready: Value =
            serde_json::from_str(&BufReader::new(stdout).lines().next().unwrap().unwrap()).unwrap();
        *self.url.write().unwrap() = ready["url"].as_str().unwrap_or_else(|| panic!("{ready}")).into();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
