//! The options that say when conversations begin.

use std::time::Duration;

use anyhow::ensure;

use super::arrivals::{Change, Curve, Gaps, Spacing};
use super::{LONGEST_RUN, MAX_REQUESTS, Purpose, random};
use crate::args::parse;

/// Gaps then vary twice as much as Poisson's.
const USUAL_BURSTINESS: f64 = 0.25;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Arrivals")]
pub struct Timing {
    /// Requests a second, sent on schedule whatever the server does (an open loop)
    #[arg(long, default_value = "4", value_parser = parse::positive)]
    pub rate: f64,

    /// Keep N requests open instead (a closed loop, which hides queueing)
    #[arg(long, value_name = "N", value_parser = parse::count,
          conflicts_with_all = ["rate", "arrivals", "burstiness", "burst", "ramp_to"])]
    pub concurrency: Option<u32>,

    /// How long requests keep arriving, after the warm-up [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse::positive_time)]
    pub duration: Option<Duration>,

    /// Send this many requests after the warm-up, however long that takes; with --duration too,
    /// the first to be reached ends the run
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_REQUESTS))]
    pub requests: Option<u64>,

    /// Traffic sent first and kept out of the figures
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse::time)]
    pub warmup: Duration,

    /// How arrivals are spaced
    #[arg(
        long,
        value_name = "KIND",
        default_value = "poisson",
        default_value_if("burstiness", clap::builder::ArgPredicate::IsPresent, "gamma")
    )]
    arrivals: Spacing,

    /// Use gamma arrivals of this shape: 1 is Poisson, and less is burstier [default: 0.25]
    #[arg(long, value_name = "SHAPE", value_parser = burstiness)]
    burstiness: Option<f64>,

    /// Move evenly from --rate to this rate over the run
    #[arg(long, value_name = "RATE", conflicts_with = "burst", value_parser = parse::positive)]
    pub ramp_to: Option<f64>,

    /// Multiply the rate for a while, such as 3x
    #[arg(long, value_name = "FACTOR", value_parser = parse::factor)]
    burst: Option<f64>,

    /// When the burst starts, after the warm-up [default: a third of the duration]
    #[arg(long, value_name = "TIME", requires = "burst", value_parser = parse::time)]
    burst_at: Option<Duration>,

    /// How long the burst lasts [default: a sixth of the duration]
    #[arg(long, value_name = "TIME", requires = "burst", value_parser = parse::positive_time)]
    burst_for: Option<Duration>,

    /// Whether random arrivals number just rate × duration. A short run may otherwise draw a third
    /// fewer, and a rate that was never sent would be reported as the capacity.
    #[arg(skip)]
    pub exact_rate: bool,
}

fn burstiness(text: &str) -> Result<f64, &'static str> {
    let shape = text.trim().parse().ok();
    shape
        .filter(|shape| (0.01..=1000.0).contains(shape))
        .ok_or("expected a number from 0.01 to 1000")
}

/// In each method, `duration` is that of the run after its warm-up.
impl Timing {
    pub(super) fn check(&self, duration: Duration) -> anyhow::Result<()> {
        ensure!(
            self.burst.is_some() || self.burst_at.or(self.burst_for).is_none(),
            "--burst-at and --burst-for need --burst"
        );
        ensure!(
            self.burst_at.is_none_or(|at| at < duration),
            "--burst-at is not within --duration, so the burst would never come"
        );
        ensure!(
            self.is_steady() || self.concurrency.is_none(),
            "a closed loop has no rate for --burst or --ramp-to to change"
        );
        ensure!(
            self.burstiness.is_none() || self.arrivals == Spacing::Gamma,
            "--burstiness is for --arrivals gamma"
        );
        Ok(())
    }

    pub(super) fn is_steady(&self) -> bool {
        self.burst.or(self.ramp_to).is_none()
    }

    /// Conversations a second, apart from a burst. A closed loop has none.
    pub(super) fn mean_rate(&self) -> Option<f64> {
        let mean = self.rate.midpoint(self.ramp_to.unwrap_or(self.rate));
        self.concurrency.is_none().then_some(mean)
    }

    /// How many conversations an open loop begins, on average.
    pub(super) fn expected_starts(&self, duration: Duration) -> Option<f64> {
        let expected = self.curve(duration).count_by(self.warmup + duration);
        self.concurrency.is_none().then_some(expected)
    }

    /// When an open loop's conversations begin. It is the caller who ends the run.
    pub(super) fn starts(
        &self,
        seed: u64,
        duration: Duration,
    ) -> Box<dyn Iterator<Item = Duration>> {
        let curve = self.curve(duration);
        let stream = |purpose| random(seed, purpose);
        let unscaled: Box<dyn Iterator<Item = f64>> = match self.gaps() {
            None => Box::new((0_u64..).map(|count| count as f64)),
            Some(gaps) if self.exact_rate => {
                let warm = curve.count_by(self.warmup);
                let end = curve.count_by(self.warmup + duration);
                let further = gaps.free(stream(Purpose::FurtherArrivals));
                Box::new(
                    gaps.counted(|| stream(Purpose::WarmUpArrivals), 0.0..warm)
                        .chain(gaps.counted(|| stream(Purpose::Arrivals), warm..end))
                        .chain(further.map(move |at| end + at)),
                )
            }
            Some(gaps) => Box::new(gaps.free(stream(Purpose::Arrivals))),
        };
        let time_of = move |count| curve.time_of(count).filter(|&time| time < LONGEST_RUN);
        Box::new(unscaled.map_while(time_of))
    }

    fn gaps(&self) -> Option<Gaps> {
        match self.arrivals {
            Spacing::Constant => None,
            Spacing::Poisson => Some(Gaps::Exponential),
            Spacing::Gamma => Gaps::gamma(self.burstiness.unwrap_or(USUAL_BURSTINESS)),
        }
    }

    fn curve(&self, duration: Duration) -> Curve {
        let change = |after: Duration, lasting: Duration, from, to| {
            let start = self.warmup + after;
            Change {
                during: start.as_secs_f64()..(start + lasting).as_secs_f64(),
                from,
                to,
            }
        };
        let burst = self.burst.map(|factor| {
            let after = self.burst_at.unwrap_or(duration / 3);
            let lasting = self.burst_for.unwrap_or(duration / 6);
            change(after, lasting, self.rate * factor, self.rate * factor)
        });
        let ramp = (self.ramp_to).map(|to| change(Duration::ZERO, duration, self.rate, to));
        Curve {
            before: self.rate,
            change: burst.or(ramp),
            after: self.ramp_to.unwrap_or(self.rate),
        }
    }

    pub(super) fn facts(&self, duration: Duration) -> Vec<(&'static str, String)> {
        if let Some(users) = self.concurrency {
            return vec![
                ("load", "closed loop".into()),
                ("concurrency", users.to_string()),
            ];
        }
        let mut facts = vec![
            ("load", "open loop".into()),
            ("rate", self.rate.to_string()),
            ("arrivals", format!("{:?}", self.arrivals).to_lowercase()),
        ];
        if self.arrivals == Spacing::Gamma {
            let shape = self.burstiness.unwrap_or(USUAL_BURSTINESS);
            facts.push(("burstiness", shape.to_string()));
        }
        facts.extend(self.ramp_to.map(|rate| ("ramp_to", rate.to_string())));
        if let Some((factor, change)) = self.burst.zip(self.curve(duration).change) {
            let (from, to) = (change.during.start, change.during.end);
            facts.push(("burst", format!("{factor}x from {from:.1} s to {to:.1} s")));
        }
        facts
    }
}
