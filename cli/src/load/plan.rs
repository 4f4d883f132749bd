//! Which runs to make: one, a sweep, or a search for capacity.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::ensure;
use serde::Serialize;

use super::search::Search;
use super::traffic::{Lengths, MAX_REQUESTS, Traffic, parse_tokens};
use crate::args::parse;

/// How long a capacity is meant to hold.
pub const HOUR: Duration = Duration::from_secs(3600);
const LONG_RUN_REQUESTS: u64 = 1_000_000;
const MAX_SWEEP_RUNS: usize = 100;
/// How far above its starting load a search goes.
const MAX_GROWTH: f64 = 1024.0;
/// A search does not go down to rates at which a run would have fewer requests.
const FEWEST_REQUESTS: f64 = 5.0;
/// How far below its starting speed a search goes, where each halving doubles a run's real time.
const MAX_REAL_SLOWING: f64 = 16.0;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sweeps and capacity")]
pub struct PlanArgs {
    /// One run for each value of rate, concurrency, speed, prompt-tokens or output-tokens: rate=2,4,8
    #[arg(long, value_name = "WHAT=VALUES", conflicts_with = "capacity")]
    sweep: Option<Sweep>,

    /// Find the highest rate that holds the target, starting from --rate; or the highest
    /// --concurrency, or the highest --speed of a trace
    #[arg(long)]
    capacity: bool,

    /// How closely the search brackets the capacity
    #[arg(long, value_name = "SHARE", default_value = "5%", requires = "capacity",
          value_parser = parse::share)]
    precision: f64,

    /// Also say how many replicas this many requests a second would need
    #[arg(long, value_name = "RATE", requires = "capacity", value_parser = parse::positive)]
    pub peak: Option<f64>,
}

/// What differs between the runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    Rate,
    Concurrency,
    Speed,
    PromptTokens,
    OutputTokens,
}

impl Axis {
    const ALL: [Self; 5] = [
        Self::Rate,
        Self::Concurrency,
        Self::Speed,
        Self::PromptTokens,
        Self::OutputTokens,
    ];

    pub fn apply(self, value: f64, traffic: &Traffic) -> Traffic {
        let mut traffic = traffic.clone();
        traffic.timing.exact_rate = true;
        let (timing, content) = (&mut traffic.timing, &mut traffic.content);
        match self {
            Self::Rate => timing.rate = value,
            Self::Concurrency => timing.concurrency = Some(value as u32),
            Self::Speed => traffic.replay.speed = Some(value),
            Self::PromptTokens => content.prompt_tokens = Lengths::Fixed(value as u32),
            Self::OutputTokens => {
                content.output_tokens = Some(Lengths::Fixed(value as u32));
            }
        }
        traffic
    }

    pub fn unit(self, has_conversations: bool) -> &'static str {
        match self {
            Self::Rate if has_conversations => "conversations a second",
            Self::Rate => "requests a second",
            Self::Concurrency if has_conversations => "concurrent conversations",
            Self::Concurrency => "concurrent requests",
            Self::Speed => "times the trace's speed",
            Self::PromptTokens => "prompt tokens",
            Self::OutputTokens => "output tokens",
        }
    }

    /// Refuses traffic on which this axis would change nothing, or only a part.
    fn check(self, traffic: &Traffic) -> anyhow::Result<()> {
        let (timing, content) = (&traffic.timing, &traffic.content);
        let mut mix = content.mix.iter();
        let obstacle = match self {
            Self::Speed if traffic.replay.trace.is_some() => None,
            Self::Speed => Some("only a --trace has a speed"),
            _ if traffic.replay.trace.is_some() => Some("of a trace, only the speed can be varied"),
            Self::Rate if timing.concurrency.is_some() => {
                Some("a closed loop has no rate, so leave out --concurrency")
            }
            Self::Rate if timing.ramp_to.is_some() => {
                Some("a ramp has no one rate, so leave out --ramp-to")
            }
            Self::Rate | Self::Concurrency => None,
            Self::PromptTokens if content.file.is_some() => Some("--prompts has its own lengths"),
            Self::PromptTokens => (mix.any(|part| part.prompt_tokens.is_some()))
                .then_some("a class of --mix has its own lengths"),
            Self::OutputTokens => (mix.any(|part| part.output_tokens.is_some()))
                .then_some("a class of --mix has its own lengths"),
        };
        obstacle.map_or(Ok(()), |why| anyhow::bail!("cannot vary {self}: {why}"))
    }

    fn parse_value(self, text: &str) -> Result<f64, String> {
        match self {
            Self::Rate => parse::positive(text),
            Self::Speed => parse::factor(text),
            Self::Concurrency => parse::count(text).map(f64::from),
            Self::PromptTokens | Self::OutputTokens => parse_tokens(text).map(f64::from),
        }
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rate => "rate",
            Self::Concurrency => "concurrency",
            Self::Speed => "speed",
            Self::PromptTokens => "prompt-tokens",
            Self::OutputTokens => "output-tokens",
        })
    }
}

#[derive(Debug, Clone)]
pub struct Sweep {
    pub axis: Axis,
    /// Rising, so that an overload cannot spill into a lighter run.
    pub values: Vec<f64>,
}

impl FromStr for Sweep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, values) = text
            .split_once('=')
            .ok_or("expected a list such as rate=2,4,8")?;
        let name = name.trim().to_lowercase().replace('_', "-");
        let axis = Axis::ALL
            .into_iter()
            .find(|axis| axis.to_string() == name)
            .ok_or("only rate, concurrency, speed, prompt-tokens and output-tokens can be swept")?;
        let values = values.split(',').map(|value| axis.parse_value(value));
        let mut values = values.collect::<Result<Vec<_>, _>>()?;
        values.sort_by(f64::total_cmp);
        values.dedup();
        if values.len() > MAX_SWEEP_RUNS {
            return Err(format!("a sweep has at most {MAX_SWEEP_RUNS} values"));
        }
        Ok(Self { axis, values })
    }
}

#[derive(Debug)]
pub enum Plan {
    Single,
    Sweep(Sweep),
    Capacity(Axis, Search),
}

impl PlanArgs {
    /// `max_open` is the most requests that may be open at once.
    pub fn plan(&self, traffic: &Traffic, max_open: u32, is_virtual: bool) -> anyhow::Result<Plan> {
        let check = |traffic: &Traffic| {
            let users = traffic.timing.concurrency.unwrap_or(0);
            ensure!(
                users <= max_open,
                "a concurrency of {users} is above --max-open {max_open}"
            );
            traffic.check()
        };
        if let Some(sweep) = &self.sweep {
            sweep.axis.check(traffic)?;
            for &value in &sweep.values {
                check(&sweep.axis.apply(value, traffic))?;
            }
            return Ok(Plan::Sweep(sweep.clone()));
        }
        check(traffic)?;
        if !self.capacity {
            return Ok(Plan::Single);
        }
        let (axis, start, lowest, highest) = bounds(traffic, max_open, is_virtual);
        axis.check(traffic)?;
        let range = lowest..=f64::min(highest, start * MAX_GROWTH);
        let search = Search::new(start, range, axis == Axis::Concurrency, self.precision);
        Ok(Plan::Capacity(axis, search))
    }
}

/// What a search varies, where it starts, and its lowest and highest value.
fn bounds(traffic: &Traffic, max_open: u32, is_virtual: bool) -> (Axis, f64, f64, f64) {
    let (timing, replay) = (&traffic.timing, &traffic.replay);
    if let Some(users) = timing.concurrency {
        return (Axis::Concurrency, users.into(), 1.0, max_open.into());
    }
    let slowing = if is_virtual {
        MAX_GROWTH
    } else {
        MAX_REAL_SLOWING
    };
    if replay.trace.is_some() {
        let speed = replay.speed();
        let lowest = Search::shorten(speed / slowing);
        return (Axis::Speed, speed, lowest, f64::INFINITY);
    }
    if timing.requests.is_some() {
        let lowest = Search::shorten(timing.rate / slowing);
        return (Axis::Rate, timing.rate, lowest, f64::INFINITY);
    }
    let lowest = FEWEST_REQUESTS / traffic.expected_duration().as_secs_f64();
    let lowest = if is_long_run(traffic, is_virtual) {
        Search::shorten(FEWEST_REQUESTS / HOUR.as_secs_f64())
    } else {
        (lowest * 1e3).ceil() / 1e3
    };
    let room = MAX_REQUESTS as f64 / traffic.expected_requests().unwrap_or(1.0);
    let highest = (room * timing.rate).floor();
    (Axis::Rate, timing.rate, lowest, highest)
}

/// Whether a search makes its runs an hour long. It does if that is cheap and nothing says otherwise.
pub fn is_long_run(traffic: &Traffic, is_virtual: bool) -> bool {
    is_virtual && traffic.is_steady() && !traffic.has_length()
}

/// A duration in whole minutes with room over the `seconds` that are needed, if that is longer than
/// the run's own.
pub fn longer(traffic: &Traffic, seconds: f64, is_virtual: bool) -> Option<Duration> {
    // The need is worked out from a short run, whose requests were quicker.
    const ROOM: f64 = 1.25;
    let now = traffic.expected_duration().as_secs_f64();
    let most_hours = if is_virtual { 24.0 } else { 1.0 };
    let fits = now * MAX_REQUESTS as f64 / traffic.expected_requests().unwrap_or(1.0);
    let most_minutes = (most_hours * HOUR.as_secs_f64()).min(fits) / 60.0;
    let minutes = (ROOM * seconds / 60.0).ceil().min(most_minutes.floor());
    (minutes * 60.0 > now).then(|| Duration::from_secs_f64(minutes * 60.0))
}

/// Makes the run an hour long, or as much of one as a million requests take.
pub fn lengthen(traffic: &mut Traffic) {
    let usual = traffic.expected_duration();
    match traffic.expected_requests() {
        Some(requests) => {
            let seconds = usual.as_secs_f64() * LONG_RUN_REQUESTS as f64 / requests;
            let longest = Duration::from_secs(seconds as u64);
            traffic.timing.duration = Some(longest.clamp(usual, HOUR));
        }
        None => {
            traffic.timing.duration = Some(HOUR);
            traffic.timing.requests = Some(LONG_RUN_REQUESTS);
        }
    }
}
