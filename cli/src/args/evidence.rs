//! How much of a run may go unjudged before the run is no evidence.

use super::parse;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct EvidenceArgs {
    /// A run is no evidence if a larger share of it is invalid, unreadable or lacks data for a limit
    #[arg(long, value_name = "SHARE", default_value = "20%", value_parser = parse::share)]
    pub max_unjudged: f64,
}
