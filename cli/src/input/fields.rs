//! A record from named values: the cells of a row, or the entries of another program's JSON.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use goodput::internal::bounded;
use goodput::{Finish, Grade, Objective, Outcome, Record};
use serde_json::value::RawValue;

use super::values::{self, Decimal};
use super::{derive, json};

const MAX_ENTRIES: usize = 16;
const STAGES: &str = "stages_ms.";
const ATTRIBUTES: &str = "attributes.";

/// Where a named value goes.
#[derive(Clone, Debug)]
pub enum Field {
    Text(fn(&mut Record) -> &mut Option<Arc<str>>),
    Time(fn(&mut Record) -> &mut Option<Duration>),
    Count(fn(&mut Record, u64)),
    Flag(fn(&mut Record, bool)),
    /// An object whose keys are fields with this prefix.
    Object(&'static str),
    Stage(Arc<str>),
    Attribute(Arc<str>),
    StartedAt,
    Outcome,
    Finish,
    Verdict,
    Version,
}

impl Field {
    /// `TTFT (ms)` and `ttftMs` are `ttft_ms` too.
    pub fn named(name: &str) -> Option<Self> {
        Self::with_key(name).or_else(|| Self::with_other_name(name))
    }

    fn with_other_name(name: &str) -> Option<Self> {
        let after = |prefix: &str| {
            let (start, rest) = name.split_at_checked(prefix.len())?;
            start
                .eq_ignore_ascii_case(prefix)
                .then(|| bounded(rest).into())
        };
        if let Some(stage) = after(STAGES) {
            return Some(Self::Stage(stage));
        }
        if let Some(key) = after(ATTRIBUTES) {
            return Some(Self::Attribute(key));
        }
        // Nearly every unknown key is plain, and is spared the search for another spelling.
        let is_plain = name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        if is_plain {
            None
        } else {
            Self::with_key(&snake_case(name))
        }
    }

    pub fn with_key(key: &str) -> Option<Self> {
        Some(match key {
            "v" => Self::Version,
            "id" => Self::Text(|record| &mut record.id),
            "class" => Self::Text(|record| &mut record.class),
            "model" => Self::Text(|record| &mut record.model),
            "route" => Self::Text(|record| &mut record.route),
            "ttft_ms" => Self::Time(|record| &mut record.ttft),
            "ttlt_ms" => Self::Time(|record| &mut record.ttlt),
            "e2e_ms" => Self::Time(|record| &mut record.e2e),
            "tpot_ms" => Self::Time(|record| &mut record.tpot),
            "max_gap_ms" => Self::Time(|record| &mut record.max_gap),
            "p99_gap_ms" => Self::Time(|record| &mut record.p99_gap),
            "input_tokens" => Self::Count(|record, count| record.input_tokens = Some(count)),
            "cached_tokens" => Self::Count(|record, count| record.cached_tokens = Some(count)),
            "output_tokens" => Self::Count(|record, count| record.output_tokens = Some(count)),
            "target_tokens" => Self::Count(|record, count| record.target_tokens = Some(count)),
            "chunks" => Self::Count(|record, count| record.chunks = Some(count)),
            "status" => Self::Count(|record, status| record.status = status.try_into().ok()),
            "retries" => {
                Self::Count(|record, count| record.retries = count.try_into().unwrap_or(u32::MAX))
            }
            "hedges" => {
                Self::Count(|record, count| record.hedges = count.try_into().unwrap_or(u32::MAX))
            }
            "hedge_won" => Self::Flag(|record, flag| record.hedge_won = flag),
            "tokens_reported" => Self::Flag(|record, flag| record.tokens_reported = Some(flag)),
            "streamed" => Self::Flag(|record, flag| record.streamed = Some(flag)),
            "fallback" => Self::Flag(|record, flag| record.fallback = flag),
            "stages_ms" => Self::Object(STAGES),
            "attributes" => Self::Object(ATTRIBUTES),
            "started_at" => Self::StartedAt,
            "outcome" => Self::Outcome,
            "finish" => Self::Finish,
            "verdict" => Self::Verdict,
            _ => return None,
        })
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Time(_) | Self::Stage(_))
    }
}

/// A record that is being read.
#[derive(Debug, Default)]
pub struct Draft {
    record: Record,
    has_outcome: bool,
    /// The library has judged it once, on exactly the figures that it has.
    has_verdict: bool,
}

impl Draft {
    /// From a record that the library has read, unless it is past a limit that `set` keeps.
    pub fn of(record: Record, has_verdict: bool) -> Option<Self> {
        let texts = [&record.id, &record.class, &record.model, &record.route]
            .into_iter()
            .flatten();
        let times = Objective::TIMED
            .iter()
            .filter_map(|&objective| record.time(objective));
        let is_within_limits = texts
            .chain(record.stages.iter().map(|(name, _)| name))
            .all(|text| bounded(text).len() == text.len())
            && times.max() < Some(values::YEAR)
            && record.stages.len().max(record.attributes.len()) <= MAX_ENTRIES;
        is_within_limits.then_some(Self {
            has_outcome: !record.outcome_assumed,
            has_verdict,
            record,
        })
    }

    pub fn set(
        &mut self,
        name: &str,
        field: &Field,
        text: &str,
        decimal: Decimal,
    ) -> Result<(), String> {
        let text = values::trim(text);
        let is_text = matches!(field, Field::Text(_) | Field::Attribute(_));
        if text.is_empty() || (!is_text && values::is_missing(text)) {
            return Ok(());
        }
        let not = |expected: &str| format!("{name} is {:?}, not {expected}", bounded(text));
        let time = || {
            let millis = decimal.parse(text.strip_suffix("ms").map_or(text, str::trim_end));
            millis
                .and_then(values::duration)
                .ok_or_else(|| not("a time in milliseconds, from zero to a year"))
        };
        let record = &mut self.record;
        match field {
            Field::Text(place) => *place(record) = Some(bounded(text).into()),
            Field::Time(place) => *place(record) = Some(time()?),
            Field::Count(set) => {
                let count = decimal
                    .parse(text)
                    .filter(|count| *count >= 0.0 && count.fract() == 0.0);
                set(
                    record,
                    count.ok_or_else(|| not("a whole number of zero or more"))? as u64,
                );
            }
            Field::Flag(set) => set(
                record,
                values::flag(text).ok_or_else(|| not("true or false"))?,
            ),
            Field::Object(prefix) => self
                .set_from_object(prefix, text)
                .map_err(|problem| format!("{name}: {problem}"))?,
            Field::Stage(stage) if record.stages.len() < MAX_ENTRIES => {
                record.stages.push((stage.clone(), time()?))
            }
            Field::Attribute(key) if record.attributes.len() < MAX_ENTRIES => {
                record.attributes.push((key.clone(), bounded(text).into()));
            }
            Field::Stage(_) | Field::Attribute(_) => {}
            Field::StartedAt => {
                let time = values::timestamp(text, decimal);
                record.started_at = Some(time.ok_or_else(|| {
                    not("a time such as 2026-01-05T09:30:00.125Z or a Unix time")
                })?);
            }
            Field::Outcome => {
                record.outcome = text
                    .parse()
                    .map_err(|error: goodput::Error| error.to_string())?;
                self.has_outcome = true;
            }
            Field::Finish => record.finish = Some(text.parse().unwrap_or(Finish::Other)),
            Field::Verdict => self.has_verdict = text.parse::<Grade>().is_ok(),
            Field::Version if decimal.parse(text).is_some_and(|version| version > 1.0) => {
                return Err(format!(
                    "the record is of version {text}, and this release reads version 1"
                ));
            }
            Field::Version => {}
        }
        Ok(())
    }

    /// Takes the entries of a JSON object, with `prefix` before each key.
    pub fn set_from_object(&mut self, prefix: &str, object: &str) -> Result<(), String> {
        let set_entry = |key: &str, value: &RawValue| {
            let name = if prefix.is_empty() {
                Cow::from(key)
            } else {
                [prefix, key].concat().into()
            };
            let (Some(field), value) = (Field::named(&name), value.get()) else {
                return Ok(());
            };
            let text: Cow<'_, str> = match value
                .strip_prefix('"')
                .and_then(|rest| rest.strip_suffix('"'))
            {
                Some(text) if !text.contains('\\') => text.into(),
                Some(text) => serde_json::from_str::<String>(value).map_or(text.into(), Cow::from),
                None if value == "null" => return Ok(()),
                None => value.into(),
            };
            self.set(key, &field, &text, Decimal::Plain)
        };
        json::for_each_entry(object, set_entry).map_err(|error| json::describe(&error))
    }

    pub fn finish(self) -> Result<Record, String> {
        let mut record = self.record;
        if !self.has_outcome {
            record.outcome = record
                .status
                .map_or(Outcome::Completed, derive::outcome_of_status);
            record.outcome_assumed = record.outcome == Outcome::Completed;
        }
        if record.outcome_assumed
            && Objective::TIMED
                .iter()
                .all(|&time| record.time(time).is_none())
        {
            return Err("it has neither a time, such as ttft_ms, nor an outcome".to_owned());
        }
        if !self.has_verdict {
            derive::missing_times(&mut record)?;
        }
        Ok(record)
    }
}

/// The words of a name in lower case, joined by `_`.
pub fn snake_case(name: &str) -> String {
    let mut spaced = String::new();
    for character in name.chars() {
        if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    let words = spaced.split(|character: char| !character.is_alphanumeric());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
        .to_lowercase()
}
