//! The arrival times of an open loop. They are drawn at a rate of one, and a [`Curve`] then
//! stretches them to the rate of each moment.

use std::ops::Range;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Exp1, Gamma};

/// How arrivals are spaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Spacing {
    // Plain comments, since clap would spread the whole help page out to show documentation here.
    // Independent of each other, as users are.
    Poisson,
    Constant,
    // In bursts.
    Gamma,
}

/// Random gaps with a mean of one.
#[derive(Debug, Clone, Copy)]
pub enum Gaps {
    Exponential,
    Gamma(Gamma<f64>),
}

impl Gaps {
    pub fn gamma(shape: f64) -> Option<Self> {
        Gamma::new(shape, shape.recip()).ok().map(Self::Gamma)
    }

    /// Arrivals without end.
    pub fn free(self, mut random: ChaCha8Rng) -> impl Iterator<Item = f64> {
        let mut at = 0.0;
        std::iter::repeat_with(move || {
            at += match self {
                Self::Exponential => random.sample::<f64, _>(Exp1),
                Self::Gamma(gamma) => random.sample(gamma),
            };
            at
        })
    }

    /// Arrivals, given that `span` holds just the expected number. `random` must give the same
    /// numbers each time it is called.
    pub fn counted(
        self,
        random: impl Fn() -> ChaCha8Rng,
        span: Range<f64>,
    ) -> Box<dyn Iterator<Item = f64>> {
        let length = span.end - span.start;
        let count = length.round() as usize;
        let first_beyond = self.free(random()).nth(count).unwrap_or(length);
        // A gap in a burst can be too short for a float, and the last arrival must stay inside.
        let stretch = length / first_beyond * (1.0 - 1e-9);
        let arrivals = self.free(random()).take(count);
        Box::new(arrivals.map(move |at| span.start + at * stretch))
    }
}

/// The rate over a run, in arrivals a second.
#[derive(Debug, Clone)]
pub struct Curve {
    pub before: f64,
    pub change: Option<Change>,
    pub after: f64,
}

/// A stretch of the run, in seconds, during which the rate moves evenly: a burst or a ramp.
#[derive(Debug, Clone)]
pub struct Change {
    pub during: Range<f64>,
    pub from: f64,
    pub to: f64,
}

impl Change {
    fn seconds(&self) -> f64 {
        self.during.end - self.during.start
    }

    fn slope(&self) -> f64 {
        (self.to - self.from) / self.seconds().max(f64::MIN_POSITIVE)
    }

    fn count_within(&self, seconds: f64) -> f64 {
        seconds * (self.from + self.slope() * seconds / 2.0)
    }
}

impl Curve {
    /// How many arrivals are expected by `time`.
    pub fn count_by(&self, time: Duration) -> f64 {
        let time = time.as_secs_f64();
        let Some(change) = &self.change else {
            return self.before * time;
        };
        self.before * time.min(change.during.start)
            + change.count_within((time - change.during.start).clamp(0.0, change.seconds()))
            + self.after * (time - change.during.end).max(0.0)
    }

    /// The inverse of [`Self::count_by`].
    pub fn time_of(&self, count: f64) -> Option<Duration> {
        let seconds = match &self.change {
            Some(change) if count > self.before * change.during.start => {
                let count = count - self.before * change.during.start;
                let beyond = count - change.count_within(change.seconds());
                if beyond >= 0.0 {
                    change.during.end + beyond / self.after
                } else {
                    let square = change.from.powi(2) + 2.0 * change.slope() * count;
                    change.during.start + count / change.from.midpoint(square.max(0.0).sqrt())
                }
            }
            _ => count / self.before,
        };
        Duration::try_from_secs_f64(seconds).ok()
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn random() -> ChaCha8Rng {
        ChaCha8Rng::seed_from_u64(3)
    }

    #[test]
    fn gaps_keep_their_spread_whether_or_not_their_number_is_fixed() {
        for (gaps, variance) in [(Gaps::Exponential, 1.0), (Gaps::gamma(0.25).unwrap(), 4.0)] {
            let free = gaps.free(random()).take_while(|&at| at < 50_000.0);
            let free: Vec<_> = free.collect();
            let counted: Vec<_> = gaps.counted(random, 5.0..50_005.0).collect();
            assert!(free.len().abs_diff(50_000) < 1500, "{}", free.len());
            assert_eq!(counted.len(), 50_000);
            assert!(counted.iter().all(|at| (5.0..50_005.0).contains(at)));
            for times in [free, counted] {
                let squares = times.windows(2).map(|t| (t[1] - t[0] - 1.0).powi(2));
                let found = squares.sum::<f64>() / times.len() as f64;
                assert!((found / variance - 1.0).abs() < 0.1, "{found}");
            }
        }
    }

    /// Evenly spaced arrivals in each 10 s, with a change in the second and third of those.
    fn counts(before: f64, (from, to): (f64, f64), after: f64) -> [usize; 4] {
        let during = 10.0..30.0;
        let change = Some(Change { during, from, to });
        let curve = Curve {
            before,
            change,
            after,
        };
        let at = |n| curve.time_of(f64::from(n) + 0.5).unwrap();
        let times: Vec<_> = (0..5000).map(at).collect();
        assert!(times.is_sorted());
        assert!((curve.count_by(times[333]) - 333.5).abs() < 1e-6);
        [0, 1, 2, 3].map(|tenth| times.iter().filter(|at| at.as_secs() / 10 == tenth).count())
    }

    #[test]
    fn a_burst_multiplies_the_rate_only_while_it_lasts() {
        assert_eq!(counts(10.0, (30.0, 30.0), 10.0), [100, 300, 300, 100]);
    }

    #[test]
    fn a_ramp_moves_the_rate_evenly_in_either_direction() {
        assert_eq!(counts(10.0, (10.0, 50.0), 50.0), [100, 200, 400, 500]);
        assert_eq!(counts(50.0, (50.0, 10.0), 10.0), [500, 400, 200, 100]);
    }
}
