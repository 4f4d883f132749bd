//! The subcommands: their options, and little else. None imports another.

pub mod bench;
pub mod compare;
pub mod completions;
pub mod dashboard;
pub mod gate;
pub mod inspect;
pub mod proxy;
pub mod report;
pub mod rules;
pub mod sim;
pub mod top;
