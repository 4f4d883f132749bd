//! A record as one line of a log. The keys here are a stored format: add, but never change.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Record;
use super::timestamp::Timestamp;
use crate::model::units::Millis;
use crate::{Finish, Objective, Outcome, Vocabulary};

const VERSION: u32 = 1;

/// Defines [`Line`] and its conversions from the list of `key: stored type = field of the record`.
/// Every key is optional, and is left out when it has no value.
macro_rules! define_line {
    ($($key:ident: $stored:ty = $field:ident,)+) => {
        #[derive(Serialize, Deserialize)]
        #[serde(expecting = "a record: an object with keys such as `ttft_ms`")]
        pub(crate) struct Line {
            v: Option<u32>,
            $(#[serde(skip_serializing_if = "Option::is_none")] $key: Option<$stored>,)+
            // These two are for people and log queries. Tools judge the record again.
            #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
            verdict: Option<&'static str>,
            #[serde(skip_serializing_if = "Vec::is_empty", skip_deserializing)]
            failed: Vec<Objective>,
        }

        impl Line {
            fn from_fields(record: &Record) -> Self {
                Self {
                    v: Some(VERSION),
                    $($key: Stores::store(&record.$field),)+
                    verdict: None,
                    failed: Vec::new(),
                }
            }

            fn into_record(self) -> Record {
                Record {
                    outcome_assumed: self.outcome.is_none(),
                    $($field: Stores::restore(self.$key),)+
                }
            }
        }
    };
}

define_line! {
    id: Text = id,
    started_at: Timestamp = started_at,
    class: Text = class,
    model: Text = model,
    route: Text = route,
    streamed: bool = streamed,
    outcome: Outcome = outcome,
    finish: Finish = finish,
    status: u16 = status,
    ttft_ms: Millis = ttft,
    ttlt_ms: Millis = ttlt,
    e2e_ms: Millis = e2e,
    tpot_ms: Millis = tpot,
    max_gap_ms: Millis = max_gap,
    p99_gap_ms: Millis = p99_gap,
    input_tokens: u64 = input_tokens,
    cached_tokens: u64 = cached_tokens,
    output_tokens: u64 = output_tokens,
    target_tokens: u64 = target_tokens,
    tokens_reported: bool = tokens_reported,
    chunks: u64 = chunks,
    stages_ms: Entries<Millis> = stages,
    retries: u32 = retries,
    hedges: u32 = hedges,
    hedge_won: bool = hedge_won,
    fallback: bool = fallback,
    attributes: Entries<Text> = attributes,
    labels: Entries<Text> = labels,
    finish_word: Text = finish_word,
    ttfa_ms: Millis = ttfa,
    answer_chunks: u64 = answer_chunks,
    reader_wait_ms: Millis = reader_wait,
    reading_pace_ms: Millis = reading_pace,
    consumer_wait_ms: Millis = consumer_wait,
    pauses: Vec<Text> = pauses,
    generates: bool = generates,
    unclassed: bool = unclassed,
    text_bytes: u64 = text_bytes,
    choice_count: u64 = choices,
    replica: Text = replica,
    trace_id: Text = trace_id,
    trace_sampled: bool = trace_sampled,
    shared_stall_ms: Millis = shared_stall,
    nearby_prompt_tokens: u64 = nearby_prompt_tokens,
    bursts: u64 = bursts,
    tpot_least_ms: Millis = tpot_least,
    tpot_most_ms: Millis = tpot_most,
    answer_bytes: u64 = answer_bytes,
    item_chunks: u64 = item_chunks,
}

impl Line {
    pub(crate) fn new(record: &Record) -> Self {
        let mut line = Self::from_fields(record);
        // An assumption is not written as a fact, and what is rare is written only if it happened.
        line.outcome
            .take_if(|outcome| record.outcome_assumed && *outcome == Outcome::Completed);
        line.hedges.take_if(|hedges| *hedges == 0);
        line.hedge_won.take_if(|won| record.hedges == 0 && !*won);
        line.unclassed.take_if(|unclassed| !*unclassed);
        line
    }

    pub(crate) fn with_verdict(self, grade: &'static str, failed: Vec<Objective>) -> Self {
        Self {
            verdict: Some(grade),
            failed,
            ..self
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

/// The value of a key, which stores a record's field of the type `Field`.
trait Stores<Field>: Sized {
    fn store(field: &Field) -> Option<Self>;

    fn restore(stored: Option<Self>) -> Field;
}

impl<T: Copy + Default> Stores<T> for T {
    fn store(field: &T) -> Option<T> {
        Some(*field)
    }

    fn restore(stored: Option<T>) -> T {
        stored.unwrap_or_default()
    }
}

impl<T: Copy> Stores<Option<T>> for T {
    fn store(field: &Option<T>) -> Option<T> {
        *field
    }

    fn restore(stored: Option<T>) -> Option<T> {
        stored
    }
}

/// For a type that wraps one value to give it another form.
macro_rules! stores_wrapped {
    ($($wrapper:ident($value:ty)),+) => {$(
        impl Stores<Option<$value>> for $wrapper {
            fn store(field: &Option<$value>) -> Option<Self> {
                field.clone().map(Self)
            }

            fn restore(stored: Option<Self>) -> Option<$value> {
                stored.map(|wrapped| wrapped.0)
            }
        }
    )+};
}

stores_wrapped!(Text(Arc<str>), Millis(Duration), Timestamp(SystemTime));

impl Stores<Vec<Arc<str>>> for Vec<Text> {
    fn store(field: &Vec<Arc<str>>) -> Option<Self> {
        (!field.is_empty()).then(|| field.iter().cloned().map(Text).collect())
    }

    fn restore(stored: Option<Self>) -> Vec<Arc<str>> {
        let texts = stored.into_iter().flatten();
        texts.map(|Text(text)| text).collect()
    }
}

impl<T: Clone, V: Stores<Option<T>>> Stores<Vec<(Arc<str>, T)>> for Entries<V> {
    fn store(field: &Vec<(Arc<str>, T)>) -> Option<Self> {
        let store = |(key, value)| Some((key, V::store(&Some(value))?));
        (!field.is_empty()).then(|| Self(field.iter().cloned().filter_map(store).collect()))
    }

    fn restore(stored: Option<Self>) -> Vec<(Arc<str>, T)> {
        let restore = |(key, value)| Some((key, V::restore(Some(value))?));
        let entries = stored.into_iter().flat_map(|Self(entries)| entries);
        entries.filter_map(restore).collect()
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
