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
