//! Every limit of size, count and time. `docs/limits.md` lists them for users.

use crate::{Error, Millis, Result};

/// A request body or a file.
pub const DOCUMENT_BYTES: usize = 4 << 20;
/// Leaves room under the JSON parser's 128 levels for the plan that embeds a document.
pub const NESTING: usize = 100;
/// Values that YAML aliases may copy, so that a small file cannot expand without end.
pub const ALIASED_BYTES: usize = 16 << 20;
/// Problems reported for one document.
pub const PROBLEMS: usize = 200;
/// A target's reply, and the arguments of one call.
pub const VALUE_BYTES: usize = 16 << 20;
/// The results that one loop gathers.
pub const LOOP_BYTES: usize = 256 << 20;

pub const GRAPH_STEPS: usize = 50;
pub const CONFIG_BYTES: usize = 4_096;
pub const FAN_IN: usize = 8;
pub const FAN_OUT: usize = 8;
pub const WAIT_SECONDS: u64 = 86_400;
/// Gates, findings and charges that one commit opens before the run goes on in another. It keeps every
/// commit within the 100 items of a DynamoDB transaction.
pub const NEW_STREAMS_AT_ONCE: usize = 6;
pub const TASK_STEPS: usize = 1_000;
pub const PARALLELISM: usize = 100;
/// Subworkflows and branches within each other. A task loops by recursion, two levels at a time.
pub const TASK_DEPTH: usize = 4_000;
/// Room for one parallel map within another.
pub const OPEN_BRANCHES: usize = 25_000;
pub const TRANSITIONS: u64 = 5_000_000;
pub const COMPUTED_BYTES: usize = 64 << 20;
pub const LONGEST_INPUT_WAIT: Millis = Millis::hours(31 * 24);
pub const EARLY_INPUTS: usize = 100;
pub const DEFAULT_TURNS: u64 = 25;
pub const TURNS: u64 = 200;
/// The calls that a model may ask for in one turn.
pub const TOOL_CALLS: usize = 128;
/// A run reads each of these with every decision, so its further calls wait until one is decided.
pub const CALL_APPROVALS: usize = 32;
/// After this many entries, units of fuel or bytes, a task commits and lets other work have its turn.
pub const TURN_ENTRIES: usize = 512;
pub const TURN_FUEL: usize = 200_000;
pub const TURN_BYTES: usize = 4 << 20;

pub const NAME_CHARS: usize = 200;
pub const TASK_NAME_CHARS: usize = 255;
pub const DESCRIPTION_CHARS: usize = 2_000;
pub const NOTE_BYTES: usize = 4_096;
/// Items in a list of filters, event types or thresholds.
pub const LIST_ITEMS: usize = 100;

pub const WORKFLOWS: usize = 200;
/// An event's deliveries are all written in the commit that causes it.
pub const SUBSCRIPTIONS: usize = 200;
/// The dedup and throttle windows that a tenant's routes have open.
pub const QUIET_WINDOWS: usize = 500;
/// Of each kind in a tenant's catalog, which every process holds in memory.
pub const CATALOG_ITEMS: usize = 5_000;

pub const QUORUM: u32 = 64;
pub const APPROVAL_WINDOW: Millis = Millis::hours(24);
pub const STANDING_WINDOW: Millis = Millis::hours(7 * 24);
pub const LONGEST_WINDOW_SECONDS: u64 = 366 * 86_400;

pub const DEFAULT_TIMEOUT: Millis = Millis::seconds(30);
/// The most that fits a Lambda function of the default length.
pub const MODEL_TIMEOUT: Millis = Millis::seconds(100);
pub const LONGEST_TIMEOUT: Millis = Millis::hours(24);
/// Past an action's timeout, the time that its worker has to record the outcome.
pub const DEADLINE_MARGIN: Millis = Millis::seconds(30);
/// How long a worker keeps listening to a call that timed out.
pub const LATE_RESULT_WINDOW: Millis = Millis::seconds(300);
pub const DEFAULT_ATTEMPTS: u32 = 3;
pub const ATTEMPTS: u32 = 100;
pub const LONGEST_RETRY_AFTER: Millis = Millis::hours(24);

/// Masking a shorter secret would garble ordinary replies.
pub const SHORTEST_SECRET_BYTES: usize = 4;
pub const SECRET_BYTES: usize = 64 << 10;

pub const DEFAULT_PAGE: usize = 100;
pub const PAGE: usize = 1_000;
/// A page of ledger entries ends early once its payloads reach this size.
pub const PAGE_BYTES: usize = 4 << 20;
/// Below the 30 seconds that gateways allow a request.
pub const LONGEST_WAIT: Millis = Millis::seconds(20);

pub fn check_document(bytes: usize) -> Result<()> {
    if bytes > DOCUMENT_BYTES {
        return Err(Error::new(
            crate::Code::TooLarge,
            format!("it is larger than the limit of {DOCUMENT_BYTES} bytes"),
        ));
    }
    Ok(())
}

/// Refuses text that is too long instead of cutting it.
pub fn check_length(field: &str, text: &str, most: usize) -> Result<()> {
    match text.chars().count() {
        length if length > most => {
            Err(Error::invalid(format!("`{field}` has {length} characters; the limit is {most}")))
        }
        _ => Ok(()),
    }
}

/// A short text that must say something.
pub fn check_name(field: &str, text: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("`{field}` is empty")));
    }
    check_length(field, text, NAME_CHARS)
}

pub fn check_note(field: &str, text: &str) -> Result<()> {
    match text.len() {
        bytes if bytes > NOTE_BYTES => {
            Err(Error::invalid(format!("`{field}` has {bytes} bytes; the limit is {NOTE_BYTES}")))
        }
        _ => Ok(()),
    }
}

pub fn check_range<T: PartialOrd + std::fmt::Display>(
    field: &str,
    value: Option<T>,
    range: std::ops::RangeInclusive<T>,
) -> Result<()> {
    match value {
        Some(value) if !range.contains(&value) => Err(Error::invalid(format!(
            "`{field}` is {value}; it must be {} to {}",
            range.start(),
            range.end()
        ))),
        _ => Ok(()),
    }
}

/// Names of tenants, principals, actions and secrets appear in URLs, headers and the ledger as they are.
pub fn check_identifier(what: &str, name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.@".contains(c);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    if starts_well && name.len() <= 128 && name.chars().all(allowed) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "`{name}` is not a valid {what} name: use up to 128 letters, digits and `_-.@`, \
         beginning with a letter, a digit or `_`"
    )))
}
