//! Whether a run shows anything about the service. `gate`, `compare`, sweeps and the search for
//! capacity all ask here.

use goodput::{Grade, Outcome};
use serde::Serialize;

use super::row::Kind;
use super::stats::ratio;
use crate::render::format::{count, exact_percent, percent};

/// The share of a run that may say nothing, unless the user sets another.
pub const MAX_UNJUDGED: f64 = 0.2;

/// The requests of a class that say nothing for or against the service.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Evidence {
    /// All but the cancellations and other calls that the class leaves out on purpose.
    pub requests: u64,
    pub invalid: u64,
    /// Responses that could not be read, and the class's share of the lines that could not.
    pub unreadable: u64,
    /// They broke no limit, but have no data for one.
    pub unjudged: u64,
    /// Whether an unknown number of the run's requests is missing from its files.
    pub incomplete: bool,
    /// Of `unreadable`, the lines.
    #[serde(skip)]
    pub lost_lines: u64,
}

impl Evidence {
    pub(super) fn add(&mut self, kind: &Kind) {
        match (kind.outcome, kind.grade) {
            _ if kind.unclassed => return,
            (Outcome::Invalid, _) => self.invalid += 1,
            (Outcome::Unreadable, Grade::Excluded) => self.unreadable += 1,
            (_, Grade::Excluded) => return,
            (_, Grade::Good) => self.unjudged += u64::from(!kind.unjudged.is_empty()),
            (_, Grade::Miss) => {}
        }
        self.requests += 1;
    }

    pub(super) fn add_lost_lines(&mut self, lines: u64) {
        self.requests += lines;
        self.unreadable += lines;
        self.lost_lines += lines;
    }

    /// The share of the requests that say nothing.
    pub fn silent_share(&self) -> Option<f64> {
        ratio(
            self.invalid + self.unreadable + self.unjudged,
            self.requests,
        )
    }

    /// Whether more of it says nothing than of `other`, by over a point and beyond chance.
    pub fn says_less_than(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (self.silent_share(), other.silent_share()) else {
            return false;
        };
        let variance = |share: f64, requests: u64| share * (1.0 - share) / requests as f64;
        let error = (variance(own, self.requests) + variance(others, other.requests)).sqrt();
        own - others > (3.0 * error).max(0.01)
    }

    /// Why the run is no evidence, if more than `max_share` of it says nothing.
    pub fn objection(&self, max_share: f64) -> Option<String> {
        if self.incomplete {
            return Some("an unknown number of its requests is missing from the file".to_owned());
        }
        let share = self.silent_share().filter(|&share| share > max_share)?;
        let parts = [
            (self.invalid, "refused as invalid"),
            (self.unreadable, "unreadable"),
            (self.unjudged, "with no data for a limit"),
        ];
        let parts: Vec<_> = parts
            .iter()
            .filter(|(requests, _)| *requests > 0)
            .map(|(requests, what)| format!("{} {what}", count(*requests)))
            .collect();
        Some(format!(
            "{} of its requests could not be judged ({}), where {} are allowed",
            percent(share),
            parts.join(", "),
            exact_percent(max_share)
        ))
    }
}

/// How the requests of a class fared in one tier.
#[derive(Clone, Debug)]
pub struct Standing {
    pub tier: String,
    pub target: f64,
    pub min_samples: u64,
    pub good: u64,
    pub miss: u64,
    /// Of the good ones, those that have no data for one of the tier's limits.
    pub good_but_unjudged: u64,
}

impl Standing {
    /// Among the requests that were judged on every limit, or missed anyway.
    pub fn attainment(&self) -> Option<f64> {
        ratio(self.good - self.good_but_unjudged, self.judged())
    }

    pub fn judged(&self) -> u64 {
        self.good + self.miss - self.good_but_unjudged
    }

    /// Whether it is under the target even if every unjudged request was good.
    pub fn is_surely_under_target(&self) -> bool {
        ratio(self.good, self.good + self.miss).is_some_and(|best| best < self.target)
    }

    pub fn meets_target(&self) -> bool {
        self.attainment().is_some_and(|share| share >= self.target)
    }

    /// Whether it would meet the target with this many more misses.
    pub fn can_afford(&self, misses: u64) -> bool {
        let miss = self.miss + misses;
        Self {
            miss,
            ..self.clone()
        }
        .meets_target()
    }

    /// The class's evidence, with this tier's limits in place of the main ones.
    pub fn evidence(&self, class: Evidence) -> Evidence {
        Evidence {
            unjudged: self.good_but_unjudged,
            ..class
        }
    }
}
