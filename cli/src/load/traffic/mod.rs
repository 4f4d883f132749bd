//! The requests of one run: when they come and what they ask.
//!
//! All traffic is a series of conversations, of which a lone request is the shortest. `timing` or
//! a trace says when each begins, and `source` what it says. The [`Agenda`] joins the two, and adds
//! the turns and the closed loop's requests that must wait for an answer.

mod agenda;
mod arrivals;
mod content;
mod conversation;
mod lengths;
mod mix;
mod prompt_file;
mod replay;
mod source;
mod timing;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

pub use self::agenda::{Agenda, Sent};
pub use self::content::Content;
pub use self::conversation::{Passage, Text, Turn};
pub use self::lengths::{Lengths, MAX_TOKENS, parse_tokens};
pub use self::prompt_file::{LIMIT_FIELDS, Message, Prompt, PromptFile, texts_of};
use self::replay::Replay;
use self::timing::Timing;
use crate::render::format::count;

/// The most requests that one run may be expected to send, since its report holds them all.
pub const MAX_REQUESTS: u64 = 10_000_000;

const USUAL_DURATION: Duration = Duration::from_secs(60);
/// A century, which keeps every sum of times far from overflow.
const LONGEST_RUN: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

fn within_longest_run(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).map_or(LONGEST_RUN, |time| time.min(LONGEST_RUN))
}

/// The options that describe traffic. One seed gives `sim` and `bench` the same load.
#[derive(Debug, Clone, clap::Args)]
pub struct Traffic {
    #[command(flatten)]
    pub timing: Timing,

    /// Decides the times and the lengths; synthetic words are new in each run
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u64,

    #[command(flatten)]
    pub content: Content,

    #[command(flatten)]
    pub replay: Replay,
}

/// What a stream of random numbers is for. With one each, changing one option of a run leaves
/// its other random choices as they were.
#[derive(Debug, Clone, Copy)]
pub enum Purpose {
    Arrivals,
    PromptLengths,
    OutputLengths,
    LongPrompts,
    PromptOrder,
    WarmUpArrivals,
    FurtherArrivals,
    Classes,
    SystemPrompts,
    Reasoning,
}

pub fn random(seed: u64, purpose: Purpose) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(purpose as u64);
    random
}

impl Traffic {
    /// The files that the options name.
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.content.prompts.iter().chain(&self.replay.trace)
    }

    /// Reads those files, so that a fault in one is found before anything is sent. Gives warnings.
    pub fn read_inputs(&mut self) -> anyhow::Result<Vec<String>> {
        let mut warnings = [self.content.read_prompts()?, self.replay.survey()?].concat();
        warnings.extend(self.content.warning());
        warnings.extend(self.short_trace_warning());
        Ok(warnings)
    }

    fn short_trace_warning(&self) -> Option<String> {
        let asked = self.timing.requests?;
        let held = self.replay.requests_within(self.replay.span()?)?.round() as u64;
        (held < asked).then(|| {
            let (held, asked) = (count(held), count(asked));
            format!("The trace ends after {held} of the {asked} that --requests asks for.")
        })
    }

    /// Refuses combinations that no single option shows to be wrong.
    pub fn check(&self) -> anyhow::Result<()> {
        self.timing.check(self.expected_duration())?;
        self.content.check()?;
        self.replay.check(self.timing.warmup)?;
        ensure!(
            self.expected_duration() < LONGEST_RUN,
            "at that rate, --requests would take over a century"
        );
        let expected = self.expected_requests().unwrap_or(0.0);
        let advice = match self.replay.trace {
            Some(_) => "replay a part of the trace with --duration",
            None => "lower --rate or --duration",
        };
        ensure!(
            expected <= MAX_REQUESTS as f64,
            "that is about {expected:.0} requests, and the most for one run is {}: {advice}",
            count(MAX_REQUESTS)
        );
        Ok(())
    }

    /// Whether anything says how long the run is.
    pub fn has_length(&self) -> bool {
        let timing = &self.timing;
        timing.duration.is_some() || timing.requests.is_some() || self.replay.trace.is_some()
    }

    /// When conversations stop beginning, unless only a count or the trace's end stops them.
    fn end(&self) -> Option<Duration> {
        let usual = (!self.has_length()).then_some(USUAL_DURATION);
        Some(self.timing.warmup + self.timing.duration.or(usual)?)
    }

    /// About how long conversations keep beginning, after the warm-up.
    pub fn expected_duration(&self) -> Duration {
        let timing = &self.timing;
        let of_the_count = timing
            .requests
            .and_then(|requests| Some(within_longest_run(requests as f64 / self.expected_rate()?)));
        let of_the_trace = self.replay.span();
        let of_the_trace = of_the_trace.map(|span| span.saturating_sub(timing.warmup));
        let limits = [timing.duration, of_the_count, of_the_trace];
        limits.into_iter().flatten().min().unwrap_or(USUAL_DURATION)
    }

    /// Requests a second, apart from a burst. A closed loop has none.
    fn expected_rate(&self) -> Option<f64> {
        let synthetic = || Some(self.timing.mean_rate()? * self.content.mean_turns());
        self.replay.mean_rate().or_else(synthetic)
    }

    /// How many requests are sent on average, unless that depends on the server.
    pub fn expected_requests(&self) -> Option<f64> {
        let duration = self.expected_duration();
        let synthetic = || Some(self.timing.expected_starts(duration)? * self.content.mean_turns());
        let traced = self.replay.requests_within(self.timing.warmup + duration);
        traced.or_else(synthetic)
    }

    /// The requests a second that a finished run was offered. A closed loop has none.
    pub fn offered_rate(&self, sent: &Sent) -> Option<f64> {
        let seconds = match self.replay.trace {
            Some(_) if self.timing.requests == Some(sent.requests) => {
                (sent.last_start - self.timing.warmup).as_secs_f64()
            }
            Some(_) => self.expected_duration().as_secs_f64(),
            None => sent.conversations as f64 / self.timing.mean_rate()?,
        };
        Some(sent.requests as f64 / seconds).filter(|rate| rate.is_finite() && *rate > 0.0)
    }

    /// Whether the prompt file has run out, in this run or an earlier one.
    pub fn has_repeated(&self, sent: &Sent) -> bool {
        (self.content.file.as_ref()).is_some_and(|file| sent.entries_used > file.entries.len())
    }

    /// Whether load is the same from start to end, so that a run stands for any longer one.
    pub fn is_steady(&self) -> bool {
        self.replay.trace.is_none() && self.timing.is_steady()
    }

    /// The options, for the run's metadata.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let time = |time| humantime::format_duration(time).to_string();
        let mut facts = self.replay.facts().unwrap_or_else(|| {
            let timing = self.timing.facts(self.expected_duration());
            [timing, self.content.facts()].concat()
        });
        let (warmup, requests) = (self.timing.warmup, self.timing.requests);
        facts.extend(self.end().map(|end| ("duration", time(end - warmup))));
        facts.extend(requests.map(|requests| ("requests", requests.to_string())));
        facts.extend([("warmup", time(warmup)), ("seed", self.seed.to_string())]);
        facts
    }
}
