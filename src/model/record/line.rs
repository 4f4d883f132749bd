//! A record as one line of a log. The keys here are a stored format: add, but never change.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Record;
use super::timestamp::Timestamp;
use crate::model::units::{InUnit, Millis};
use crate::{Finish, Objective, Outcome, Vocabulary};

const VERSION: u32 = 1;

/// Defines [`Line`], whose every key is optional and left out when it has no value.
macro_rules! define_line {
    (read { $($key:ident: $kind:ty,)+ } written { $($note:ident: $note_kind:ty,)+ }) => {
        #[derive(Serialize, Deserialize)]
        #[serde(expecting = "a record: an object with keys such as `ttft_ms`")]
        pub(crate) struct Line {
            $(#[serde(skip_serializing_if = "Option::is_none")] $key: Option<$kind>,)+
            $(#[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
            $note: Option<$note_kind>,)+
        }
    };
}

define_line! {
    read {
        v: u32,
        id: Text,
        started_at: Timestamp,
        class: Text,
        model: Text,
        route: Text,
        streamed: bool,
        outcome: Outcome,
        finish: Finish,
        status: u16,
        ttft_ms: Millis,
        ttlt_ms: Millis,
        e2e_ms: Millis,
        tpot_ms: Millis,
        max_gap_ms: Millis,
        p99_gap_ms: Millis,
        input_tokens: u64,
        cached_tokens: u64,
        output_tokens: u64,
        target_tokens: u64,
        tokens_reported: bool,
        chunks: u64,
        stages_ms: Entries<Millis>,
        retries: u32,
        hedges: u32,
        hedge_won: bool,
        fallback: bool,
        attributes: Entries<Text>,
        labels: Entries<Text>,
        finish_word: Text,
        ttfa_ms: Millis,
        answer_chunks: u64,
        reader_wait_ms: Millis,
        reading_pace_ms: Millis,
        consumer_wait_ms: Millis,
        pauses: Vec<Text>,
        generates: bool,
        unclassed: bool,
        text_bytes: u64,
    }
    // For people and log queries. Tools judge the record again.
    written {
        verdict: &'static str,
        failed: Vec<Objective>,
    }
}

impl Line {
    pub(crate) fn new(record: &Record) -> Self {
        let outcome_is_known = !record.outcome_assumed || record.outcome != Outcome::Completed;
        Self {
            v: Some(VERSION),
            id: record.id.clone().map(Text),
            started_at: record.started_at.map(Timestamp),
            class: record.class.clone().map(Text),
            model: record.model.clone().map(Text),
            route: record.route.clone().map(Text),
            streamed: record.streamed,
            outcome: outcome_is_known.then_some(record.outcome),
            finish: record.finish,
            status: record.status,
            ttft_ms: record.ttft.map(InUnit),
            ttlt_ms: record.ttlt.map(InUnit),
            e2e_ms: record.e2e.map(InUnit),
            tpot_ms: record.tpot.map(InUnit),
            max_gap_ms: record.max_gap.map(InUnit),
            p99_gap_ms: record.p99_gap.map(InUnit),
            input_tokens: record.input_tokens,
            cached_tokens: record.cached_tokens,
            output_tokens: record.output_tokens,
            target_tokens: record.target_tokens,
            tokens_reported: record.tokens_reported,
            chunks: record.chunks,
            stages_ms: Entries::unless_empty(&record.stages, InUnit),
            retries: Some(record.retries),
            hedges: (record.hedges > 0).then_some(record.hedges),
            hedge_won: (record.hedges > 0 || record.hedge_won).then_some(record.hedge_won),
            fallback: Some(record.fallback),
            attributes: Entries::unless_empty(&record.attributes, Text),
            labels: Entries::unless_empty(&record.labels, Text),
            finish_word: record.finish_word.clone().map(Text),
            ttfa_ms: record.ttfa.map(InUnit),
            answer_chunks: record.answer_chunks,
            reader_wait_ms: record.reader_wait.map(InUnit),
            reading_pace_ms: record.reading_pace.map(InUnit),
            consumer_wait_ms: record.consumer_wait.map(InUnit),
            pauses: (!record.pauses.is_empty())
                .then(|| record.pauses.iter().cloned().map(Text).collect()),
            generates: record.generates,
            unclassed: record.unclassed.then_some(true),
            text_bytes: record.text_bytes,
            verdict: None,
            failed: None,
        }
    }

    pub(crate) fn with_verdict(self, grade: &'static str, failed: Vec<Objective>) -> Self {
        Self {
            verdict: Some(grade),
            failed: (!failed.is_empty()).then_some(failed),
            ..self
        }
    }

    fn into_record(self) -> Record {
        let text = |text: Option<Text>| text.map(|Text(text)| text);
        let time = |time: Option<Millis>| time.map(|InUnit(time)| time);
        Record {
            id: text(self.id),
            started_at: self.started_at.map(|Timestamp(time)| time),
            class: text(self.class),
            model: text(self.model),
            route: text(self.route),
            streamed: self.streamed,
            outcome: self.outcome.unwrap_or_default(),
            outcome_assumed: self.outcome.is_none(),
            finish: self.finish,
            status: self.status,
            ttft: time(self.ttft_ms),
            ttlt: time(self.ttlt_ms),
            e2e: time(self.e2e_ms),
            tpot: time(self.tpot_ms),
            max_gap: time(self.max_gap_ms),
            p99_gap: time(self.p99_gap_ms),
            input_tokens: self.input_tokens,
            cached_tokens: self.cached_tokens,
            output_tokens: self.output_tokens,
            target_tokens: self.target_tokens,
            tokens_reported: self.tokens_reported,
            chunks: self.chunks,
            stages: Entries::unwrap_each(self.stages_ms, |InUnit(time)| time),
            retries: self.retries.unwrap_or(0),
            hedges: self.hedges.unwrap_or(0),
            hedge_won: self.hedge_won.unwrap_or(false),
            fallback: self.fallback.unwrap_or(false),
            attributes: Entries::unwrap_each(self.attributes, |Text(text)| text),
            labels: Entries::unwrap_each(self.labels, |Text(text)| text),
            finish_word: text(self.finish_word),
            ttfa: time(self.ttfa_ms),
            answer_chunks: self.answer_chunks,
            reader_wait: time(self.reader_wait_ms),
            reading_pace: time(self.reading_pace_ms),
            consumer_wait: time(self.consumer_wait_ms),
            pauses: Vec::from_iter(self.pauses.into_iter().flatten().map(|Text(text)| text)),
            generates: self.generates,
            unclassed: self.unclassed.unwrap_or(false),
            text_bytes: self.text_bytes,
        }
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Line::new(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let line = Line::deserialize(deserializer)?;
        if let Some(version) = line.v.filter(|&version| version > VERSION) {
            return Err(de::Error::custom(format_args!(
                "the record is of version {version}, and this release reads up to {VERSION}"
            )));
        }
        let mut record = line.into_record();
        if record.outcome_assumed {
            Vocabulary::new().decide(&mut record);
        }
        let has_time = Objective::TIMED
            .iter()
            .any(|&time| record.time(time).is_some());
        if record.outcome_assumed && !has_time {
            let cause = "the record has neither a time, such as `ttft_ms`, nor an `outcome`";
            return Err(de::Error::custom(cause));
        }
        Ok(record)
    }
}

/// Text, which other programs' logs may give as a number or a boolean.
#[derive(Serialize)]
#[serde(transparent)]
struct Text(Arc<str>);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextVisitor;

        macro_rules! visit_as_text {
            ($($method:ident: $kind:ty),+) => {$(
                fn $method<E: de::Error>(self, value: $kind) -> Result<Text, E> {
                    self.visit_str(&value.to_string())
                }
            )+};
        }

        impl Visitor<'_> for TextVisitor {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Text, E> {
                Ok(Text(text.into()))
            }

            visit_as_text!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
        }

        deserializer.deserialize_any(TextVisitor)
    }
}

/// An object whose keys keep their order.
struct Entries<V>(Vec<(Arc<str>, V)>);

impl<V> Entries<V> {
    fn unless_empty<T: Clone>(entries: &[(Arc<str>, T)], wrap: fn(T) -> V) -> Option<Self> {
        let wrapped = entries
            .iter()
            .cloned()
            .map(|(key, value)| (key, wrap(value)));
        (!entries.is_empty()).then(|| Self(wrapped.collect()))
    }

    fn unwrap_each<T>(entries: Option<Self>, unwrap: fn(V) -> T) -> Vec<(Arc<str>, T)> {
        let entries = entries.map_or_else(Vec::new, |Self(entries)| entries);
        entries
            .into_iter()
            .map(|(key, value)| (key, unwrap(value)))
            .collect()
    }
}

impl<V: Serialize> Serialize for Entries<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Entries<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EntriesVisitor<V>(PhantomData<V>);

        impl<'de, V: Deserialize<'de>> Visitor<'de> for EntriesVisitor<V> {
            type Value = Entries<V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Entries<V>, M::Error> {
                let mut entries = Vec::new();
                while let Some((Text(key), value)) = map.next_entry::<Text, Option<V>>()? {
                    entries.extend(value.map(|value| (key, value)));
                }
                Ok(Entries(entries))
            }
        }

        deserializer.deserialize_map(EntriesVisitor(PhantomData))
    }
}
