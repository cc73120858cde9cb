//! Proof: the bundle that an export writes, and the check of it that needs no store. `docs/ledger-format.md` specifies both.

mod approvals;
mod bundle;
mod case;
mod catalogs;
mod coverage;
mod narration;
mod replay;
mod report;
mod runs;
mod signers;
mod verifier;

pub use bundle::{Checkpoint, FORMAT, Line, Opening, Outline, Record, Scope, closing_statement};
pub use narration::Item;
pub use report::{Counts, Fault, Report, Verdict};
pub use signers::AllowedSigners;
pub use verifier::{Trust, Verifier};

#[cfg(test)]
mod tests;
