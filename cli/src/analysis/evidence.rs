//! Whether a run shows anything about the service. `gate`, `compare`, sweeps and the search for
//! capacity all ask here.

use goodput::{Grade, Outcome};
use serde::Serialize;

use super::row::Kind;
use super::stats::ratio;
use crate::render::format::{count, counted, exact_percent, percent};

/// The share of a run that may be invalid, unreadable or unjudged, unless the user sets another.
pub const MAX_UNJUDGED: f64 = 0.2;

/// How many requests of a class could not be judged, and so count neither for nor against it.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Evidence {
    /// All but the cancellations that the class leaves out on purpose.
    pub requests: u64,
    pub invalid: u64,
    /// Responses that could not be read, and the class's share of the lines that could not.
    pub unreadable: u64,
    /// They broke no limit, but have no data for one.
    pub unjudged: u64,
    /// Whether an unknown number of the run's requests is missing from its files.
    pub incomplete: bool,
    /// The part of `unreadable` that is lines of a file.
    #[serde(skip)]
    pub lost_lines: u64,
}

impl Evidence {
    pub(super) fn add(&mut self, kind: &Kind) {
        match (kind.outcome, kind.grade) {
            (Outcome::Invalid, _) => self.invalid += 1,
            (Outcome::Unreadable, Grade::Excluded) => self.unreadable += 1,
            (_, Grade::Excluded) => return,
            (_, Grade::Unjudged) => self.unjudged += 1,
            (_, Grade::Good | Grade::Miss) => {}
        }
        self.requests += 1;
    }

    pub(super) fn add_lost_lines(&mut self, lines: u64) {
        self.requests += lines;
        self.unreadable += lines;
        self.lost_lines += lines;
    }

    fn share_not_judged(&self) -> Option<f64> {
        ratio(
            self.invalid + self.unreadable + self.unjudged,
            self.requests,
        )
    }

    /// Says so if a larger share could not be judged than in `baseline`, by over a point and by
    /// over three standard errors. The run's worst requests could be among those.
    pub fn loss_against(&self, baseline: &Self) -> Option<String> {
        let (now, before) = (self.share_not_judged()?, baseline.share_not_judged()?);
        let variance = |share: f64, requests: u64| share * (1.0 - share) / requests as f64;
        let error = (variance(now, self.requests) + variance(before, baseline.requests)).sqrt();
        (now - before > (3.0 * error).max(0.01)).then(|| {
            format!(
                "{} of its requests could not be judged, against {} of the baseline's",
                percent(now),
                percent(before)
            )
        })
    }

    /// Why the run is no evidence, if more than `max_share` of it could not be judged.
    pub fn objection(&self, max_share: f64) -> Option<String> {
        if self.incomplete {
            return Some("an unknown number of its requests is missing from the file".to_owned());
        }
        let share = self.share_not_judged().filter(|&share| share > max_share)?;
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
            "{} of its requests could not be judged ({}), and at most {} are allowed",
            percent(share),
            parts.join(", "),
            exact_percent(max_share)
        ))
    }
}

/// How the requests of a class fared in one tier.
#[derive(Clone, Debug)]
pub struct TierCounts {
    pub tier: String,
    pub target: f64,
    pub min_samples: u64,
    pub good: u64,
    pub miss: u64,
    pub unjudged: u64,
}

impl TierCounts {
    pub(super) fn add(&mut self, grade: Grade) {
        match grade {
            Grade::Good => self.good += 1,
            Grade::Miss => self.miss += 1,
            Grade::Unjudged => self.unjudged += 1,
            Grade::Excluded => {}
        }
    }

    pub fn attainment(&self) -> Option<f64> {
        ratio(self.good, self.judged())
    }

    pub fn judged(&self) -> u64 {
        self.good + self.miss
    }

    /// All but the excluded ones.
    pub fn requests(&self) -> u64 {
        self.judged() + self.unjudged
    }

    /// The tier as it would be if every unjudged request was good.
    pub fn at_best(&self) -> Self {
        Self {
            good: self.good + self.unjudged,
            unjudged: 0,
            ..self.clone()
        }
    }

    pub fn is_under_target(&self) -> bool {
        self.attainment().is_some_and(|share| share < self.target)
    }

    pub fn meets_target(&self) -> bool {
        self.attainment().is_some_and(|share| share >= self.target)
    }

    /// Why the tier has too few judged requests to have an attainment, if it has.
    pub fn too_few(&self) -> Option<String> {
        let needed = self.min_samples.max(1);
        (self.judged() < needed).then(|| {
            let judged = counted(self.judged(), "judged request");
            format!("it has {judged}, and {} are needed", count(needed))
        })
    }

    /// Whether the tier would be under its target if the lines that could not be read were misses.
    /// One bad line is forgiven, since a log that is being written ends in one.
    pub fn depends_on_lost_lines(&self, class: Evidence) -> bool {
        let with_misses = Self {
            miss: self.miss + class.lost_lines,
            ..self.clone()
        };
        class.lost_lines > 1 && !with_misses.meets_target()
    }

    /// The class's evidence, with this tier's limits in place of the main ones.
    pub fn evidence(&self, class: Evidence) -> Evidence {
        Evidence {
            unjudged: self.unjudged,
            ..class
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lost_lines_count_among_the_requests_as_well_as_against_them() {
        let mut evidence = Evidence {
            requests: 90,
            ..Evidence::default()
        };
        evidence.add_lost_lines(10);
        assert_eq!(evidence.share_not_judged(), Some(0.1));
    }

    #[test]
    fn a_loss_of_evidence_must_exceed_both_a_point_and_chance() {
        let is_loss = |(now, before): ([u64; 2], [u64; 2])| {
            let [now, before] = [now, before].map(|[invalid, requests]| Evidence {
                invalid,
                requests,
                ..Evidence::default()
            });
            now.loss_against(&before).is_some()
        };
        let least_losses = [
            ([1001, 100_000], [0, 100_000]),
            ([9, 100], [0, 100]),
            ([136, 1000], [400, 4000]),
        ];
        for ([invalid, requests], before) in least_losses {
            assert!(is_loss(([invalid, requests], before)), "{invalid}");
            assert!(!is_loss(([invalid - 1, requests], before)), "{invalid}");
            assert!(!is_loss((before, [invalid, requests])), "{invalid}");
        }
    }
}
