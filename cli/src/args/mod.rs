//! Every parser of an option's value, and the groups of options that several commands have.

mod output;
pub mod parse;
mod prices;
mod slo;

pub use output::OutputArgs;
pub use prices::PriceArgs;
pub use slo::{NO_LIMITS, SloArgs};
