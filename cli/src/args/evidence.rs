//! How much of a run may be invalid before the run is no evidence.

use super::parse;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct EvidenceArgs {
    /// A run is no evidence if a larger share of a class was refused as invalid
    #[arg(long, value_name = "SHARE", default_value = "5%", value_parser = parse::share)]
    pub max_unjudged: f64,
}
