//! Counts by what went wrong: an objective that was missed, an outcome other than `completed`, or
//! the verdict `unjudged`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::Sum;

use goodput::snapshot::ClassSnapshot;
use goodput::{Grade, Objective, Outcome};

#[derive(Default)]
pub struct Failures(BTreeMap<&'static str, u64>);

#[derive(Debug, PartialEq, Eq)]
pub struct Failing {
    pub what: &'static str,
    pub recently: u64,
    pub ever: u64,
}

impl Failures {
    pub fn of<'a>(classes: impl IntoIterator<Item = &'a ClassSnapshot>) -> Self {
        let mut failures = Self::default();
        for class in classes {
            for (objective, &count) in &class.main.failed {
                failures.add(objective.as_str(), count);
            }
            for (outcome, &count) in &class.outcomes {
                failures.add(outcome.as_str(), count);
            }
            failures.add(Grade::Unjudged.as_str(), class.main.unjudged);
        }
        // The outcomes say more than `completion`, which each of them fails.
        failures.0.remove(Objective::Completion.as_str());
        failures.0.remove(Outcome::Completed.as_str());
        failures
    }

    fn add(&mut self, what: &'static str, count: u64) {
        if count > 0 {
            self.0.insert(what, self.count(what).saturating_add(count));
        }
    }

    fn count(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }

    pub fn since(mut self, before: &Self) -> Self {
        for (what, count) in &mut self.0 {
            *count = count.saturating_sub(before.count(what));
        }
        self
    }

    /// What is most frequent among the `recent` failures comes first.
    pub fn ranked_by(self, recent: &Self) -> Vec<Failing> {
        let failing = self.0.into_iter().map(|(what, ever)| Failing {
            what,
            recently: recent.count(what),
            ever,
        });
        let mut failing: Vec<_> = failing.collect();
        failing.sort_by_key(|it| Reverse((it.recently, it.ever)));
        failing
    }
}

impl<'a> Sum<&'a Self> for Failures {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        for (what, &count) in parts.flat_map(|part| &part.0) {
            sum.add(what, count);
        }
        sum
    }
}
