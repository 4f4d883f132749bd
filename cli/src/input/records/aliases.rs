//! What the logs of gateways and tracers call a request's times and lengths.
//!
//! These names are less sure than the record's own keys, so they only fill in what those leave open.

use std::time::{Duration, UNIX_EPOCH};

use goodput::parse::bounded;
use goodput::{Objective, Record};

use crate::input::peers::Gaps;
use crate::input::text::date_time;
use crate::input::text::header::Content;
use crate::input::text::values::{self, Decimal, Notation};

/// A clock that shows less than this did not start in 1970.
const LEAST_UNIX_TIME: Duration = Duration::from_secs(100_000_000);

/// A unit is given as its length in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Alias {
    Time(Objective, f64),
    /// Envoy's is in milliseconds. Other servers use the same name for other units.
    BareDuration,
    Instant(Moment, Option<f64>),
    /// A list with the instant of each token.
    TokenInstants(Option<f64>),
    InputTokens,
    OutputTokens,
    Model,
    /// A tracer's word for the kind of step that a row stands for.
    Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Start,
    FirstToken,
    End,
}

impl Alias {
    /// Of a name in snake case.
    pub fn named(name: &str) -> Option<Self> {
        let (stem, unit) = split_unit(name);
        let time = |objective| unit.map(|unit| Self::Time(objective, unit));
        Some(match (stem, unit) {
            ("duration", None) => Self::BareDuration,
            ("duration" | "latency" | "e2e_latency" | "request_duration", _) => {
                time(Objective::E2e)?
            }
            ("time_to_first_token", _) => time(Objective::Ttft)?,
            ("time_per_output_token", _) => time(Objective::Tpot)?,
            ("start_time" | "starttime" | "started_at", _) => Self::Instant(Moment::Start, unit),
            (
                "completion_start_time"
                | "completionstarttime"
                | "first_token_time"
                | "first_token_at",
                _,
            ) => Self::Instant(Moment::FirstToken, unit),
            ("end_time" | "endtime" | "ended_at" | "finished_at", _) => {
                Self::Instant(Moment::End, unit)
            }
            ("output_token_times" | "token_times", _) => Self::TokenInstants(unit),
            ("input_tokens" | "prompt_tokens", None) => Self::InputTokens,
            ("output_tokens" | "completion_tokens", None) => Self::OutputTokens,
            ("provided_model_name", None) => Self::Model,
            ("type", None) => Self::Step,
            _ => time(*Objective::TIMED.iter().find(|time| time.as_str() == stem)?)?,
        })
    }

    /// Inside an object such as `usage`, where a count may go by a shorter name.
    pub fn among_usage(name: &str) -> Option<Self> {
        match name {
            "input" => Some(Self::InputTokens),
            "output" => Some(Self::OutputTokens),
            _ => Self::named(name).filter(|alias| {
                matches!(
                    alias,
                    Self::InputTokens | Self::OutputTokens | Self::TokenInstants(_)
                )
            }),
        }
    }

    pub fn content(self) -> Content {
        match self {
            Self::Time(..) => Content::Measure,
            Self::Instant(..) => Content::DateTime,
            Self::InputTokens | Self::OutputTokens => Content::Count,
            Self::Model | Self::Step => Content::Name,
            Self::BareDuration | Self::TokenInstants(_) => Content::Other,
        }
    }
}

fn split_unit(name: &str) -> (&str, Option<f64>) {
    let Some((stem, last)) = name.rsplit_once('_') else {
        return (name, None);
    };
    let unit = match last {
        "s" | "sec" | "secs" | "seconds" => 1.0,
        "ms" | "millis" | "milliseconds" => 1e-3,
        "us" | "µs" | "micros" | "microseconds" => 1e-6,
        "ns" | "nanos" | "nanoseconds" => 1e-9,
        _ => return (name, None),
    };
    (stem, Some(unit))
}

/// What a row has said under such names.
#[derive(Debug, Default)]
pub struct Aliases {
    times: Vec<(Objective, Duration)>,
    bare_duration: Option<f64>,
    /// For each [`Moment`], from the zero of the file's clock.
    instants: [Option<Duration>; 3],
    tokens: Vec<Duration>,
    shows_fractions: bool,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    model: Option<String>,
    pub is_another_step: bool,
}

impl Aliases {
    /// The error says what `text` should have been.
    pub fn read(
        &mut self,
        alias: Alias,
        text: &str,
        notation: Notation,
    ) -> Result<(), &'static str> {
        const STEPS: [&str; 8] = [
            "SPAN",
            "EVENT",
            "AGENT",
            "TOOL",
            "CHAIN",
            "RETRIEVER",
            "EVALUATOR",
            "GUARDRAIL",
        ];
        let number = || notation.decimal.parse(text);
        let count = || notation.decimal.parse_count(text).ok_or("a whole number");
        match alias {
            Alias::Time(objective, unit) => {
                let time = number().and_then(|number| values::seconds(number * unit));
                let time = time.ok_or("a time from zero to a year")?;
                self.times.push((objective, time));
            }
            Alias::BareDuration => self.bare_duration = number(),
            Alias::Instant(moment, unit) => {
                self.instants[moment as usize] = Some(self.instant(text, unit, notation)?);
            }
            Alias::TokenInstants(unit) => {
                let instants = values::list(text).map(|it| self.instant(it, unit, Notation::JSON));
                self.tokens = instants.collect::<Result<_, _>>()?;
            }
            Alias::InputTokens => self.input_tokens = Some(count()?),
            Alias::OutputTokens => self.output_tokens = Some(count()?),
            Alias::Model => self.model = Some(bounded(text).to_owned()),
            Alias::Step => self.is_another_step = STEPS.contains(&text),
        }
        Ok(())
    }

    fn instant(
        &mut self,
        text: &str,
        unit: Option<f64>,
        notation: Notation,
    ) -> Result<Duration, &'static str> {
        let number = notation.decimal.parse(text);
        let counted = |unit: f64| Duration::try_from_secs_f64(number? * unit).ok();
        let since_1970 = || {
            date_time::parse(text, notation)?
                .duration_since(UNIX_EPOCH)
                .ok()
        };
        // A program's own clock counts seconds. In a table, the number may be a spreadsheet's days.
        let unnamed = || counted(1.0).filter(|_| notation.decimal == Decimal::Plain);
        let instant = unit.and_then(counted).or_else(since_1970).or_else(unnamed);
        let expected = "a date and time, a Unix time, or a number under a name such as end_time_s";
        let instant = instant
            .filter(|instant| *instant < values::YEAR * 1000)
            .ok_or_else(|| date_time::unambiguous_form(text, notation).unwrap_or(expected))?;
        self.shows_fractions |=
            instant.subsec_nanos() > 0 || text.contains(".000") || text.ends_with(".0");
        self.shows_fractions |= number.is_some_and(|number| number > instant.as_secs_f64());
        Ok(instant)
    }

    /// Whether the row's start counts from some moment other than 1970.
    pub fn has_relative_clock(&self) -> bool {
        self.instants[Moment::Start as usize].is_some_and(|start| start < LEAST_UNIX_TIME)
    }

    pub fn fill_in(&self, record: &mut Record, is_envoys: bool) -> Result<(), String> {
        record.input_tokens = record.input_tokens.or(self.input_tokens);
        record.output_tokens = record.output_tokens.or(self.output_tokens);
        record.model = record
            .model
            .take()
            .or(self.model.as_deref().map(Into::into));
        let start = self.instants[Moment::Start as usize];
        record.started_at = record.started_at.or(start.map(|start| UNIX_EPOCH + start));
        for &(objective, _) in &self.times {
            // Of two names for one time, the longer covers more of the request.
            let named = self.times.iter().filter(|(other, _)| *other == objective);
            let longest = named.map(|&(_, time)| time).max();
            record.set_time(objective, record.time(objective).or(longest));
        }
        self.fill_in_from_instants(record)?;
        if let (None, Some(duration)) = (record.e2e, self.bare_duration) {
            if !is_envoys {
                return Err("duration has no unit; name it duration_ms or duration_s".to_owned());
            }
            record.e2e = values::duration(duration);
        }
        Ok(())
    }

    fn fill_in_from_instants(&self, record: &mut Record) -> Result<(), String> {
        let [_, first_token, end] = self.instants;
        let first_token = first_token.or(self.tokens.first().copied());
        let start = record
            .started_at
            .and_then(|start| start.duration_since(UNIX_EPOCH).ok());
        let Some(start) = start else {
            return Ok(());
        };
        // For a call with no stream, a gateway gives the end as the time of the first token.
        let is_one_piece = first_token.is_some() && first_token == end && self.tokens.is_empty();
        let moments = [
            (Objective::Ttft, first_token.filter(|_| !is_one_piece)),
            (Objective::Ttlt, self.tokens.last().copied()),
            (Objective::E2e, end),
        ];
        for (objective, instant) in moments {
            let Some(instant) = instant.filter(|_| record.time(objective).is_none()) else {
                continue;
            };
            if !self.shows_fractions && start.subsec_nanos() == 0 {
                return Err("its instants are whole seconds, too coarse to time a request".into());
            }
            let time = instant.checked_sub(start);
            let time = time.and_then(|time| values::seconds(time.as_secs_f64()));
            let problem = "its first token or its end is before its start, or a year after it";
            record.set_time(objective, Some(time.ok_or(problem)?));
        }
        if is_one_piece {
            record.streamed.get_or_insert(false);
        }
        if !self.tokens.is_empty() && record.chunks.is_none() {
            let pairs = self.tokens.windows(2);
            let gaps = pairs.map(|pair| pair[1].saturating_sub(pair[0]).as_secs_f64());
            Gaps::of(gaps.collect()).fill_in(record, 1e3);
        }
        Ok(())
    }
}
