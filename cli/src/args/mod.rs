//! Every parser of an option's value, and the groups of options that several commands have.

mod evidence;
mod output;
pub mod parse;
mod prices;
mod selection;
mod slo;

pub use evidence::EvidenceArgs;
pub use output::{OutputArgs, ReportOutputArgs};
pub use prices::PriceArgs;
pub use selection::{BreakdownArgs, SelectionArgs};
pub use slo::{NO_LIMITS, SloArgs};
