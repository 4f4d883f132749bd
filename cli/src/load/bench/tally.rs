//! What the generator learns about a run that its records do not say.

use std::collections::BTreeMap;
use std::time::Duration;

use goodput::Outcome;
use goodput::snapshot::nearest_rank;

use super::exchange::Trouble;
use super::lengths::Lengths;
use crate::load::{RunNotes, Schedule};
use crate::render::format::{count, counted, millis};

/// A p99 lateness above this draws a warning.
const TOLERATED_LATENESS_MS: f64 = 5.0;

#[derive(Debug, Default)]
pub struct Tally {
    pub open: u32,
    pub turned_away: u64,
    most_open: u32,
    lateness_ms: Vec<f32>,
    pub lengths: Lengths,
    /// The first of each kind, and how many there were.
    troubles: BTreeMap<(Outcome, Option<u16>), (Trouble, u64)>,
}

impl Tally {
    pub fn began(&mut self) {
        self.open += 1;
        self.most_open = self.most_open.max(self.open);
    }

    /// Gives the trouble back if it is the first of its kind.
    pub fn ended(&mut self, lateness: Duration, trouble: Option<Trouble>) -> Option<&Trouble> {
        self.open -= 1;
        self.lateness_ms.push(lateness.as_secs_f32() * 1e3);
        let trouble = trouble.filter(|trouble| !trouble.is_interruption)?;
        let (first, seen) = self
            .troubles
            .entry((trouble.outcome, trouble.status))
            .or_insert((trouble, 0));
        *seen += 1;
        (*seen == 1).then_some(first)
    }

    pub fn into_notes(mut self, interrupted: bool) -> RunNotes {
        self.lateness_ms.sort_by(f32::total_cmp);
        let lateness = |share| {
            let index = nearest_rank(self.lateness_ms.len(), share);
            let lateness = self.lateness_ms.get(index).copied().unwrap_or(0.0);
            (f64::from(lateness) * 1e3).round() / 1e3
        };
        let schedule = Schedule {
            lateness_p50_ms: lateness(0.5),
            lateness_p99_ms: lateness(0.99),
            lateness_max_ms: lateness(1.0),
            most_open: self.most_open,
            turned_away: self.turned_away,
        };
        let mut warnings = Vec::new();
        if schedule.lateness_p99_ms > TOLERATED_LATENESS_MS {
            warnings.push(format!(
                "The load generator could not keep its schedule: requests left up to {} late \
                 ({} at p99), and that time is in their latencies. Give it an idle core.",
                millis(schedule.lateness_max_ms),
                millis(schedule.lateness_p99_ms)
            ));
        }
        if self.turned_away > 0 {
            warnings.push(format!(
                "--max-open turned away {} of the arrivals. They count as invalid, and the run is no evidence.",
                count(self.turned_away)
            ));
        }
        warnings.extend(self.lengths.warnings());
        warnings.extend(self.troubles.values().map(|(first, seen)| {
            format!("{} did not complete: {first}.", counted(*seen, "request"))
        }));
        RunNotes {
            interrupted,
            unanswered: self.lengths.unanswered(),
            schedule: Some(schedule),
            warnings,
            ..RunNotes::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_late(late: usize) -> RunNotes {
        let mut tally = Tally::default();
        for n in 0..200 {
            tally.began();
            tally.ended(Duration::from_millis(if n < late { 40 } else { 1 }), None);
        }
        tally.into_notes(false)
    }

    #[test]
    fn it_warns_when_more_than_one_request_in_a_hundred_left_late() {
        assert_eq!(with_late(2).warnings, [""; 0]);
        let notes = with_late(3);
        assert_eq!(notes.schedule.unwrap().lateness_p99_ms, 40.0);
        assert!(notes.warnings[0].contains("could not keep its schedule"));
    }
}
