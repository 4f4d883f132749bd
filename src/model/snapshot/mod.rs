//! A monitor's figures at one moment, from [`Monitor::snapshot`](crate::Monitor::snapshot).
//!
//! These are plain data. They serialise and deserialise, with times as numbers whose key names the unit.
//! A snapshot of a later release loads too, without the objectives and outcomes that are new in it.

mod merge;
mod table;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{known, units};
pub use crate::support::rank::nearest_rank;
use crate::{Objective, Outcome, Progress};

/// Every figure of a monitor. It prints as a table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// How long the monitor has lived.
    #[serde(rename = "uptime_s", with = "units::seconds")]
    pub uptime: Duration,
    /// Each class by name. A monitor made from one SLO calls its class `default`.
    pub classes: BTreeMap<String, ClassSnapshot>,
    /// Records that the log could not write: its queue was full, or its writer failed.
    pub log_dropped: u64,
    /// The [replica's name](crate::MonitorBuilder::replica), if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<String>,
    /// Whether output is coming. It is `None` in the snapshot of a release that does not tell.
    #[serde(default)]
    pub progress: Option<Progress>,
    /// The same for each label that has [windows](crate::Label::windows), by its name and then by value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub progress_by: BTreeMap<String, BTreeMap<String, Progress>>,
    /// The last minute's arrivals, refused ones included, as a share of the
    /// [estimated capacity](crate::headroom). It is `None` while the traffic cannot tell, and while
    /// the monitor is stalled or failing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub demand_ratio: Option<f64>,
    /// The same, but the capacity is taken to be at most a little more than has been seen to hold.
    /// It needs no estimate, and is the safer figure while the estimate is only a ceiling.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cautious_demand_ratio: Option<f64>,
}

/// The figures of one class.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClassSnapshot {
    /// Requests that are open.
    pub in_flight: u64,
    /// The longest [silence](OpenRequest::silence) among them.
    #[serde(rename = "longest_silence_ms", with = "units::millis")]
    pub longest_silence: Duration,
    /// Requests that have ended, by outcome.
    #[serde(deserialize_with = "known::keys")]
    pub outcomes: BTreeMap<Outcome, u64>,
    /// Good requests per second since the start.
    pub goodput_rps: f64,
    /// Output tokens of good requests per second since the start.
    pub goodput_tps: f64,
    /// The class's own SLO.
    pub main: TierSnapshot,
    /// Its further tiers, by name.
    pub tiers: BTreeMap<String, TierSnapshot>,
    /// Each latency that has a sample, since the start.
    #[serde(deserialize_with = "known::keys")]
    pub latency: BTreeMap<Objective, Percentiles>,
    /// Each latency of the requests that ended in the last four to five minutes.
    #[serde(deserialize_with = "known::keys")]
    pub recent_latency: BTreeMap<Objective, Percentiles>,
    /// Each model that has had a request, by the value of its `model` label.
    #[serde(default)]
    pub models: BTreeMap<String, ModelSnapshot>,
    /// The recent figures of each label that has [windows](crate::Label::windows), by its name and
    /// then by value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, BTreeMap<String, RecentSnapshot>>,
}

/// The figures of one model of a class, since the start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelSnapshot {
    /// Requests that have ended, by outcome.
    #[serde(deserialize_with = "known::keys")]
    pub outcomes: BTreeMap<Outcome, u64>,
    /// Good requests per second.
    pub goodput_rps: f64,
    /// Output tokens of good requests per second.
    pub goodput_tps: f64,
    /// The verdicts of the class's own SLO. A model has no windows and no budget.
    pub main: TierSnapshot,
    /// Each latency whose histogram is exported, as [its buckets](crate::collect::Histogram::quantile)
    /// give it.
    #[serde(deserialize_with = "known::keys")]
    pub latency: BTreeMap<Objective, Percentiles>,
}

/// The recent verdicts of tier `main`, and the recent TTFT, of one value of a label.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RecentSnapshot {
    /// The last minute, or the last five if that minute has fewer than `min_samples` requests.
    pub window: WindowSnapshot,
    /// The TTFT of the latest 512 requests of the last five minutes. It is `None` with fewer than
    /// `min_samples` requests.
    pub ttft: Option<Percentiles>,
}

/// The verdicts of one tier since the start, and its rolling windows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TierSnapshot {
    /// The share of requests that must be good.
    pub target: f64,
    /// Requests that completed and met every limit.
    pub good: u64,
    /// Requests that missed. This includes open requests that are already certain to miss.
    pub miss: u64,
    /// Requests that count neither way.
    pub excluded: u64,
    /// Requests that broke no limit, but lack the data for one.
    #[serde(default)]
    pub unjudged: u64,
    /// good ÷ (good + miss), once there is either.
    pub attainment: Option<f64>,
    /// Misses by objective. One request can fail several.
    #[serde(deserialize_with = "known::keys")]
    pub failed: BTreeMap<Objective, u64>,
    /// The judged requests that a window needs before its attainment is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_samples: Option<u64>,
    /// The SLO's window, which is the length of one of the `windows`.
    #[serde(default, rename = "slo_window_s", with = "units::seconds")]
    pub slo_window: Duration,
    /// 1 − the SLO window's burn rate × the share of it covered. It can be negative, and is `None`
    /// while that burn rate is unknown.
    pub budget_remaining: Option<f64>,
    /// `1m`, `5m`, `30m`, `1h`, `6h`, `3d` and the SLO's own window, shortest first.
    pub windows: Vec<WindowSnapshot>,
    /// The limits in force. For a limit that grows with the request, this is its `max`.
    #[serde(default, rename = "limits_ms", with = "units::millis_by_objective")]
    pub limits: BTreeMap<Objective, Duration>,
}

impl TierSnapshot {
    /// The window of this [name](WindowSnapshot::name).
    pub fn window(&self, name: &str) -> Option<&WindowSnapshot> {
        self.windows.iter().find(|window| window.name == name)
    }

    /// Works out the attainment and the budget from the counts and the windows.
    pub(crate) fn conclude(&mut self) {
        let judged = self.good as f64 + self.miss as f64;
        self.attainment = (judged > 0.0).then(|| self.good as f64 / judged);
        let own = self.windows.iter().find(|it| it.length == self.slo_window);
        self.budget_remaining = own.and_then(|own| Some(1.0 - own.burn_rate? * own.covered));
    }
}

/// The verdicts of one rolling window, which forgets in steps of 1/120 of its length.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WindowSnapshot {
    /// Its length as the `window` label has it, such as `5m` or `28d`.
    pub name: String,
    /// Its length.
    #[serde(rename = "length_s", with = "units::seconds")]
    pub length: Duration,
    /// The share of it that the monitor has lived through, from 0 to 1.
    pub covered: f64,
    /// Good requests in it.
    pub good: u64,
    /// Misses in it.
    pub miss: u64,
    /// good ÷ (good + miss); `None` below the SLO's `min_samples`.
    pub attainment: Option<f64>,
    /// (1 − attainment) ÷ (1 − target). At 1 the budget lasts exactly the SLO's window.
    pub burn_rate: Option<f64>,
    /// Good requests per second, over the time covered.
    pub goodput_rps: f64,
    /// Output tokens of good requests per second, over the time covered.
    pub goodput_tps: f64,
}

/// Percentiles of one latency over requests, by nearest rank, within 0.5% for times up to a day.
///
/// Those of a [`ModelSnapshot`] are interpolated in the buckets of its histogram.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Percentiles {
    /// How many requests had this time.
    pub count: u64,
    /// The median.
    #[serde(rename = "p50_ms", with = "units::millis")]
    pub p50: Duration,
    /// The 95th percentile.
    #[serde(rename = "p95_ms", with = "units::millis")]
    pub p95: Duration,
    /// The 99th percentile.
    #[serde(rename = "p99_ms", with = "units::millis")]
    pub p99: Duration,
}

/// A request that has not ended, from [`Monitor::open_requests`](crate::Monitor::open_requests).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OpenRequest {
    /// The id that it was given.
    pub id: Option<String>,
    /// The id of its trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    /// Its class.
    pub class: String,
    /// The model that it was given.
    pub model: Option<String>,
    /// The time since it arrived.
    #[serde(rename = "age_ms", with = "units::millis")]
    pub age: Duration,
    /// The time since its last chunk, or since its arrival if it has no chunk yet. This is zero
    /// once its answer is whole.
    #[serde(rename = "silence_ms", with = "units::millis")]
    pub silence: Duration,
    /// How many chunks it has had.
    pub chunks: u64,
    /// The limits of tier `main` that it has broken already.
    #[serde(deserialize_with = "known::words")]
    pub failed: Vec<Objective>,
    /// The values that it was given for the service's own labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}
