//! A record that is being read, one named value at a time.

use std::sync::Arc;
use std::time::Duration;

use goodput::parse::bounded;
use goodput::{Grade, Objective, Outcome, Record, Vocabulary};
use serde_json::value::RawValue;

use super::fields::{Field, Group};
use super::signs::{Sign, Signs};
use super::{Parsed, derive};
use crate::input::text::values::{self, Notation};
use crate::input::text::{date_time, json};

/// Of stages, of attributes and of labels, as in a live record.
const MAX_ENTRIES: usize = 16;

#[derive(Debug, Default)]
pub struct Draft {
    record: Record,
    outcome: Option<Outcome>,
    signs: Signs,
    /// The library has judged it once, on exactly the figures that it has.
    has_verdict: bool,
    /// What is wrong with a time of -1, which only a request that failed may have.
    marker: Option<String>,
}

impl Draft {
    /// From a record that the library has read, unless it is past a limit that `set` keeps.
    pub fn of(record: Record, has_verdict: bool) -> Option<Self> {
        let Record {
            stages,
            attributes,
            labels,
            pauses,
            ..
        } = &record;
        let names = [
            &record.id,
            &record.class,
            &record.model,
            &record.route,
            &record.replica,
            &record.finish_word,
        ];
        let is_short = |text: &Arc<str>| bounded(text).len() == text.len();
        let times = Objective::TIMED
            .iter()
            .filter_map(|&objective| record.time(objective));
        let is_within_limits = names.into_iter().flatten().chain(pauses).all(is_short)
            && attributes
                .iter()
                .chain(labels)
                .all(|(key, value)| is_short(key) && is_short(value))
            && stages
                .iter()
                .all(|(name, time)| is_short(name) && *time < values::YEAR)
            && times.max() < Some(values::YEAR)
            && [stages.len(), attributes.len(), labels.len(), pauses.len()]
                .iter()
                .all(|&count| count <= MAX_ENTRIES);
        is_within_limits.then(|| Self {
            outcome: (!record.outcome_assumed).then_some(record.outcome),
            signs: Signs::default(),
            has_verdict,
            marker: None,
            record,
        })
    }

    pub fn set(
        &mut self,
        name: &str,
        field: &Field,
        text: &str,
        notation: Notation,
    ) -> Result<(), String> {
        let text = values::trim(text);
        let is_text = matches!(
            field,
            Field::Id | Field::Name(_) | Field::Member(Group::Attributes | Group::Labels, _)
        );
        if text.is_empty() || (!is_text && values::is_missing(text)) {
            self.signs.has_empty_status |= matches!(field, Field::Sign(Sign::Status));
            return Ok(());
        }
        let not = |expected: &str| format!("{name} is {:?}, not {expected}", bounded(text));
        let twice = || Err(format!("{name} is given twice, with different values"));
        let millis = || {
            notation
                .decimal
                .parse(text.strip_suffix("ms").map_or(text, str::trim_end))
        };
        let not_a_time = || not("a time in milliseconds, from zero to a year");
        let time = || millis().and_then(values::duration).ok_or_else(not_a_time);
        let record = &mut self.record;
        match field {
            Field::Id => record.id = Some(bounded(text).into()),
            Field::Name(place) => *place(record) = Some(bounded(text).into()),
            Field::Time(_) if text.starts_with('-') && millis() == Some(-1.0) => {
                self.marker = Some(not_a_time())
            }
            Field::Time(place) | Field::OtherTime(place) => {
                let time = time()?;
                if place(record)
                    .replace(time)
                    .is_some_and(|before| before != time)
                {
                    return twice();
                }
            }
            Field::Count(set) => {
                let count = notation.decimal.parse_count(text);
                set(
                    record,
                    count.ok_or_else(|| not("a whole number of zero or more"))?,
                );
            }
            Field::Flag(set) => set(
                record,
                values::flag(text).ok_or_else(|| not("true or false"))?,
            ),
            // Other programs have a list of tags under this name.
            Field::Object(Group::Labels) if !text.starts_with('{') => {}
            Field::Object(group) => {
                let member = |key: &str| Some(Field::Member(*group, bounded(key).into()));
                // pandas writes a dictionary as Python does.
                let mended = (!text.contains('"')).then(|| text.replace('\'', "\""));
                self.set_from_object(mended.as_deref().unwrap_or(text), member)
                    .map_err(|problem| format!("{name}: {problem}"))?;
            }
            Field::Member(Group::Stages, key) => push(&mut record.stages, (key.clone(), time()?)),
            Field::Member(Group::Attributes, key) => {
                push(&mut record.attributes, (key.clone(), bounded(text).into()))
            }
            Field::Member(Group::Labels, key) => {
                push(&mut record.labels, (key.clone(), bounded(text).into()))
            }
            Field::Envelope => {
                let sign = |key: &str| Sign::named(&values::plain_name(key)).map(Field::Sign);
                self.set_from_object(text, sign)
                    .map_err(|problem| format!("{name}: {problem}"))?;
            }
            Field::Pauses => {
                let names = serde_json::from_str::<Vec<String>>(text)
                    .unwrap_or_else(|_| values::list(text).map(str::to_owned).collect());
                names
                    .iter()
                    .for_each(|name| push(&mut record.pauses, bounded(name).into()));
            }
            Field::StartedAt => {
                let expected = "a time such as 2026-01-05T09:30:00.125Z or a Unix time";
                record.started_at =
                    Some(date_time::parse(text, notation).ok_or_else(|| not(expected))?);
            }
            Field::Outcome => {
                let outcome = text
                    .parse()
                    .map_err(|error: goodput::Error| error.to_string())?;
                if self
                    .outcome
                    .replace(outcome)
                    .is_some_and(|before| before != outcome)
                {
                    return twice();
                }
            }
            Field::Sign(sign) => self.signs.read(*sign, text, record).map_err(not)?,
            Field::Verdict => self.has_verdict = text.parse::<Grade>().is_ok(),
            Field::Version
                if notation
                    .decimal
                    .parse(text)
                    .is_some_and(|version| version > 1.0) =>
            {
                return Err(format!(
                    "the record is of version {text}, and this release reads version 1"
                ));
            }
            Field::Version => {}
        }
        Ok(())
    }

    /// Takes the entries of a JSON object whose keys `field_of` knows.
    pub fn set_from_object(
        &mut self,
        object: &str,
        field_of: impl Fn(&str) -> Option<Field>,
    ) -> Result<(), String> {
        let set_entry = |key: &str, value: &RawValue| match field_of(key) {
            None => Ok(()),
            // A string under such a name is the answer's text, whatever it looks like.
            Some(Field::Envelope) if !value.get().starts_with('{') => Ok(()),
            Some(field) => self.set(key, &field, &json::as_cell(value), Notation::JSON),
        };
        json::for_each_entry(object, set_entry).map_err(|error| json::describe(&error))
    }

    pub fn finish(self, vocabulary: &Vocabulary) -> Result<Parsed, String> {
        let Self {
            mut record,
            outcome,
            signs,
            has_verdict,
            marker,
        } = self;
        let has_time = Objective::TIMED
            .iter()
            .any(|&time| record.time(time).is_some());
        let remark = signs.decide(&mut record, outcome, has_verdict, vocabulary);
        if let (Some(problem), Outcome::Completed) = (marker, record.outcome) {
            return Err(problem);
        }
        // A line such as `{"status":"ok"}` need not be a request at all.
        let needs_a_time = outcome.is_none() && record.outcome == Outcome::Completed;
        if needs_a_time && !has_time {
            return Err("it has neither a time, such as ttft_ms, nor an outcome".to_owned());
        }
        if has_verdict {
            return Ok(Parsed { record, remark });
        }
        derive::missing_times(&mut record)?;
        if needs_a_time {
            check_not_all_zero(&record)?;
        }
        // Whole milliseconds may have been rounded in different ways.
        let is_reversed = (record.ttft.zip(record.e2e))
            .is_some_and(|(ttft, e2e)| ttft > e2e + Duration::from_millis(1));
        let reversed =
            "the first token comes after the end, so one of the times may not be in milliseconds";
        Ok(Parsed {
            remark: remark.or(is_reversed.then_some(reversed)),
            record,
        })
    }
}

/// With no time left and nothing to say that it failed, it would be good on no evidence.
fn check_not_all_zero(record: &Record) -> Result<(), String> {
    let has_time = Objective::TIMED
        .iter()
        .any(|&time| record.time(time).is_some());
    let has_no_output = record.chunks.or(record.output_tokens) == Some(0);
    if !has_time && !has_no_output {
        return Err("its times are all zero, and it has no outcome".to_owned());
    }
    Ok(())
}

fn push<T>(entries: &mut Vec<T>, entry: T) {
    if entries.len() < MAX_ENTRIES {
        entries.push(entry);
    }
}
