//! What users type.

use clap::{Args, Parser, Subcommand};
use countersign_core::access::Tier;
use countersign_core::spend::{Ceiling, from_dollars};
use countersign_core::{ApprovalId, Hash, Millis, RunId, Tenant, Timestamp};
use countersign_engine::{Clock, SystemClock};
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
        /// Also check that the schedules, routes, tools and models named are in this estate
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
    /// Approve a plan, a gate, a call or a raise; or give a standing approval
    Approve(Box<Approve>),
    /// Reject what waits for approval
    Reject(Vote),
    /// Take back a standing approval, or one that is not yet spent
    Revoke { id: ApprovalId },
    /// Ask for a larger budget for a run
    Raise {
        run: RunId,
        #[command(flatten)]
        budget: Budget,
    },
    /// Print a run's output; a list as one line of JSON for each item
    Output { run: RunId },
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
    /// Run what failed again under a fresh approval, keeping finished work
    #[command(visible_alias = "retry")]
    Redrive(Redrive),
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
    /// Write a proof bundle: of one run, or of a period
    Export(Box<Export>),
    /// Check a proof bundle, with no store, server or network
    Verify(Box<Verify>),
    /// Print the public key that signs proofs
    Key {
        #[command(subcommand)]
        command: Option<KeyCommand>,
        /// Print the earlier keys too
        #[arg(long)]
        all: bool,
    },
    /// Print a signed checkpoint, for an auditor to keep
    Checkpoint,
    /// Register, list and remove approvers' SSH keys
    #[command(subcommand)]
    Signer(SignerCommand),
    /// Destroy a run's payloads for good, with those of its approvals, tasks and retries
    Erase {
        /// A run, or an approval
        id: uuid::Uuid,
        /// It stays readable in the ledger, so name no customer
        #[arg(long)]
        reason: String,
    },
    /// Show or set how long payloads are kept
    Retention {
        /// Erase each run this many days after its end
        #[arg(long, value_name = "N")]
        days: Option<u64>,
        /// Keep them for good
        #[arg(long, conflicts_with = "days")]
        off: bool,
    },
    /// Copy a local store, even while it is served
    Backup {
        /// A new directory
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Make a new store from a backup: unspent approvals are void, and unfinished runs are held
    Restore {
        /// What `backup` wrote. Without it, the server that --url names is one whose tables were just restored
        #[arg(required_unless_present = "url", conflicts_with = "url")]
        backup: Option<PathBuf>,
    },
    /// Let a run that a restore holds go on; with no run, list those that it holds
    Release {
        run: Option<RunId>,
        /// Every run that it holds
        #[arg(long, conflicts_with = "run")]
        all: bool,
    },
    /// Create, list and revoke tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Set, list and delete secrets
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Let an agent plan, request and watch runs, as an MCP server on stdio
    Mcp,
    /// Print the API's OpenAPI document
    Openapi,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Export {
    #[arg(conflicts_with_all = ["workflow", "action", "since", "until"])]
    pub run: Option<RunId>,
    #[arg(long, short, value_name = "FILE")]
    pub out: PathBuf,
    /// A workflow, a task or a schedule, by name or id
    #[arg(long, value_name = "NAME", visible_alias = "task")]
    pub workflow: Option<String>,
    /// Only plans that can reach this action or model
    #[arg(long, value_name = "NAME")]
    pub action: Option<String>,
    /// How long ago, such as 7d; a UTC date; or a time, such as 2027-01-04T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub since: Option<Timestamp>,
    /// Likewise; itself left out
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub until: Option<Timestamp>,
    /// Leave out inputs, arguments, replies and notes
    #[arg(long)]
    pub no_payloads: bool,
    /// Show the log back to this checkpoint, which the auditor kept
    #[arg(long, value_name = "FILE")]
    pub checkpoint: Option<PathBuf>,
}

#[derive(Args)]
pub struct Verify {
    pub file: PathBuf,
    /// What `countersign key` printed, or a file that holds it; may be repeated
    #[arg(long, required = true, value_name = "PUBLIC_KEY")]
    pub key: Vec<String>,
    /// A checkpoint or a bundle that you kept, which the log must extend
    #[arg(long, value_name = "FILE")]
    pub checkpoint: Option<PathBuf>,
    /// An SSH allowed-signers file; every vote to approve must then be signed by one of them
    #[arg(long, value_name = "FILE", visible_alias = "allowed-signers")]
    pub signers: Option<PathBuf>,
    /// With --signers, accept votes that are not signed
    #[arg(long, requires = "signers")]
    pub allow_unsigned: bool,
    /// Write a report to read
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write a row for each request, vote, call and refusal
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Sign with a new key from now on; earlier proofs keep theirs
    Rotate,
}

#[derive(Subcommand)]
pub enum SignerCommand {
    /// Set the keys that a person signs approvals with
    Set {
        /// As in their tokens
        name: String,
        #[arg(required = true, value_name = "KEY.pub")]
        files: Vec<PathBuf>,
    },
    /// Print them all, as an allowed-signers file
    List,
    /// Remove a person's keys
    Delete { name: String },
}

#[derive(Args)]
pub struct Definition {
    /// A graph or a task, in YAML or JSON
    pub file: PathBuf,
    /// An estate to add to the store's
    #[arg(long, value_name = "FILE")]
    pub estate: Option<PathBuf>,
    /// JSON or @FILE; or, repeated, KEY=VALUE and KEY=@FILE
    #[arg(long, value_name = "JSON")]
    pub input: Vec<String>,
    #[command(flatten)]
    pub budget: Budget,
}

#[derive(Args, Clone, Copy)]
pub struct Budget {
    /// The most that a task's run may cost, in dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget: Option<u64>,
    /// The most that its calls may move, by their actions' `amount`
    #[arg(long, value_name = "USD", value_parser = dollars)]
    amount_budget: Option<u64>,
}

impl Budget {
    pub fn ceiling(self) -> Ceiling {
        Ceiling { cost_micro_usd: self.budget, amount_micro_usd: self.amount_budget }
    }
}

#[derive(Args)]
pub struct Redrive {
    pub run: RunId,
    /// Store this corrected definition, and run it in place of the one that failed
    pub file: Option<PathBuf>,
    /// Run the definition as it is stored now
    #[arg(long, conflicts_with = "file")]
    pub latest: bool,
    /// What redrive always does
    #[arg(long, hide = true)]
    failed_only: bool,
    #[command(flatten)]
    pub budget: Budget,
    #[command(flatten)]
    pub attendance: Attendance,
}

#[derive(Args)]
pub struct Approve {
    /// A pending approval; with --standing, also a task's or graph's file
    #[arg(value_name = "ID")]
    pub subject: String,
    #[command(flatten)]
    pub remarks: Remarks,
    /// Cover later runs of this exact definition too
    #[arg(long, help_heading = "Standing approval")]
    pub standing: bool,
    #[command(flatten)]
    pub bounds: Bounds,
}

#[derive(Args)]
#[command(next_help_heading = "Standing approval")]
#[group(requires = "standing")]
pub struct Bounds {
    /// Such as 12h or 30d [default: 7d]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    pub expires: Option<u64>,
    #[arg(long, value_name = "N")]
    pub max_runs: Option<u64>,
    /// A JSON Schema that each run's input must meet: JSON, or @FILE
    #[arg(long, value_name = "JSON")]
    pub input_schema: Option<String>,
    /// The most that each run may cost [default: the approved run's budget]
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub budget: Option<u64>,
    /// The most that each run may move
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub amount_budget: Option<u64>,
    /// The most that all its runs may cost
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub total_budget: Option<u64>,
    /// The most that all its runs may move
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub total_amount_budget: Option<u64>,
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
    /// On a local store, approve the plan and its gates without asking; never a single call or a raise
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
    #[command(flatten)]
    pub remarks: Remarks,
}

#[derive(Args)]
pub struct Remarks {
    /// Refuse unless the approval is for the plan with this hash
    #[arg(long)]
    pub hash: Option<Hash>,
    #[arg(long, visible_alias = "reason")]
    pub note: Option<String>,
    /// Sign with this SSH key: a private key's file, or the public one of a key in your agent
    #[arg(long, value_name = "KEY")]
    pub sign: Option<PathBuf>,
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

fn dollars(text: &str) -> Result<u64, &'static str> {
    let number = text.to_ascii_lowercase().trim_start_matches('$').trim_end_matches("usd").parse().ok();
    number.and_then(from_dollars).map(|micro_usd| micro_usd as u64).ok_or("write dollars, like 2.50 or 60usd")
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = seconds(text).map(|ago| SystemClock.now() - Millis::seconds(ago));
    ago.or_else(|_| text.parse())
        .or_else(|_| format!("{text}T00:00:00Z").parse())
        .map_err(|_| "write 7d, 2027-01-04 or 2027-01-04T09:00:00Z")
}

fn seconds(text: &str) -> Result<u64, &'static str> {
    let days = text
        .strip_suffix('d')
        .and_then(|days| days.parse::<u32>().ok())
        .map(|days| Millis::hours(24 * u64::from(days)));
    days.or_else(|| Millis::parse(text))
        .map(|span| span.0 / 1_000)
        .ok_or("write a time with its unit, like 90m, 12h or 30d")
}
