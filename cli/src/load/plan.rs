//! Which runs to make: one, a sweep, or a search for capacity.

use std::fmt;
use std::str::FromStr;

use anyhow::{bail, ensure};
use serde::Serialize;

use super::lengths::{Lengths, parse_tokens};
use super::search::Search;
use super::{MAX_REQUESTS, Traffic};
use crate::args::parse;

const MAX_SWEEP_RUNS: usize = 100;
/// How far above its starting load a search goes.
const MAX_GROWTH: f64 = 1024.0;
/// A search does not go down to rates at which a run would have fewer requests.
const FEWEST_REQUESTS: f64 = 5.0;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sweeps and capacity")]
pub struct PlanArgs {
    /// One run for each value of rate, concurrency, prompt-tokens or output-tokens: rate=2,4,8
    #[arg(long, value_name = "WHAT=VALUES", conflicts_with = "capacity")]
    sweep: Option<Sweep>,

    /// Find the highest rate that holds the target, starting from --rate (or from --concurrency)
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
    PromptTokens,
    OutputTokens,
}

impl Axis {
    const ALL: [Self; 4] = [
        Self::Rate,
        Self::Concurrency,
        Self::PromptTokens,
        Self::OutputTokens,
    ];

    pub fn apply(self, value: f64, traffic: &Traffic) -> Traffic {
        let mut traffic = traffic.clone();
        traffic.exact_rate = true;
        match self {
            Self::Rate => traffic.rate = value,
            Self::Concurrency => traffic.concurrency = Some(value as u32),
            Self::PromptTokens => traffic.prompt_tokens = Lengths::Fixed(value as u32),
            Self::OutputTokens => traffic.output_tokens = Lengths::Fixed(value as u32),
        }
        traffic
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Rate => "requests a second",
            Self::Concurrency => "concurrent requests",
            Self::PromptTokens => "prompt tokens",
            Self::OutputTokens => "output tokens",
        }
    }

    fn parse_value(self, text: &str) -> Result<f64, String> {
        match self {
            Self::Rate => parse::positive(text),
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
            .ok_or("only rate, concurrency, prompt-tokens and output-tokens can be swept")?;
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
    pub fn swept(&self) -> Option<Axis> {
        self.sweep.as_ref().map(|sweep| sweep.axis)
    }

    /// `max_open` is the most requests that may be open at once.
    pub fn plan(&self, traffic: &Traffic, max_open: u32) -> anyhow::Result<Plan> {
        let check = |traffic: &Traffic| {
            let users = traffic.concurrency.unwrap_or(0);
            ensure!(
                users <= max_open,
                "a concurrency of {users} is above --max-open {max_open}"
            );
            traffic.check()
        };
        if let Some(sweep) = &self.sweep {
            if sweep.axis == Axis::Rate && traffic.concurrency.is_some() {
                bail!("a closed loop has no rate to sweep: leave out --concurrency");
            }
            for &value in &sweep.values {
                check(&sweep.axis.apply(value, traffic))?;
            }
            return Ok(Plan::Sweep(sweep.clone()));
        }
        check(traffic)?;
        if !self.capacity {
            return Ok(Plan::Single);
        }
        let (axis, start, lowest, highest) = match traffic.concurrency {
            Some(users) => (Axis::Concurrency, users.into(), 1.0, max_open.into()),
            None => {
                let lowest = FEWEST_REQUESTS / traffic.duration.as_secs_f64();
                let highest = MAX_REQUESTS as f64 / traffic.expected_requests() * traffic.rate;
                (
                    Axis::Rate,
                    traffic.rate,
                    (lowest * 1e3).ceil() / 1e3,
                    highest.floor(),
                )
            }
        };
        let range = lowest..=f64::min(highest, start * MAX_GROWTH);
        Ok(Plan::Capacity(
            axis,
            Search::new(start, range, axis != Axis::Rate, self.precision),
        ))
    }
}
