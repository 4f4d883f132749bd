//! A record that is being read, one named value at a time.

use std::sync::Arc;
use std::time::Duration;

use goodput::parse::bounded;
use goodput::{Grade, Objective, Outcome, Record, Vocabulary};
use serde_json::value::RawValue;

use super::aliases::{Alias, Aliases};
use super::fields::{Field, Group};
use super::signs::{Sign, Signs};
use super::{A_TIME, Parsed, derive};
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
    verdict: Option<Grade>,
    /// What is wrong with a time of -1, which only a request that failed may have.
    marker: Option<String>,
    /// What is wrong with a word under a name such as `result`, if nothing else tells the ending.
    bad_hint: Option<String>,
    aliases: Aliases,
    /// What is wrong with a value under an alias, which a row with our own keys can do without.
    bad_alias: Option<String>,
}

impl Draft {
    /// From a record that the library has read, unless it is past a limit that `set` keeps.
    pub fn of(record: Record, verdict: Option<Grade>) -> Option<Self> {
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
            &record.trace_id,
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
            verdict,
            record,
            ..Self::default()
        })
    }

    pub fn set(
        &mut self,
        name: &str,
        field: &Field,
        text: &str,
        notation: Notation,
    ) -> Result<(), String> {
        let text = text.trim();
        let is_text = matches!(
            field,
            Field::Id | Field::Name(_) | Field::Member(Group::Attributes | Group::Labels, _)
        );
        self.signs.is_envoys |= matches!(field, Field::Sign(Sign::EnvoyFlags));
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
                self.set_from_object(&json::of_cell(text), member)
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
                self.set_from_object(text, |key| Field::in_envelope(&values::plain_name(key)))
                    .map_err(|problem| format!("{name}: {problem}"))?;
            }
            Field::Usage => {
                let count = |key: &str| Alias::among_usage(&values::plain_name(key));
                let read =
                    self.set_from_object(&json::of_cell(text), |key| count(key).map(Field::Alias));
                if let Err(problem) = read {
                    self.bad_alias = Some(format!("{name}: {problem}"));
                }
            }
            Field::Alias(alias) => {
                if let Err(expected) = self.aliases.read(*alias, text, notation) {
                    self.bad_alias = Some(not(expected));
                }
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
                let problem =
                    || not(date_time::unambiguous_form(text, notation).unwrap_or(expected));
                record.started_at = Some(date_time::parse(text, notation).ok_or_else(problem)?);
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
            Field::Sign(sign) => match self.signs.read(*sign, text, record) {
                Err(expected) if *sign == Sign::Hint => self.bad_hint = Some(not(expected)),
                read => read.map_err(not)?,
            },
            Field::Note => {}
            Field::Verdict => self.verdict = text.parse().ok(),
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
            verdict,
            aliases,
            ..
        } = self;
        let has_own_time = has_time(&record);
        let filled = aliases.fill_in(&mut record, signs.is_envoys);
        let bad_alias = self.bad_alias.or(filled.err());
        let remark = signs
            .decide(&mut record, outcome, verdict.is_some(), vocabulary)
            .or(bad_alias.as_ref().map(
            |_| "a value under a name that is not the record's own cannot be read, and is left out",
        ));
        let mut parsed = Parsed {
            has_relative_clock: aliases.has_relative_clock(),
            is_another_step: aliases.is_another_step && !has_own_time && outcome.is_none(),
            verdict,
            remark,
            record,
        };
        let record = &mut parsed.record;
        if parsed.is_another_step {
            return Ok(parsed);
        }
        // A failure is a miss whatever else its row says. Any other row must be understood.
        let is_completed = record.outcome == Outcome::Completed;
        let is_untold = record.outcome_assumed && record.status.is_none();
        let problem = self
            .marker
            .or(bad_alias.filter(|_| !has_own_time))
            .or(self.bad_hint.filter(|_| is_untold));
        if let Some(problem) = problem.filter(|_| is_completed) {
            return Err(problem);
        }
        // A line such as `{"status":"ok"}` need not be a request at all.
        let needs_a_time = outcome.is_none() && is_completed;
        if needs_a_time && !has_time(record) {
            return Err(format!("it has no outcome, and not {A_TIME}"));
        }
        if verdict.is_some() {
            return Ok(parsed);
        }
        derive::missing_times(record)?;
        // With no time left and nothing to say that it failed, it would be good on no evidence.
        if needs_a_time && !has_time(record) && record.chunks.or(record.output_tokens) != Some(0) {
            return Err("its times are all zero, and it has no outcome".to_owned());
        }
        // Whole milliseconds may have been rounded in different ways.
        let is_reversed = (record.ttft.zip(record.e2e))
            .is_some_and(|(ttft, e2e)| ttft > e2e + Duration::from_millis(1));
        let reversed =
            "the first token comes after the end, so one of the times may be in another unit";
        parsed.remark = parsed.remark.or(is_reversed.then_some(reversed));
        Ok(parsed)
    }
}

pub(super) fn has_time(record: &Record) -> bool {
    let mut times = Objective::TIMED.iter();
    times.any(|&time| record.time(time).is_some())
}

fn push<T>(entries: &mut Vec<T>, entry: T) {
    if entries.len() < MAX_ENTRIES {
        entries.push(entry);
    }
}
