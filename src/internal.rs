//! What the command still shares with the library.

pub use crate::model::objective::{ObjectiveSet, PerTime};
pub use crate::support::text::bounded;
