//! The requests that fared worst.

use goodput::{Grade, Objective, Record, Verdict};
use serde::Serialize;

use super::run::Origin;

const KEPT: usize = 10;

#[derive(Clone, Debug, Serialize)]
pub struct Worst {
    /// The file and line that it was read from.
    pub source: Option<String>,
    pub verdict: &'static str,
    pub failed: Vec<Objective>,
    /// The greatest ratio of one of its times to the limit that it broke.
    pub times_limit: Option<f64>,
    pub record: Record,
    #[serde(skip)]
    badness: Badness,
}

/// Misses come first, by how far they overran, and the rest by how long they took.
type Badness = (bool, f64, std::time::Duration);

/// The worst so far, worst first.
#[derive(Debug, Default)]
pub struct WorstRequests(pub Vec<Worst>);

impl WorstRequests {
    pub fn offer(&mut self, record: &Record, verdict: &Verdict, origin: Origin<'_>) {
        if verdict.grade() == Grade::Excluded {
            return;
        }
        let times_limit = verdict
            .violations()
            .filter_map(|violation| {
                Some(
                    violation
                        .measured
                        .or(record.e2e)?
                        .div_duration_f64(violation.limit)
                        .max(1.0),
                )
            })
            .reduce(f64::max);
        let length = record.e2e.or(record.ttft).unwrap_or_default();
        let badness = (verdict.is_miss(), times_limit.unwrap_or(1.0), length);
        let place = self.0.partition_point(|kept| kept.badness >= badness);
        if place < KEPT {
            let worst = Worst {
                source: origin.line.map(|line| format!("{}:{line}", origin.file)),
                verdict: verdict.grade().as_str(),
                failed: verdict.failed().collect(),
                times_limit,
                record: record.clone(),
                badness,
            };
            self.0.truncate(KEPT - 1);
            self.0.insert(place, worst);
        }
    }
}
