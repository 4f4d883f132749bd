//! The modelled server's size, and what one step costs it.

use std::time::Duration;

use crate::args::parse;

const MAX_REPLICAS: i64 = 4096;
const MAX_MEMORY_TOKENS: u64 = 1_000_000_000;
const DEAREST_COST: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Server model")]
#[group(id = "server_model")]
pub struct Model {
    /// The most sequences in one replica's batch; further requests queue
    #[arg(long, value_name = "N", default_value = "96", value_parser = parse::count)]
    pub cap: u32,

    /// The most prompt tokens read in one step; 0 reads whole prompts at once
    #[arg(long, value_name = "N", default_value = "2048")]
    chunk: u32,

    /// Engines behind a balancer that picks the one with the fewest open requests
    #[arg(long, value_name = "N", default_value = "1",
          value_parser = clap::value_parser!(u32).range(1..=MAX_REPLICAS))]
    pub replicas: u32,

    /// The most tokens, prompts and answers together, in one replica's batch [default: no limit]
    #[arg(long, value_name = "N",
          value_parser = clap::value_parser!(u64).range(2..=MAX_MEMORY_TOKENS))]
    pub kv_tokens: Option<u64>,

    /// Give each replica a prefix cache of a million tokens, or of as many as are given
    #[arg(long, value_name = "TOKENS", num_args = 0..=1, default_missing_value = "1000000",
          value_parser = clap::value_parser!(u64).range(16..=MAX_MEMORY_TOKENS))]
    pub prefix_cache: Option<u64>,

    /// What decoding costs a step, whatever the batch
    #[arg(long, value_name = "TIME", default_value = "6ms", value_parser = positive_cost)]
    decode_base: Duration,

    /// What each decoding sequence adds
    #[arg(long, value_name = "TIME", default_value = "0.25ms", value_parser = cost)]
    decode_per_sequence: Duration,

    /// What prefill costs a step, whatever the prompts
    #[arg(long, value_name = "TIME", default_value = "2ms", value_parser = cost)]
    prefill_base: Duration,

    /// What each prompt token adds
    #[arg(long, value_name = "TIME", default_value = "0.02ms", value_parser = cost)]
    prefill_per_token: Duration,
}

impl Model {
    pub fn prefill_budget(&self) -> u32 {
        if self.chunk == 0 {
            u32::MAX
        } else {
            self.chunk
        }
    }

    /// Decoding is bound by memory and prefill by arithmetic, so they overlap and the slower one
    /// decides.
    pub fn step(&self, decoding: u32, prefill_tokens: u32) -> Duration {
        let decode = self.decode_base + self.decode_per_sequence * decoding;
        decode.max(self.prefill_base + self.prefill_per_token * prefill_tokens)
    }

    /// The options, for the run's metadata.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let step = format!(
            "max({:?} + {:?} × decoding sequences, {:?} + {:?} × prefill tokens)",
            self.decode_base, self.decode_per_sequence, self.prefill_base, self.prefill_per_token
        );
        let mut settings = vec![
            ("cap", self.cap.to_string()),
            ("chunk", self.chunk.to_string()),
            ("replicas", self.replicas.to_string()),
            ("step", step),
        ];
        settings.extend(self.kv_tokens.map(|n| ("kv_tokens", n.to_string())));
        settings.extend(self.prefix_cache.map(|n| ("prefix_cache", n.to_string())));
        settings
    }
}

/// Unlike other times, a cost needs its unit: a bare 6 would be meant as milliseconds.
fn cost(text: &str) -> Result<Duration, String> {
    let with_unit = if text.trim() == "0" { "0s" } else { text };
    goodput::parse::time(with_unit)
        .ok()
        .filter(|&cost| cost <= DEAREST_COST)
        .ok_or_else(|| "expected a time with its unit, such as 0.25ms, of at most 60s".into())
}

/// A step that took no time would stop the clock.
fn positive_cost(text: &str) -> Result<Duration, String> {
    Some(cost(text)?)
        .filter(|&cost| cost >= Duration::from_micros(10))
        .ok_or_else(|| "must be at least 0.01ms".into())
}
