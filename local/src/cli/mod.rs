//! The `countersign` command. It is a client of the API, even on a local store, so it holds no rule of its own.

mod administer;
mod args;
mod attend;
mod author;
mod backup;
mod client;
mod decide;
mod exit;
mod failure;
mod files;
mod mcp;
mod operate;
mod output;
mod prove;
mod render;
mod report;
mod run;
mod serve;
mod signals;
mod verify;

use args::{Cli, Command, Global, SecretCommand, TokenCommand};
use clap::{CommandFactory, Parser};
use client::Client;
use countersign_core::approval::Choice;
use exit::Exit;
use failure::Result;
use operate::Operator;
use output::Output;
use std::process::ExitCode;
use tokio::runtime::Builder;
use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, prelude::*};

pub fn main() -> ExitCode {
    let Cli { global, command } = Cli::try_parse().unwrap_or_else(|misuse| {
        if misuse.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
            output::print_json(
                &serde_json::json!({"error": countersign_core::Error::invalid(misuse.to_string())}),
            );
        }
        misuse.exit()
    });
    let out = Output { json: global.json && !matches!(command, Command::Mcp) };
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_max_level(Level::WARN)
        .finish()
        // rmcp's log can quote a server's words, unmasked.
        .with(Targets::new().with_default(Level::WARN).with_target("rmcp", LevelFilter::OFF))
        .init();
    // One core is left to SQLite's writer.
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get() - 1).max(1);
    // A lone worker is faster without the means to share work. Other commands block on the terminal, so they need it apart.
    let runtime = match command {
        Command::Serve { .. } if workers == 1 => Builder::new_current_thread().enable_all().build(),
        _ => Builder::new_multi_thread().worker_threads(workers).enable_all().build(),
    };
    let runtime = runtime.expect("the system has threads to spare");
    let exit = runtime.block_on(execute(command, &global, out)).unwrap_or_else(|failure| failure.report(out));
    runtime.shutdown_background();
    countersign_engine::Engine::end_mcp_servers();
    ExitCode::from(exit as u8)
}

async fn execute(command: Command, global: &Global, out: Output) -> Result<Exit> {
    let connect = async |may_create| Client::connect(global, may_create).await;
    let operator = async |may_create| connect(may_create).await.map(|client| Operator { client, out });
    match command {
        Command::Run(args) => return run::run(&args, global, out).await,
        Command::Watch { run, attendance } => {
            return run::watch(&connect(false).await?, run, attendance, out).await;
        }
        Command::Redrive(args) => return run::redrive(&connect(false).await?, &args, out).await,
        Command::Resume { run, input, attendance } => {
            return run::resume(&connect(false).await?, run, input.as_deref(), attendance, out).await;
        }
        Command::Check { files, estate } => return Ok(author::check(&files, estate, out)),
        Command::Eval { expression, names } => return author::eval(&expression, names.as_deref(), out),
        Command::Plan(definition) => author::plan(&definition, global, out).await?,
        Command::Apply { files } => author::apply(&files, global, out).await?,
        Command::Serve { listen, estate } => serve::serve(&listen, estate.as_deref(), global, out).await?,
        Command::Approvals { id, all } => operator(false).await?.approvals(id, all).await?,
        Command::Approve(args) if args.standing => return operator(false).await?.stand(&args).await,
        Command::Approve(args) => {
            operator(false).await?.vote(args.subject.parse()?, &args.remarks, Choice::Approve).await?
        }
        Command::Reject(vote) => operator(false).await?.vote(vote.id, &vote.remarks, Choice::Reject).await?,
        Command::Revoke { id } => operator(false).await?.revoke(id).await?,
        Command::Raise { run, budget } => operator(false).await?.raise(run, budget.ceiling()).await?,
        Command::Output { run } => return operator(false).await?.output(run).await,
        Command::Runs { status } => operator(false).await?.runs(status.as_deref()).await?,
        Command::Show { run, entries: false } => operator(false).await?.show(run).await?,
        Command::Show { run, entries: true } => operator(false).await?.entries(run).await?,
        Command::Cancel { run } => operator(false).await?.cancel(run).await?,
        Command::Resolve(args) => operator(false).await?.resolve(&args).await?,
        Command::Stop { command: Some(command), .. } => {
            return operator(false).await?.manage_stop(&command).await;
        }
        Command::Stop { reason, action, .. } => {
            operator(false).await?.stop(reason.as_deref(), action.as_deref()).await?
        }
        Command::Ledger { run } => operator(false).await?.ledger(run).await?,
        Command::Findings => operator(false).await?.findings().await?,
        Command::Export(args) => operator(false).await?.export(&args).await?,
        Command::Verify(args) => return verify::verify(&args, out),
        Command::Key { command, all } => operator(false).await?.key(command.is_some(), all).await?,
        Command::Checkpoint => operator(false).await?.checkpoint().await?,
        Command::Signer(command) => operator(false).await?.signer(&command).await?,
        Command::Erase { id, reason } => operator(false).await?.erase(id, &reason).await?,
        Command::Retention { days, off } => operator(false).await?.retention(days, off).await?,
        Command::Backup { out: to } => backup::back_up(&to, global, out)?,
        Command::Restore { backup } => backup::restore(backup.as_deref(), global, out).await?,
        Command::Release { run, all } => operator(false).await?.release(run, all).await?,
        Command::Token(command) => {
            operator(matches!(command, TokenCommand::Create { .. })).await?.token(&command).await?
        }
        Command::Secret(command) => {
            operator(matches!(command, SecretCommand::Set { .. })).await?.secret(&command).await?
        }
        Command::Mcp => mcp::serve(global).await?,
        Command::Openapi => output::print_json(&countersign_web::openapi()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "countersign", &mut script);
            let script = String::from_utf8_lossy(&script);
            out.result(&serde_json::json!({"script": script}), |_| output::write(std::io::stdout(), &script));
        }
    }
    Ok(Exit::Success)
}
