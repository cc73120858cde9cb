//! What users type.

use clap::{Args, Parser, Subcommand};
use countersign_core::access::Tier;
use countersign_core::{ApprovalId, Hash, RunId, Tenant};
use std::path::PathBuf;

/// Approve exactly what runs; prove what ran.
#[derive(Parser)]
#[command(name = "countersign", version, after_help = super::exit::HELP)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The directory of a local store [default: $COUNTERSIGN_DATA, or .countersign]
    #[arg(long, global = true, value_name = "DIR", conflicts_with = "url")]
    pub data: Option<PathBuf>,
    /// A server, called with the token in $COUNTERSIGN_TOKEN [default: $COUNTERSIGN_URL]
    #[arg(long, global = true)]
    pub url: Option<String>,
    /// [default: default; on a server, the token's]
    #[arg(long, global = true, value_name = "NAME")]
    pub tenant: Option<Tenant>,
    /// Print only JSON on standard output
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show a graph's or task's plan, ask for approval, and run it
    Run(RunArgs),
    /// Validate graphs, tasks and estates
    Check {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Also check that the schedules and routes named are in this estate
        #[arg(long, value_name = "FILE")]
        estate: Option<PathBuf>,
    },
    /// Show a plan and its hash, and change nothing
    Plan(Definition),
    /// Try an expression, as written in a task
    Eval {
        expression: String,
        /// The names in scope, such as '{"_": {"id": 7}}'
        #[arg(long, value_name = "JSON")]
        names: Option<String>,
    },
    /// Serve the API, and work on runs
    Serve {
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8420")]
        listen: String,
        /// Apply this estate first
        #[arg(long, value_name = "FILE")]
        estate: Option<PathBuf>,
    },
    /// Store an estate, graphs or tasks, without running anything
    Apply {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// List pending approvals, or show one with its plan
    Approvals {
        id: Option<ApprovalId>,
        /// Include those that are no longer pending
        #[arg(long)]
        all: bool,
    },
    /// Approve a plan or a gate
    Approve(Vote),
    /// Reject a plan or a gate
    Reject(Vote),
    /// List runs, oldest first
    Runs {
        #[arg(long, value_parser = ["queued", "running", "completed", "failed", "cancelled"])]
        status: Option<String>,
    },
    /// Show a run
    Show {
        run: RunId,
        /// List its hash-chained entries instead
        #[arg(long)]
        entries: bool,
    },
    /// Follow a run to its end; on a local store, also work on it
    Watch {
        run: RunId,
        #[command(flatten)]
        attendance: Attendance,
    },
    /// Answer a task that waits for input, and follow it
    Resume {
        run: RunId,
        /// JSON, or @FILE
        #[arg(long, value_name = "JSON")]
        input: Option<String>,
        #[command(flatten)]
        attendance: Attendance,
    },
    /// End a run now
    Cancel { run: RunId },
    /// Run a failed graph again under a fresh approval, keeping its finished steps
    #[command(visible_alias = "retry")]
    Redrive {
        run: RunId,
        #[command(flatten)]
        attendance: Attendance,
    },
    /// Settle a call whose outcome is unknown
    Resolve(Resolve),
    /// Engage the emergency stop
    #[command(subcommand_negates_reqs = true)]
    Stop {
        #[command(subcommand)]
        command: Option<StopCommand>,
        #[arg(long, required = true)]
        reason: Option<String>,
        /// Stop this action only
        #[arg(long)]
        action: Option<String>,
    },
    /// Print the ledger of decisions
    Ledger {
        #[arg(long)]
        run: Option<RunId>,
    },
    /// List findings
    Findings,
    /// Create, list and revoke tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Set, list and delete secrets
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Print the API's OpenAPI document
    Openapi,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Definition {
    /// A graph or a task, in YAML or JSON
    pub file: PathBuf,
    /// An estate to add to the store's
    #[arg(long, value_name = "FILE")]
    pub estate: Option<PathBuf>,
    /// JSON, or @FILE
    #[arg(long, value_name = "JSON")]
    pub input: Option<String>,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub definition: Definition,
    /// Refuse to run unless the plan has this hash
    #[arg(long)]
    pub hash: Option<Hash>,
    /// Start a new run even if an earlier one is unfinished
    #[arg(long)]
    pub new: bool,
    #[command(flatten)]
    pub attendance: Attendance,
}

#[derive(Args, Clone, Copy)]
pub struct Attendance {
    /// On a local store, approve the plan and its gates without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Keep waiting for other people to decide (the default with a server)
    #[arg(long, conflicts_with = "no_wait")]
    pub wait: bool,
    /// Exit when other people must decide (the default on a local store)
    #[arg(long)]
    pub no_wait: bool,
}

#[derive(Args)]
pub struct Vote {
    pub id: ApprovalId,
    /// Refuse unless the approval is for the plan with this hash
    #[arg(long)]
    pub hash: Option<Hash>,
    #[arg(long, visible_alias = "reason")]
    pub note: Option<String>,
}

#[derive(Args)]
pub struct Resolve {
    pub run: RunId,
    /// May be left out when only one outcome is unknown
    pub step: Option<String>,
    /// The call took effect
    #[arg(long, required_unless_present = "not_happened", conflicts_with = "not_happened")]
    pub happened: bool,
    /// The call did not take effect
    #[arg(long)]
    pub not_happened: bool,
    /// The target's own reference, or how you checked
    #[arg(long)]
    pub evidence: String,
    /// What later steps of a task get as the call's output: JSON, or @FILE
    #[arg(long, value_name = "JSON")]
    pub output: Option<String>,
}

#[derive(Subcommand)]
pub enum StopCommand {
    /// List the active stops
    Status,
    /// Ask two other people to lift a stop; once they have approved, lift it
    Lift {
        /// May be left out when only one stop is active
        id: Option<String>,
        #[arg(long)]
        reason: Option<String>,
    },
    /// Review a lifted stop
    Review {
        id: String,
        #[arg(long)]
        note: String,
    },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Create a token, and the store and tenant if need be
    Create {
        /// The person or service; tokens with one name count as one
        name: String,
        /// read, write, admin or owner
        #[arg(long, value_parser = tier)]
        tier: Tier,
        /// May decide approvals, whatever the tier
        #[arg(long)]
        approver: bool,
        /// Not a person, so never decides approvals
        #[arg(long)]
        service: bool,
    },
    /// List tokens, without their values
    List,
    /// Revoke a token by its id, or all of a principal's by name
    Revoke { which: String },
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Set a secret to what is on standard input
    Set { name: String },
    /// List the names of secrets
    List,
    /// Delete a secret
    Delete { name: String },
}

fn tier(word: &str) -> Result<Tier, &'static str> {
    serde_json::from_value(word.into()).map_err(|_| "use read, write, admin or owner")
}
