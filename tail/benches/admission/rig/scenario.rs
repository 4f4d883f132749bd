use std::time::Duration;

use clap::Parser;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp, LogNormal};

use crate::engine::Model;

pub const FLOOD_AT: f64 = 20.0;

/// A server and its traffic. Lengths and arrivals are distributed as `goodput sim`'s defaults.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// The server, as flags of `goodput sim`.
    pub flags: String,
    pub rate: f64,
    pub seconds: f64,
    /// Requests that arrive earlier are played, but not counted.
    pub counted_from: f64,
    pub change: Change,
    pub odd: Odd,
    pub batch_share: f64,
    pub bursts: Option<Bursts>,
}

/// The full rate `lasts` for so many seconds at the end of `every` period. Only a share of it comes
/// `between`.
#[derive(Clone, Copy, Debug)]
pub struct Bursts {
    pub lasts: f64,
    pub every: f64,
    pub between: f64,
}

impl Bursts {
    fn has_arrival_at(self, at: f64) -> bool {
        let draw = (at * 1e5).fract();
        at % self.every > self.every - self.lasts || draw < self.between
    }
}

/// One tenant's requests, which are counted apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Odd {
    None,
    /// This share of requests has a prompt of this many tokens.
    HugePrompts(f64, u32),
    /// One request in five is read at five tokens a second.
    SlowReaders,
    /// This share of the rate is a flood that starts at [`FLOOD_AT`], and perhaps has its own name.
    Flood {
        share: f64,
        is_named: bool,
    },
}

/// What happens to the server's speed. The model keeps a time of its own, which runs faster or slower.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    None,
    Speed { at: f64, factor: f64 },
    Frozen { at: f64, until: f64 },
}

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub at: Duration,
    pub prompt: u32,
    pub output: u32,
    pub is_batch: bool,
    pub is_odd: bool,
    pub reads_slowly: bool,
}

impl Scenario {
    pub fn new(flags: &str, rate: f64, seconds: f64) -> Self {
        Self {
            flags: flags.to_owned(),
            rate,
            seconds,
            counted_from: 0.0,
            change: Change::None,
            odd: Odd::None,
            batch_share: 0.0,
            bursts: None,
        }
    }

    /// Bursts of so many `times` the capacity, for so many seconds of every 20, in a load of 30%.
    pub fn in_bursts(flags: &str, capacity: f64, (times, lasts): (f64, f64), seconds: f64) -> Self {
        let between = 0.3 / times;
        Self {
            bursts: Some(Bursts {
                lasts,
                every: 20.0,
                between,
            }),
            ..Self::new(flags, times * capacity, seconds)
        }
    }

    pub(super) fn model(&self) -> Model {
        #[derive(Parser)]
        struct Flags {
            #[command(flatten)]
            model: Model,
        }
        Flags::parse_from(["sim"].into_iter().chain(self.flags.split_whitespace())).model
    }

    pub(super) fn arrivals(&self, seed: u64) -> impl Iterator<Item = Arrival> + use<> {
        const SIGMA: f64 = 0.6;
        let outputs = LogNormal::new(220f64.ln() - SIGMA * SIGMA / 2.0, SIGMA).unwrap();
        let gaps = Exp::new(self.rate).unwrap();
        let (odd, batch_share, seconds) = (self.odd, self.batch_share, self.seconds);
        let (mut random, mut at) = (ChaCha8Rng::seed_from_u64(seed), 0.0);
        let all = std::iter::from_fn(move || {
            at += random.sample(gaps);
            let (usual, draw) = (random.random_range(300..=1700), random.random::<f64>());
            let (is_odd, prompt) = match odd {
                Odd::HugePrompts(share, tokens) if draw < share => (true, tokens),
                Odd::Flood { share, .. } => (draw < share, usual),
                _ => (odd == Odd::SlowReaders && draw < 0.2, usual),
            };
            (at < seconds).then(|| Arrival {
                at: Duration::from_secs_f64(at),
                prompt,
                output: (random.sample(outputs).round() as u32).max(1),
                is_batch: random.random_bool(batch_share),
                is_odd,
                reads_slowly: is_odd && odd == Odd::SlowReaders,
            })
        });
        let is_flood = matches!(odd, Odd::Flood { .. });
        let bursts = self.bursts;
        all.filter(move |it| !(is_flood && it.is_odd && it.at.as_secs_f64() < FLOOD_AT))
            .filter(move |it| bursts.is_none_or(|b| b.has_arrival_at(it.at.as_secs_f64())))
    }
}

impl Change {
    pub(super) fn server_time(self, real: Duration) -> Duration {
        let time = real.as_secs_f64();
        Duration::from_secs_f64(match self {
            Self::Speed { at, factor } if time > at => at + (time - at) * factor,
            Self::Frozen { at, until } if time > at => at + (time - until).max(0.0),
            _ => return real,
        })
    }

    pub(super) fn real_time(self, server: Duration) -> Duration {
        let time = server.as_secs_f64();
        Duration::from_secs_f64(match self {
            Self::Speed { at, factor } if time > at => at + (time - at) / factor,
            Self::Frozen { at, until } if time >= at => until + (time - at),
            _ => return server,
        })
    }
}
