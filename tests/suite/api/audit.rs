//! An auditor's desk: the command line against a server, and the files that it writes.

use super::fixture::*;
use crate::support::countersign;
use std::path::PathBuf;
use std::process::{Command, Output};

pub const BUNDLE: &str = "bundle.jsonl";

pub struct Audit {
    client: Client,
    dir: tempfile::TempDir,
}

impl Audit {
    /// It starts with the server's public key, in the file `key`.
    pub fn new(client: &Client) -> Self {
        let audit = Self { client: client.clone(), dir: tempfile::tempdir().unwrap() };
        audit.write("key", &audit.text("key"));
        audit
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        std::fs::write(self.path(file), text).unwrap();
    }

    pub fn command(&self, client: &Client, line: &str) -> Command {
        let mut command = countersign();
        command.args(line.split_whitespace()).args(["--url", &client.url()]);
        command.env("COUNTERSIGN_TOKEN", &client.token).current_dir(self.dir.path());
        command
    }

    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        said(0, &self.command(&self.client, line).output().unwrap())
    }

    #[track_caller]
    pub fn json_as(&self, client: &Client, status: i32, line: &str) -> Value {
        serde_json::from_str(&said(status, &self.command(client, line).arg("--json").output().unwrap()))
            .unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.json_as(&self.client, 0, line)
    }

    #[track_caller]
    pub fn export(&self, options: &str) -> &Self {
        self.text(&format!("export --out {BUNDLE} {options}"));
        self
    }

    #[track_caller]
    pub fn verified(&self, options: &str) -> Value {
        self.json(&format!("verify {BUNDLE} --key key {options}"))
    }

    /// The faults, as one text.
    #[track_caller]
    pub fn refused(&self, options: &str) -> Value {
        self.json_as(&self.client, 1, &format!("verify {BUNDLE} --key key {options}"))["faults"]
            .to_string()
            .into()
    }
}

#[track_caller]
pub fn said(status: i32, output: &Output) -> String {
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert_eq!(output.status.code(), Some(status), "{stdout}{stderr}");
    stdout.into()
}
