//! The search for the highest load that holds the target. Pure: it proposes a load and is told
//! how it went.
//!
//! `--capacity` doubles or halves the load until one run holds and another does not, and then
//! bisects. From a fair first guess, it takes about six runs. If every load under one that broke
//! holds, `bench` tries that one again, in case the server was cold. Each run has exactly its rate
//! times its duration in arrivals, so no server gets credit for a rate that was never sent.
//!
//! Unless the options fix the length of a run, the search chooses it:
//!
//! - `bench` starts with runs of a minute, and goes on with runs that are long enough. With long
//!   answers, it can take several hours.
//! - `sim` runs for an hour or a million requests, or up to a day if that is too short. Its result
//!   must also come within 1 percentage point of every target in two more hours, with other seeds.

use std::ops::RangeInclusive;

/// Doubles or halves the load until one holds and one does not, then bisects between them.
#[derive(Clone, Debug)]
pub struct Search {
    /// The load to try first, until it has been tried.
    start: Option<f64>,
    range: RangeInclusive<f64>,
    whole_numbers: bool,
    precision: f64,
    /// The loads that held, rising.
    held: Vec<f64>,
    /// Those that did not, falling.
    broke: Vec<f64>,
    /// How many runs have held since the last that did not.
    held_in_a_row: u32,
}

impl Search {
    pub fn new(
        start: f64,
        range: RangeInclusive<f64>,
        whole_numbers: bool,
        precision: f64,
    ) -> Self {
        Self {
            start: Some(start),
            range,
            whole_numbers,
            precision,
            held: Vec::new(),
            broke: Vec::new(),
            held_in_a_row: 0,
        }
    }

    /// The highest load that held.
    pub fn held(&self) -> Option<f64> {
        self.held.last().copied()
    }

    /// The lowest load that did not.
    pub fn broke(&self) -> Option<f64> {
        self.broke.last().copied()
    }

    /// The next load to try, or `None` when the search is over.
    pub fn propose(&self) -> Option<f64> {
        if self.start.is_some() {
            return self.start;
        }
        let load = match (self.held(), self.broke()) {
            (None, None) => return None,
            (Some(held), None) => self.round(held * 2.0).min(*self.range.end()),
            (None, Some(broke)) => self.round(broke / 2.0).max(*self.range.start()),
            (Some(held), Some(broke)) if broke <= held * (1.0 + self.precision) => return None,
            (Some(held), Some(broke)) => self.round((held * broke).sqrt()),
        };
        let is_new = self.held().is_none_or(|held| load > held)
            && self.broke().is_none_or(|broke| load < broke);
        is_new.then_some(load)
    }

    /// A load that held may be reported again, when another run of it did not.
    pub fn learn(&mut self, load: f64, holds: bool) {
        self.start = None;
        if holds {
            self.held.push(load);
            self.held_in_a_row += 1;
        } else {
            self.held.retain(|&held| held < load);
            self.broke.push(load);
            self.held_in_a_row = 0;
        }
    }

    /// Forgets the loads that held, and tries the highest of them again. What broke stays broken.
    pub fn doubt_what_held(&mut self) {
        self.start = self.held();
        self.held.clear();
        self.held_in_a_row = 0;
    }

    /// After a hiccup every lower load holds, and the search closes in on that one run. So if it ends
    /// like that, the load that broke is tried again. Gives that load.
    pub fn doubt_what_broke(&mut self) -> Option<f64> {
        self.start = self.broke.pop_if(|_| self.held_in_a_row >= 2);
        self.start
    }

    /// Three digits, so that a load can be typed again as it is shown.
    pub fn shorten(load: f64) -> f64 {
        format!("{load:.2e}").parse().unwrap_or(load)
    }

    fn round(&self, load: f64) -> f64 {
        if self.whole_numbers {
            load.round()
        } else {
            Self::shorten(load)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finish(mut search: Search, capacity: f64) -> (Option<f64>, Option<f64>, usize) {
        let mut runs = 0;
        while let Some(load) = search.propose() {
            search.learn(load, load <= capacity);
            runs += 1;
            assert!(runs < 30, "{search:?}");
        }
        (search.held(), search.broke(), runs)
    }

    #[test]
    fn a_rate_is_bracketed_to_the_precision_from_either_side() {
        for capacity in (1..400).map(|step| 0.11 * 1.02f64.powi(step)) {
            let (held, broke, runs) = finish(Search::new(4.0, 0.1..=1000.0, false, 0.05), capacity);
            let (held, broke) = (held.unwrap(), broke.unwrap());
            assert!(
                held <= capacity && capacity < broke && broke <= held * 1.05,
                "{capacity}"
            );
            assert!(runs <= 13, "{capacity}: {runs} runs");
        }
    }

    #[test]
    fn a_load_that_held_and_then_failed_sends_the_search_back() {
        let mut search = Search::new(4.0, 1.0..=20.0, true, 0.05);
        for (load, holds) in [(4.0, true), (8.0, true), (8.0, false)] {
            search.learn(load, holds);
        }
        assert_eq!((search.held(), search.propose()), (Some(4.0), Some(6.0)));
    }

    #[test]
    fn a_hiccup_in_any_one_run_does_not_set_the_capacity() {
        for hiccup in 0..8 {
            let (mut search, mut runs) = (Search::new(4.0, 0.1..=1000.0, false, 0.05), 0);
            while let Some(load) = search.propose().or_else(|| search.doubt_what_broke()) {
                search.learn(load, load <= 40.0 && runs != hiccup);
                runs += 1;
                assert!(runs < 30, "{search:?}");
            }
            assert!((35.0..=40.0).contains(&search.held().unwrap()), "{hiccup}");
        }
    }

    #[test]
    fn a_concurrency_is_found_exactly() {
        for capacity in (1..200).map(f64::from) {
            let (held, ..) = finish(Search::new(8.0, 1.0..=1000.0, true, 0.0), capacity);
            assert_eq!(held, Some(capacity));
        }
    }

    #[test]
    fn the_search_ends_at_either_end_of_its_range() {
        let search = || Search::new(4.0, 1.0..=20.0, true, 0.05);
        assert_eq!(finish(search(), 0.0), (None, Some(1.0), 3));
        assert_eq!(finish(search(), 99.0), (Some(20.0), None, 4));
    }
}
