//! Prometheus rules and a Grafana dashboard, and the PromQL that the two share.

mod burn;
pub mod dashboard;
mod literal;
pub mod rules;
pub mod scope;
mod selector;
mod subject;

use burn::LOW_BUDGET;
use subject::{EXCLUDED, GOOD, JUDGED, MISS, UNJUDGED};

/// The label that Prometheus gives each scrape target, and so each replica.
const INSTANCE: &str = "instance";

/// The value of the gauge of progress for a stall. The one above it is for a replica that fails.
const STALLED: u8 = 2;
