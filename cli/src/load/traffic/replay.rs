//! `--trace`: the times and lengths of recorded traffic.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;

use super::conversation::{Conversation, Question, Text};
use super::lengths::MAX_TOKENS;
use super::source::PassageIds;
use super::{LONGEST_RUN, within_longest_run};
use crate::args::parse;
use crate::input::{PREFIX_BLOCK_TOKENS, Trace, TraceSurvey, TracedRequest};

/// What a trace decides for itself.
const DECIDED_BY_A_TRACE: [&str; 16] = [
    "rate",
    "concurrency",
    "arrivals",
    "burstiness",
    "ramp_to",
    "burst",
    "prompt_tokens",
    "output_tokens",
    "long_share",
    "long_tokens",
    "prompts",
    "mix",
    "turns",
    "turn_pause",
    "system_prompts",
    "system_tokens",
];

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Recorded traffic")]
pub struct Replay {
    /// Replay the times and lengths of a record log, or of an Azure, Mooncake or BurstGPT trace:
    /// all of it, unless --duration or --requests is given
    #[arg(long, value_name = "FILE", conflicts_with_all = DECIDED_BY_A_TRACE)]
    pub trace: Option<PathBuf>,

    /// Replay the trace this many times as fast [default: 1]
    #[arg(long, value_name = "FACTOR", value_parser = parse::factor)]
    pub speed: Option<f64>,

    #[arg(skip)]
    survey: Option<Arc<TraceSurvey>>,
}

impl Replay {
    /// Reads the trace through once, and gives its warnings.
    pub(super) fn survey(&mut self) -> anyhow::Result<Vec<String>> {
        let Some(path) = &self.trace else {
            return Ok(Vec::new());
        };
        let survey = self.survey.insert(Arc::new(Trace::survey(path)?));
        Ok(survey.warnings.clone())
    }

    pub(super) fn check(&self, warmup: Duration) -> anyhow::Result<()> {
        ensure!(
            self.speed.is_none() || self.trace.is_some(),
            "--speed is for a --trace; other traffic has a --rate"
        );
        let Some(span) = self.span() else {
            return Ok(());
        };
        ensure!(
            span < LONGEST_RUN,
            "at that --speed the trace would last over a century"
        );
        ensure!(
            warmup <= span,
            "the trace lasts {span:.1?} at this speed, so all of it would be --warmup"
        );
        Ok(())
    }

    pub fn speed(&self) -> f64 {
        self.speed.unwrap_or(1.0)
    }

    /// From the first arrival to the last, at this speed.
    pub(super) fn span(&self) -> Option<Duration> {
        Some(at_speed(self.survey.as_ref()?.span, self.speed()))
    }

    pub(super) fn mean_rate(&self) -> Option<f64> {
        Some(self.survey.as_ref()?.requests as f64 / self.span()?.as_secs_f64())
    }

    /// About how many requests arrive in the first `time` of the replay.
    pub(super) fn requests_within(&self, time: Duration) -> Option<f64> {
        let share = time.div_duration_f64(self.span()?).min(1.0);
        Some(self.survey.as_ref()?.requests as f64 * share)
    }

    pub(super) fn facts(&self) -> Option<Vec<(&'static str, String)>> {
        let (path, survey) = self.trace.as_ref().zip(self.survey.as_ref())?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (requests, seconds) = (survey.requests, survey.span.as_secs_f64());
        Some(vec![
            ("load", "open loop".into()),
            ("trace", format!("{name}: {requests} in {seconds:.0} s")),
            ("speed", self.speed().to_string()),
        ])
    }

    /// The trace's requests, tokens in and tokens out, which set it apart from another.
    pub fn totals(&self) -> Option<[u64; 3]> {
        let survey = self.survey.as_ref()?;
        Some([survey.requests, survey.input_tokens, survey.output_tokens])
    }

    pub(super) fn open(&self) -> anyhow::Result<Option<Replayer>> {
        let trace = self.trace.as_deref().map(Trace::open).transpose()?;
        Ok(trace.map(|trace| Replayer {
            trace,
            speed: self.speed(),
            ids: PassageIds::fresh(),
            shortened: 0,
        }))
    }
}

fn at_speed(time: Duration, speed: f64) -> Duration {
    within_longest_run(time.as_secs_f64() / speed)
}

/// A trace that is being read, one request at a time.
pub struct Replayer {
    trace: Trace,
    speed: f64,
    ids: PassageIds,
    /// Requests with a length above [`MAX_TOKENS`].
    pub shortened: u64,
}

impl Replayer {
    pub fn next(&mut self) -> anyhow::Result<Option<(Duration, Conversation)>> {
        let request = self.trace.next().transpose()?;
        Ok(request.map(|request| (at_speed(request.at, self.speed), self.conversation(request))))
    }

    fn conversation(&mut self, request: TracedRequest) -> Conversation {
        let lengths = [request.input_tokens, request.output_tokens];
        self.shortened += u64::from(lengths.iter().any(|&tokens| tokens > MAX_TOKENS.into()));
        let [mut left, answer_tokens] = lengths.map(|n| n.clamp(1, MAX_TOKENS.into()) as u32);
        let mut passages = Vec::new();
        for &id in &request.prefix_ids {
            let tokens = left.min(PREFIX_BLOCK_TOKENS as u32);
            left -= tokens;
            passages.push(self.ids.shared(id, tokens));
        }
        passages.push(self.ids.unique(left));
        passages.retain(|passage| passage.tokens > 0);
        Conversation {
            class: request.class,
            streamed: request.streamed,
            system: None,
            questions: vec![Question {
                text: Text::Synthetic(passages),
                answer_tokens,
            }],
        }
    }
}
