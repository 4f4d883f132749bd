//! The requests of one run: when they come and how long they are.

use std::time::Duration;

use anyhow::ensure;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::arrivals::{Burst, Spacing, counted_poisson, poisson, scale};
use super::lengths::{Lengths, parse_tokens};
use crate::args::parse;

/// The most requests that one run may be expected to send, since its report holds them all.
pub const MAX_REQUESTS: u64 = 10_000_000;

/// The options that describe traffic. One seed gives `sim` and `bench` the same requests.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Traffic")]
pub struct Traffic {
    /// Requests a second, sent on schedule whatever the server does (an open loop)
    #[arg(long, default_value = "4", value_parser = parse::positive)]
    pub rate: f64,

    /// Keep N requests open instead (a closed loop, which hides queueing)
    #[arg(long, value_name = "N", value_parser = parse::count,
          conflicts_with_all = ["rate", "arrivals", "burst"])]
    pub concurrency: Option<u32>,

    /// How long requests keep arriving, after the warm-up
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse::positive_time)]
    pub duration: Duration,

    /// Traffic sent first and kept out of the figures
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse::time)]
    pub warmup: Duration,

    /// How arrivals are spaced
    #[arg(long, value_name = "KIND", default_value = "poisson")]
    arrivals: Spacing,

    /// Multiply the rate for a while, such as 3x
    #[arg(long, value_name = "FACTOR", value_parser = parse::factor)]
    burst: Option<f64>,

    /// When the burst starts, after the warm-up [default: a third of the duration]
    #[arg(long, value_name = "TIME", requires = "burst", value_parser = parse::time)]
    burst_at: Option<Duration>,

    /// How long the burst lasts [default: a sixth of the duration]
    #[arg(long, value_name = "TIME", requires = "burst", value_parser = parse::positive_time)]
    burst_for: Option<Duration>,

    /// Prompt lengths: 512 (fixed), 300..1700 (uniform) or mean=800[,sigma=0.6] (log-normal)
    #[arg(long, value_name = "LENGTHS", default_value = "300..1700")]
    pub prompt_tokens: Lengths,

    /// Answer lengths, written the same way
    #[arg(long, value_name = "LENGTHS", default_value = "mean=220")]
    pub output_tokens: Lengths,

    /// The share of requests that have a long prompt, such as 5%
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = parse::share)]
    long_share: f64,

    /// The length of a long prompt
    #[arg(long, value_name = "N", default_value = "16000", value_parser = parse_tokens)]
    long_tokens: u32,

    /// Decides every random choice
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u64,

    /// Whether Poisson arrivals number just rate × duration. A short run may otherwise draw a third
    /// fewer, and a rate that was never sent would be reported as the capacity.
    #[arg(skip)]
    pub exact_rate: bool,
}

/// The size of one request, in tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub prompt: u32,
    pub output: u32,
}

/// What a stream of random numbers is for. With one each, changing one option of a run leaves
/// its other random choices as they were.
#[derive(Debug, Clone, Copy)]
pub enum Purpose {
    Arrivals,
    PromptLengths,
    OutputLengths,
    LongPrompts,
    PromptText,
    WarmUpArrivals,
}

impl Traffic {
    /// Refuses combinations that no single option shows to be wrong.
    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.burst_at.is_none_or(|at| at < self.duration),
            "--burst-at is not within --duration, so the burst would never come"
        );
        ensure!(
            self.burst.is_none() || self.concurrency.is_none(),
            "a closed loop has no rate for --burst to multiply"
        );
        let expected = self.expected_requests();
        ensure!(
            self.concurrency.is_some() || expected <= MAX_REQUESTS as f64,
            "that is about {expected:.0} requests, and the most for one run is {MAX_REQUESTS}: \
             lower --rate or --duration"
        );
        Ok(())
    }

    /// How many requests an open loop sends, on average.
    pub fn expected_requests(&self) -> f64 {
        let end = self.end().as_secs_f64();
        let extra = self.burst().map_or(0.0, |Burst { factor, during }| {
            (factor - 1.0) * (during.end.min(end) - during.start)
        });
        self.rate * (end + extra)
    }

    /// When arrivals stop, from the start of the run.
    pub fn end(&self) -> Duration {
        self.warmup + self.duration
    }

    pub fn random(&self, purpose: Purpose) -> ChaCha8Rng {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(purpose as u64);
        random
    }

    /// The arrivals that are fixed in advance: all those of an open loop, or the first request of
    /// each of a closed loop's users.
    pub fn schedule(&self) -> Box<dyn Iterator<Item = Duration>> {
        if let Some(users) = self.concurrency {
            return Box::new((0..users).map(|_| Duration::ZERO));
        }
        let unscaled: Box<dyn Iterator<Item = f64>> = match self.arrivals {
            Spacing::Constant => Box::new((0..).map(f64::from)),
            Spacing::Poisson if self.exact_rate => {
                let counted = |purpose, span| counted_poisson(|| self.random(purpose), span);
                let in_warmup = self.rate * self.warmup.as_secs_f64();
                let measured = counted(Purpose::Arrivals, in_warmup..self.expected_requests());
                Box::new(counted(Purpose::WarmUpArrivals, 0.0..in_warmup).chain(measured))
            }
            Spacing::Poisson => Box::new(poisson(self.random(Purpose::Arrivals))),
        };
        let (rate, burst, end) = (self.rate, self.burst(), self.end());
        let scaled = unscaled.map_while(move |at| scale(at, rate, burst.as_ref()));
        Box::new(scaled.take_while(move |&at| at < end))
    }

    pub fn shapes(&self) -> Shapes {
        Shapes {
            traffic: self.clone(),
            prompts: self.random(Purpose::PromptLengths),
            outputs: self.random(Purpose::OutputLengths),
            long: self.random(Purpose::LongPrompts),
        }
    }

    fn burst(&self) -> Option<Burst> {
        let start = self.warmup + self.burst_at.unwrap_or(self.duration / 3);
        let end = start + self.burst_for.unwrap_or(self.duration / 6);
        Some(Burst {
            factor: self.burst?,
            during: start.as_secs_f64()..end.as_secs_f64(),
        })
    }

    /// The options, for the run's metadata. Those of the prompts are in [`Self::prompt_facts`].
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let time = |time| humantime::format_duration(time).to_string();
        let mut facts = match self.concurrency {
            Some(users) => vec![
                ("load", "closed loop".into()),
                ("concurrency", users.to_string()),
            ],
            None => vec![
                ("load", "open loop".into()),
                ("rate", self.rate.to_string()),
                ("arrivals", format!("{:?}", self.arrivals).to_lowercase()),
            ],
        };
        if let Some(Burst { factor, during }) = self.burst() {
            let (from, to) = (during.start, during.end);
            facts.push(("burst", format!("{factor}x from {from:.1} s to {to:.1} s")));
        }
        facts.extend([
            ("duration", time(self.duration)),
            ("warmup", time(self.warmup)),
            ("seed", self.seed.to_string()),
            ("output_tokens", self.output_tokens.to_string()),
        ]);
        facts
    }

    /// The options that decide the lengths of synthetic prompts.
    pub fn prompt_facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = vec![("prompt_tokens", self.prompt_tokens.to_string())];
        if self.long_share > 0.0 {
            facts.push(("long_share", self.long_share.to_string()));
            facts.push(("long_tokens", self.long_tokens.to_string()));
        }
        facts
    }
}

/// The sizes of a run's requests, in the order of their arrival.
#[derive(Debug)]
pub struct Shapes {
    traffic: Traffic,
    prompts: ChaCha8Rng,
    outputs: ChaCha8Rng,
    long: ChaCha8Rng,
}

impl Shapes {
    pub fn draw(&mut self) -> Shape {
        let usual = self.traffic.prompt_tokens.sample(&mut self.prompts);
        let is_long = self.long.random::<f64>() < self.traffic.long_share;
        Shape {
            prompt: if is_long {
                self.traffic.long_tokens
            } else {
                usual
            },
            output: self.traffic.output_tokens.sample(&mut self.outputs),
        }
    }
}
