//! What is known of one request that has ended.

mod line;
mod timestamp;
mod trace_id;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub(crate) use line::Line;
pub(crate) use trace_id::TraceId;

use super::objective::Part;
use crate::{Finish, Objective, Outcome, stage};

// In bytes.
pub(crate) const USUAL_TOKEN: usize = 4;
/// About how many bytes a model writes around a tool call's name and arguments, such as `<tool_call>`
/// and the keys of its JSON. An engine counts their tokens, but never streams them.
#[cfg(feature = "http")]
pub(crate) const CALL_FRAMING: usize = 48;
pub(crate) const SHORTEST_MEAN_TOKEN: f64 = 2.0;
pub(crate) const LONGEST_MEAN_TOKEN: f64 = 8.0;

/// Chunks of one token seldom have room for more than this many each, in prose or in code.
pub(crate) const PLAINLY_PACKED: f64 = 1.4;

/// By how much a stream's `longest` gap is longer than its usual one, if it stands out as a stall. The
/// other gaps between its `chunks` took `others` in all.
pub(crate) fn stall_excess(longest: f64, others: f64, chunks: u64) -> Option<f64> {
    const STALL_TO_GAP: f64 = 5.0;
    let usual = others / chunks.saturating_sub(2).max(1) as f64;
    (longest > STALL_TO_GAP * usual).then_some(longest - usual)
}

/// The times, counts and outcome of one request: all that the judge reads.
///
/// A monitor makes one for every request. One can also be read with serde, from a line of a record
/// log, or built by hand. It never holds a prompt or generated text.
///
/// ```
/// use goodput::Record;
/// use std::time::Duration;
///
/// let read: Record = serde_json::from_str(r#"{"outcome":"completed","ttft_ms":182.4}"#)?;
///
/// let mut built = Record::default();
/// built.ttft = Some(Duration::from_micros(182_400));
/// assert_eq!(read, built);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The application's id for the request.
    pub id: Option<Arc<str>>,
    /// When it arrived, by the wall clock, to the millisecond. For ordering and rates only.
    pub started_at: Option<SystemTime>,
    /// The class that it was judged in.
    pub class: Option<Arc<str>>,
    /// The model that was asked, or that answered.
    pub model: Option<Arc<str>>,
    /// The path that was called.
    pub route: Option<Arc<str>>,
    /// `Some(false)` for a call that asked for no stream. Its answer is a single chunk, at its end.
    pub streamed: Option<bool>,
    /// How it ended.
    pub outcome: Outcome,
    /// Whether the record was read from a line with no `outcome`, and taken to have completed.
    pub outcome_assumed: bool,
    /// Why the model stopped.
    pub finish: Option<Finish>,
    /// The HTTP status of the response.
    pub status: Option<u16>,
    /// See [`Objective::Ttft`].
    pub ttft: Option<Duration>,
    /// See [`Objective::Ttlt`].
    pub ttlt: Option<Duration>,
    /// See [`Objective::E2e`].
    pub e2e: Option<Duration>,
    #[doc = include_str!("tpot.md")]
    pub tpot: Option<Duration>,
    /// See [`Objective::MaxGap`].
    pub max_gap: Option<Duration>,
    /// See [`Objective::P99Gap`].
    pub p99_gap: Option<Duration>,
    /// The prompt's tokens, cached ones included.
    pub input_tokens: Option<u64>,
    /// How many of the prompt's tokens came from a cache.
    pub cached_tokens: Option<u64>,
    /// The generated tokens.
    pub output_tokens: Option<u64>,
    /// The most tokens that the caller asked for.
    pub target_tokens: Option<u64>,
    /// Whether `output_tokens` is the engine's own count, and not the sum of the chunks.
    pub tokens_reported: Option<bool>,
    /// How many events carried output.
    pub chunks: Option<u64>,
    /// The time spent in each named stage.
    pub stages: Vec<(Arc<str>, Duration)>,
    /// How many times the request was tried again.
    pub retries: u32,
    /// How many further attempts were raced against the first.
    pub hedges: u32,
    /// Whether one of those attempts gave the answer.
    pub hedge_won: bool,
    /// Whether a fallback took the request.
    pub fallback: bool,
    /// The application's own keys and values.
    pub attributes: Vec<(Arc<str>, Arc<str>)>,
    /// The last value given for each of the service's [labels](crate::Label).
    pub labels: Vec<(Arc<str>, Arc<str>)>,
    /// The server's own word for why it stopped, such as `end_turn` or `abort`.
    pub finish_word: Option<Arc<str>>,
    /// See [`Objective::Ttfa`].
    pub ttfa: Option<Duration>,
    /// How many of the chunks carried the answer, and not reasoning.
    pub answer_chunks: Option<u64>,
    /// See [`Objective::ReaderWait`].
    pub reader_wait: Option<Duration>,
    /// The reader's time for one token, at which `reader_wait` was worked out.
    pub reading_pace: Option<Duration>,
    /// The time in which the consumer had been handed output and had not asked for more.
    pub consumer_wait: Option<Duration>,
    /// Which of the stages were pauses, during which no output was due.
    pub pauses: Vec<Arc<str>>,
    /// `Some(false)` for a call that generates nothing, such as an embedding. Only `completion`
    /// and `e2e` apply to it.
    pub generates: Option<bool>,
    /// Whether `class` is only the default one, and does not judge this call that generates nothing.
    /// A monitor never sets it, but saved records may have it.
    pub unclassed: bool,
    /// The bytes of text after the first chunk, if each chunk was taken for one token because
    /// nobody counted them.
    pub text_bytes: Option<u64>,
    /// How many answers were generated side by side, if there were several.
    pub choices: Option<u64>,
    /// The replica that served it.
    pub replica: Option<Arc<str>>,
    /// The W3C id of its trace: 32 hexadecimal digits in lower case.
    pub trace_id: Option<Arc<str>>,
    /// The longest time for which this and the other open streams of its replica were all silent
    /// together.
    pub shared_stall: Option<Duration>,
    /// The length of a long prompt that was waiting for its first token all through that stall. Over
    /// HTTP, it is a guess from the size of that request.
    pub nearby_prompt_tokens: Option<u64>,
    /// `Some(false)` if the caller said that it does not record the trace. A miss then has no exemplar.
    pub trace_sampled: Option<bool>,
    /// In how many bursts its chunks came, if in several, of four or more chunks on average.
    pub bursts: Option<u64>,
    /// The least that `tpot` can be, if the engine's count may hold tokens that were never streamed,
    /// or if chunks that nobody counted may hold several.
    pub tpot_least: Option<Duration>,
    /// The most that it can then be. A limit between the two leaves the request unjudged.
    pub tpot_most: Option<Duration>,
    /// The bytes of the answer's text and tool calls, without reasoning, if any were seen.
    pub answer_bytes: Option<u64>,
    /// How many chunks carried only a tool call or another part that is not text, if any did.
    pub item_chunks: Option<u64>,
}

/// Ties each timed objective to its field.
macro_rules! time_fields {
    ($($objective:ident => $field:ident),+) => {
        impl Record {
            /// The measured time of one of the [timed](Objective::TIMED) objectives.
            #[inline]
            pub fn time(&self, objective: Objective) -> Option<Duration> {
                match objective {
                    $(Objective::$objective => self.$field,)+
                    Objective::Completion | Objective::Finish | Objective::Fallback => None,
                }
            }

            /// Sets the time of one of the [timed](Objective::TIMED) objectives.
            pub fn set_time(&mut self, objective: Objective, time: Option<Duration>) {
                match objective {
                    $(Objective::$objective => self.$field = time,)+
                    Objective::Completion | Objective::Finish | Objective::Fallback => {}
                }
            }
        }
    };
}

time_fields!(Ttft => ttft, Ttlt => ttlt, E2e => e2e, Tpot => tpot, MaxGap => max_gap, P99Gap => p99_gap, Ttfa => ttfa, ReaderWait => reader_wait);

impl Record {
    /// The time spent in the stage of this name.
    pub fn stage(&self, name: &str) -> Option<Duration> {
        let mut stages = self.stages.iter();
        stages.find_map(|(stage, took)| (**stage == *name).then_some(*took))
    }

    /// The value of one of the service's [labels](crate::Label).
    pub fn label(&self, name: &str) -> Option<&str> {
        let mut labels = self.labels.iter();
        labels.find_map(|(label, value)| (**label == *name).then_some(&**value))
    }

    /// Prompt tokens processed per second, cached ones left out.
    ///
    /// The time is that of the stage `prefill`. Without one it is a streamed answer's TTFT, less
    /// the stage `queue`.
    pub fn prefill_speed(&self) -> Option<f64> {
        let cached = self.cached_tokens.unwrap_or(0);
        let tokens = self.input_tokens?.saturating_sub(cached);
        let took = self.stage(stage::PREFILL).or_else(|| {
            let queued = self.stage(stage::QUEUE).unwrap_or_default();
            self.sample(Objective::Ttft)?.checked_sub(queued)
        })?;
        (!took.is_zero()).then(|| tokens as f64 / took.as_secs_f64())
    }

    /// Tokens generated per second after the first chunk: the inverse of TPOT.
    pub fn decode_speed(&self) -> Option<f64> {
        let tpot = self.tpot.filter(|tpot| !tpot.is_zero())?;
        Some(1.0 / tpot.as_secs_f64())
    }

    /// The time as a histogram takes it: an answer that was not streamed has no pace to show.
    #[inline]
    pub fn sample(&self, objective: Objective) -> Option<Duration> {
        let counts = self.is_streamed() || objective.part() == Some(Part::Total);
        self.measured(objective).filter(|_| counts)
    }

    /// The time, unless it does not apply, or is the zero that some tools write for "no output".
    #[inline]
    pub(crate) fn measured(&self, objective: Objective) -> Option<Duration> {
        let time = self.time(objective)?;
        let is_placeholder = match self.chunks {
            Some(chunks) => chunks == 0,
            None => time.is_zero() && self.output_tokens == Some(0),
        };
        let applies = objective == Objective::E2e || (self.does_generate() && !is_placeholder);
        applies.then_some(time)
    }

    /// The generated tokens, unless they are a guess that is plainly too low.
    pub(crate) fn counted_output(&self) -> Option<u64> {
        let is_guess = match self.is_streamed() {
            true => self.most_tokens_a_chunk() > Some(PLAINLY_PACKED),
            false => {
                let is_one_piece = self.text_bytes.is_some() || self.output_tokens <= Some(1);
                self.tokens_reported == Some(false) && is_one_piece
            }
        };
        self.output_tokens.filter(|_| !is_guess)
    }

    /// Its `output_tokens`, or if nobody counted them, a guess from the length of its text.
    #[must_use]
    pub fn likely_output_tokens(&self) -> Option<u64> {
        let counted = self.output_tokens? as f64;
        let bytes = self.text_bytes.and(self.text_bytes.max(self.answer_bytes));
        let bytes = bytes.unwrap_or(0) as f64;
        // Most of the text may have come in the first chunk, whose packing is not known.
        let room = match bytes > LONGEST_MEAN_TOKEN * counted {
            true => bytes,
            // Its room then rests on the cap, so it cannot show that the cap was reached.
            false if self.finish == Some(Finish::Length) => counted,
            false => counted * self.most_tokens_a_chunk().unwrap_or(1.0),
        };
        let guess = room.min(bytes / USUAL_TOKEN as f64);
        Some(guess.max(counted) as u64)
    }

    /// How many tokens a chunk after the first can have held on average, if nobody counted them and
    /// their text has room for more than one.
    pub(crate) fn most_tokens_a_chunk(&self) -> Option<f64> {
        let later_chunks = self.chunks?.checked_sub(1).filter(|&chunks| chunks > 0)?;
        let length = self.text_bytes? as f64 / later_chunks as f64;
        let by_length = (length > LONGEST_MEAN_TOKEN).then_some(length / SHORTEST_MEAN_TOKEN);
        let bounds = self.tpot.zip(self.tpot_least);
        let by_text = bounds.map(|(tpot, least)| tpot.div_duration_f64(least));
        by_text.into_iter().chain(by_length).reduce(f64::max)
    }

    /// How few they can have held. That is under one for slices of tokens that nobody counted.
    pub(crate) fn fewest_tokens_a_chunk(&self) -> f64 {
        let bounds = self.text_bytes.and(self.tpot.zip(self.tpot_most));
        bounds.map_or(1.0, |(tpot, most)| tpot.div_duration_f64(most).min(1.0))
    }

    /// Its trace id, if that can lead to a trace. Another program's log may have any text there.
    pub(crate) fn recorded_trace(&self) -> Option<&str> {
        let is_usable = |id: &&str| trace_id::is_id(id, 32) && self.trace_sampled != Some(false);
        self.trace_id.as_deref().filter(is_usable)
    }

    pub(crate) fn is_unstreamed_answer(&self) -> bool {
        self.does_generate() && !self.is_streamed()
    }

    #[inline]
    pub(crate) fn does_generate(&self) -> bool {
        self.generates != Some(false)
    }

    pub(crate) fn is_streamed(&self) -> bool {
        self.streamed != Some(false)
    }
}
