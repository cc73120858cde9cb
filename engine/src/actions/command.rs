//! Runs a registered command: fixed arguments, the call's JSON on standard input, a bare environment.

use super::{Call, files, oversized, succeeded};
use crate::secrets::Secrets;
use countersign_core::estate::Command;
use countersign_core::machine::Outcome;
use countersign_core::plan::Target;
use countersign_core::{Json, limits};
use rustix::process::{Pid, Signal, kill_process_group};
use std::{process::Stdio, time::Duration};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

/// All that a command inherits. The server's credentials are never among them.
const INHERITED: [&str; 4] = ["PATH", "LANG", "TZ", "TMPDIR"];
const COMPLAINT_BYTES: usize = 1 << 20;
const COMPLAINT_CHARS: usize = 500;
/// A process that the command left running may hold its output open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

pub(super) async fn run(call: &Call, command: &Command, arguments: &Json) -> Outcome {
    let (dispatch, run) = (&call.dispatch, call.run.to_string());
    let about_call = [
        ("COUNTERSIGN_RUN", run.as_str()),
        ("COUNTERSIGN_STEP", &dispatch.call),
        ("COUNTERSIGN_IDEMPOTENCY_KEY", &dispatch.key),
    ];
    let mut child = match start(command, &dispatch.target, &call.secrets, &about_call, Stdio::piped()).await {
        Ok(child) => child,
        Err(why) => return Outcome::NotSent { why },
    };
    let group = group_of(&child);
    let (mut output, mut complaint) = (Capture::up_to(limits::VALUE_BYTES), Capture::up_to(COMPLAINT_BYTES));
    let exit = converse(&mut child, arguments.text(), &mut output, &mut complaint);
    let Ok(exit) = tokio::time::timeout(call.dispatch.action.timeout_ms.duration(), exit).await else {
        group.map(|group| kill_process_group(group, Signal::KILL));
        return call.timed_out();
    };
    let reply = || complaint.last_words(call).or_else(|| output.last_words(call));
    match exit.map(|status| (status, status.code())) {
        Ok((_, Some(0))) if output.is_cut() => oversized(Some(output.total as u64)),
        Ok((_, Some(0))) => succeeded(&output.bytes, &call.secrets.mask),
        Ok((_, Some(code))) => Outcome::Refused {
            why: format!("the command exited with status {code}"),
            reply: reply(),
            transient: true,
            retry_after: None,
        },
        Ok((status, None)) => Outcome::InDoubt {
            why: format!("the command was ended by {status}"),
            reply: reply(),
            retry_after: None,
        },
        Err(cause) => Outcome::in_doubt(format!("the command was lost: {cause}")),
    }
}

/// Starts the command with pipes for its input and output, unless a file that `target` pins has changed.
pub(super) async fn start(
    command: &Command,
    target: &Target,
    secrets: &Secrets,
    variables: &[(&str, &str)],
    stderr: Stdio,
) -> Result<Child, String> {
    // The commit took time since the guards looked, so look once more at the last moment.
    let now = files::digests(target.pinned().map(|(path, _)| path).collect()).await;
    if let Some((path, _)) = target.pinned().find(|(path, pinned)| now.get(path) != pinned.as_ref()) {
        return Err(format!("{} changed after approval", path.display()));
    }
    let (program, arguments) = command.argv.split_first().ok_or("the command is empty")?;
    let unstarted = |why: String| format!("{program} could not start: {why}");
    let mut process = tokio::process::Command::new(if program.contains('/') {
        command.path_of(program)
    } else {
        program.into()
    });
    process.args(arguments).current_dir(&command.dir).env_clear();
    process.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    for (name, setting) in &command.env {
        process.env(name, secrets.fill(setting).map_err(unstarted)?);
    }
    process.envs(variables.iter().copied());
    // In its own group, a timeout reaches its children, and a Ctrl-C at our terminal does not.
    process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).process_group(0);
    process.spawn().map_err(|cause| unstarted(cause.to_string()))
}

pub(super) fn group_of(child: &Child) -> Option<Pid> {
    child.id().and_then(|id| Pid::from_raw(id as i32))
}

async fn converse(
    child: &mut Child,
    input: &str,
    output: &mut Capture,
    complaint: &mut Capture,
) -> std::io::Result<std::process::ExitStatus> {
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        // A command need not read its input.
        if let Some(mut stdin) = stdin {
            let _ = stdin.write_all(format!("{input}\n").as_bytes()).await;
        }
    };
    let mut pipes =
        std::pin::pin!(async { tokio::join!(feed, output.drain(stdout), complaint.drain(stderr)) });
    tokio::select! {
        _ = &mut pipes => child.wait().await,
        status = child.wait() => {
            let _ = tokio::time::timeout(LAST_OUTPUT, pipes).await;
            status
        }
    }
}

/// The start of a pipe's bytes. The rest is read and dropped, so that the command is never left blocked.
struct Capture {
    bytes: Vec<u8>,
    limit: usize,
    total: usize,
}

impl Capture {
    fn up_to(limit: usize) -> Self {
        Self { bytes: Vec::new(), limit, total: 0 }
    }

    fn is_cut(&self) -> bool {
        self.total > self.limit
    }

    async fn drain(&mut self, pipe: Option<impl AsyncRead + Unpin>) {
        let (Some(mut pipe), mut chunk) = (pipe, vec![0; 64 << 10]) else { return };
        while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
            self.bytes.extend(&chunk[..length.min(self.limit - self.bytes.len())]);
            self.total += length;
        }
    }

    /// Masked before it is shortened, or a cut could leave half a secret.
    fn last_words(&self, call: &Call) -> Option<Json> {
        let text = String::from_utf8_lossy(&self.bytes);
        let text = call.secrets.mask.text(&text).unwrap_or_else(|| text.into());
        let skipped =
            if self.is_cut() { 0 } else { text.trim().chars().count().saturating_sub(COMPLAINT_CHARS) };
        let words: String = text.trim().chars().skip(skipped).take(COMPLAINT_CHARS).collect();
        (!words.is_empty()).then(|| Json::of(&words))
    }
}
