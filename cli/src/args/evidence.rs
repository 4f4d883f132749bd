//! How much of a run may say nothing.

use super::parse;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct EvidenceArgs {
    /// The share of a run that may be invalid, unreadable or without data for a limit
    #[arg(long, value_name = "SHARE", default_value = "20%", value_parser = parse::share)]
    pub max_unjudged: f64,
}
