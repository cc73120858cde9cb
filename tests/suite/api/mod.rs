//! The HTTP API as a black box. Nothing here knows which back end answers.

mod approvals;
mod authoring;
mod binding;
mod budgets;
mod calls;
mod conventions;
mod dry_run;
mod fixture;
mod language;
mod ledger;
mod load;
mod notifications;
mod openapi;
mod recovery;
mod revisions;
mod running;
mod schedules;
mod secrets;
mod starting;
mod stops;
mod tasks;
mod webhooks;
mod world;
