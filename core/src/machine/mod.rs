//! The state machine that runs graphs and tasks.
//!
//! `advance`, `cancel` and `resolve` decide: they turn a run and an event into entries and effects, and change
//! nothing. `Run::apply` folds recorded entries into state, and decides nothing.

mod apply;
mod calls;
mod cause;
mod commands;
mod custody;
mod embedded;
mod fact;
mod graph;
mod holds;
mod legacy;
mod money;
mod outcomes;
mod retry;
mod rows;
mod snapshot;
mod state;
mod task;
mod turn;
mod view;

pub use calls::{Dispatch, SecretSlot};
pub use cause::{Cause, Event, RULES};
pub use commands::{Resolution, Warrant};
pub use custody::Remains;
pub use fact::{CallResult, Fact, Origin, Reservation, RunStatus, StepStatus};
pub use legacy::Legacy;
pub use outcomes::{Outcome, Report};
pub use snapshot::Recall;
pub use state::Run;
pub use task::{Cursor, Execution, Move, Transition, TransitionRow};
pub use turn::{Decision, Effect, World};
pub use view::{PausedReason, RunView, Spend, StepView};

#[cfg(test)]
mod tests;
