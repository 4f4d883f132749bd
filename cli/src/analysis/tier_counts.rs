//! How the requests of a class fared in one tier.

use goodput::{Grade, Outcome, Slo};
use serde::Serialize;

use super::row::Kind;
use super::stats::ratio;

#[derive(Clone, Debug, Default, Serialize)]
pub struct TierCounts {
    pub tier: String,
    pub target: f64,
    /// How many judged requests it takes to show the target.
    pub min_samples: u64,
    /// All but the cancellations that the class leaves out on purpose.
    pub requests: u64,
    pub good: u64,
    pub miss: u64,
    pub invalid: u64,
    pub unreadable: u64,
    /// They broke no limit, but have no data for one.
    pub unjudged: u64,
    /// Those of them that are still open.
    #[serde(skip)]
    pub open: u64,
    /// The run's bad lines and dropped records. Each could be of this class, so each class has all.
    pub lost: u64,
}

impl TierCounts {
    pub(super) fn new(tier: &str, slo: &Slo) -> Self {
        // With fewer, a single miss is more than the target allows. The small term is for rounding.
        let for_one_miss = (1.0 / (1.0 - slo.target()) - 1e-6).ceil() as u64;
        Self {
            tier: tier.to_owned(),
            target: slo.target(),
            min_samples: slo.stated_min_samples().unwrap_or(for_one_miss).max(1),
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, grade: Grade, kind: &Kind) {
        self.open += u64::from(grade == Grade::Unjudged && kind.is_open);
        match (grade, kind.outcome) {
            (Grade::Good, _) => self.good += 1,
            (Grade::Miss, _) => self.miss += 1,
            (Grade::Unjudged, _) => self.unjudged += 1,
            (Grade::Excluded, Outcome::Invalid) => self.invalid += 1,
            (Grade::Excluded, Outcome::Unreadable) => self.unreadable += 1,
            (Grade::Excluded, _) => return,
        }
        self.requests += 1;
    }

    pub fn judged(&self) -> u64 {
        self.good + self.miss
    }

    pub fn unknown(&self) -> u64 {
        self.unjudged + self.unreadable + self.lost
    }

    pub fn attainment(&self) -> Option<f64> {
        ratio(self.good, self.judged())
    }

    /// The attainment if every unknown request was a miss.
    pub fn at_worst(&self) -> Option<f64> {
        ratio(self.good, self.judged() + self.unknown())
    }

    /// The attainment if every unknown request was good.
    pub fn at_best(&self) -> Option<f64> {
        ratio(self.good + self.unknown(), self.judged() + self.unknown())
    }
}
