//! Server-sent events about an execution. No event has an `id`, which Julep's SDK cannot parse beside a ping.

use crate::request::{Call, Nothing};
use axum::body::Body;
use countersign_core::machine::Execution;
use countersign_core::{Error, Result};
use countersign_engine::api::listing::{Direction, Window};
use countersign_engine::api::runs::Wait;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// Well within the two minutes after which the SDK stops reading.
const PING_EVERY: Duration = Duration::from_secs(15);

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Position {
    /// Go on after the event that carried this token.
    next_page_token: Option<usize>,
}

pub(crate) type Following = Call<Nothing, Position>;

/// What a stream has sent: a count of transitions, or the last status.
enum Sent {
    Transitions(usize),
    Status(Value),
}

pub(crate) fn statuses(call: Following) -> Body {
    follow(call, Sent::Status(Value::Null))
}

pub(crate) fn transitions(call: Following) -> Body {
    let count = call.query.next_page_token.unwrap_or(0);
    follow(call, Sent::Transitions(count))
}

fn follow(call: Following, sent: Sent) -> Body {
    Body::from_stream(futures_util::stream::try_unfold(Some((call, sent)), |state| async move {
        let Some((call, mut sent)) = state else { return Ok::<_, Error>(None) };
        let since = Instant::now();
        loop {
            let execution = call.context.execution(call.run()?, &Wait::default()).await?;
            let events = sent.news(&call, &execution).await?;
            let has_ended = ["succeeded", "failed", "cancelled"].contains(&execution.status);
            // A function cannot stream, so there the reply holds what exists, and closes.
            if events.is_empty() && (has_ended || !call.context.can_stream()) {
                return Ok(None);
            }
            if !events.is_empty() || since.elapsed() > PING_EVERY {
                let text: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
                return Ok(Some((
                    if text.is_empty() { ": ping\n\n".into() } else { text },
                    Some((call, sent)),
                )));
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }))
}

impl Sent {
    async fn news(&mut self, call: &Following, execution: &Execution) -> Result<Vec<Value>> {
        match self {
            Self::Status(last) => {
                let Execution { id, status, updated_at, error, transition_count, metadata, .. } = execution;
                let now = json!({"execution_id": id, "status": status, "updated_at": updated_at, "error": error, "transition_count": transition_count, "metadata": metadata});
                Ok(if std::mem::replace(last, now.clone()) == now { Vec::new() } else { vec![now] })
            }
            Self::Transitions(count) => {
                let window = Window { offset: *count, direction: Direction::Asc, ..Window::default() };
                let rows = call.context.transitions(execution.id, &window).await?.items;
                *count += rows.len();
                Ok(rows
                    .iter()
                    .map(|row| json!({"transition": row, "next_page_token": (row.number + 1).to_string()}))
                    .collect())
            }
        }
    }
}
