//! The process of an MCP server on stdio. It ends with its session, and its whole group with it.

use crate::actions::command;
use crate::{Engine, secrets::Secrets};
use countersign_core::estate::Command;
use countersign_core::plan::Target;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::sync::{Mutex, MutexGuard};
use std::{process::Stdio, time::Duration};
use tokio::process::{Child, ChildStdin, ChildStdout};

/// A program may exit without dropping its tasks, so their servers are also known here.
static GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

fn groups() -> MutexGuard<'static, Vec<Pid>> {
    GROUPS.lock().expect("no panic under this lock")
}

impl Engine {
    /// Kills every MCP server that this process has started. For a program that is about to exit.
    pub fn end_mcp_servers() {
        for group in groups().drain(..) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

pub(super) struct Process {
    group: Pid,
    /// Not reaped before the kill, so that no other process can have taken the group's number.
    _child: Child,
}

impl Process {
    pub async fn start(
        command: &Command,
        target: &Target,
        secrets: &Secrets,
    ) -> Result<(Self, ChildStdout, ChildStdin), String> {
        // Its log could hold secrets.
        let mut child = command::start(command, target, secrets, &[], Stdio::null()).await?;
        let (Some(group), Some(stdout), Some(stdin)) =
            (command::group_of(&child), child.stdout.take(), child.stdin.take())
        else {
            unreachable!("a child that has just started has an id and its pipes");
        };
        groups().push(group);
        Ok((Self { group, _child: child }, stdout, stdin))
    }

    /// How it ended. Its pipes close a moment before that can be known.
    pub async fn ending(&self) -> Option<String> {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        for _ in 0..50 {
            if let Some(status) = waitid(WaitId::Pid(self.group), peek).ok()? {
                return Some(match status.exit_status() {
                    Some(code) => format!("the server exited with status {code}"),
                    None => "the server was ended by a signal".into(),
                });
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        None
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let mut groups = groups();
        let _ = kill_process_group(self.group, Signal::KILL);
        groups.retain(|group| *group != self.group);
    }
}
