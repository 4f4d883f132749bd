//! Where a named value goes: the cell of a row, or the entry of another program's JSON.

use std::sync::Arc;
use std::time::Duration;

use goodput::Record;
use goodput::parse::bounded;

use super::aliases::{Alias, Moment};
use super::signs::Sign;
use crate::input::LOG_NOTE;
use crate::input::text::header::{Content, Meaning};
use crate::input::text::values::plain_name;

#[derive(Clone, Debug)]
pub enum Field {
    Id,
    Name(fn(&mut Record) -> &mut Option<Arc<str>>),
    /// The time of an objective.
    Time(fn(&mut Record) -> &mut Option<Duration>),
    OtherTime(fn(&mut Record) -> &mut Option<Duration>),
    Count(fn(&mut Record, u64)),
    Flag(fn(&mut Record, bool)),
    /// A JSON object whose keys are the members of a group.
    Object(Group),
    Member(Group, Arc<str>),
    /// An object such as `response`, which may hold the status, an error or the usage.
    Envelope,
    /// An object such as `usage`, which holds counts of tokens, or their instants.
    Usage,
    Alias(Alias),
    Pauses,
    StartedAt,
    Outcome,
    Sign(Sign),
    Verdict,
    /// What our own table says of its run.
    Note,
    Version,
}

/// The parts of a record whose keys the user chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Stages,
    Attributes,
    Labels,
}

const GROUPS: [(&str, Group); 3] = [
    ("stages_ms", Group::Stages),
    ("attributes", Group::Attributes),
    ("labels", Group::Labels),
];

impl Field {
    /// `TTFT (ms)` and `ttftMs` are `ttft_ms` too.
    pub fn named(name: &str) -> Option<Self> {
        Self::with_key(name)
            .or_else(|| Self::member(name))
            .or_else(|| {
                let name = plain_name(name);
                match &*name {
                    LOG_NOTE => Some(Self::Note),
                    "response" | "http" | "info" => Some(Self::Envelope),
                    name => Self::with_key(name)
                        .or_else(|| Alias::named(name).map(Self::Alias))
                        .or_else(|| Self::in_envelope(name)),
                }
            })
    }

    /// Of a name in snake case. No envelope holds another, which bounds the depth that is read.
    pub fn in_envelope(name: &str) -> Option<Self> {
        match name {
            "usage" | "usage_details" | "usagedetails" | "response_metrics" => Some(Self::Usage),
            "input" | "output" => None,
            _ => Sign::named(name)
                .map(Self::Sign)
                .or_else(|| Alias::among_usage(name).map(Self::Alias)),
        }
    }

    /// `labels.tenant`, say.
    fn member(name: &str) -> Option<Self> {
        let (group, key) = name.split_once('.')?;
        let plain = plain_name(group);
        let &(known, kind) = GROUPS.iter().find(|(known, _)| *known == plain)?;
        // Whatever respelled the group respelled the key too.
        let key = match group == known {
            true => key.to_owned(),
            false => key.to_lowercase().replace(' ', "_"),
        };
        Some(Self::Member(kind, bounded(&key).into()))
    }

    /// A key of the record, spelled as the library writes it.
    pub fn with_key(key: &str) -> Option<Self> {
        fn small(count: u64) -> u32 {
            count.try_into().unwrap_or(u32::MAX)
        }
        Some(match key {
            "v" => Self::Version,
            "id" => Self::Id,
            "class" => Self::Name(|record| &mut record.class),
            "model" => Self::Name(|record| &mut record.model),
            "replica" => Self::Name(|record| &mut record.replica),
            "trace_id" => Self::Name(|record| &mut record.trace_id),
            "route" => Self::Name(|record| &mut record.route),
            "ttft_ms" => Self::Time(|record| &mut record.ttft),
            "ttfa_ms" => Self::Time(|record| &mut record.ttfa),
            "ttlt_ms" => Self::Time(|record| &mut record.ttlt),
            "e2e_ms" => Self::Time(|record| &mut record.e2e),
            "tpot_ms" => Self::Time(|record| &mut record.tpot),
            "max_gap_ms" => Self::Time(|record| &mut record.max_gap),
            "p99_gap_ms" => Self::Time(|record| &mut record.p99_gap),
            "reader_wait_ms" => Self::Time(|record| &mut record.reader_wait),
            "tpot_least_ms" => Self::OtherTime(|record| &mut record.tpot_least),
            "tpot_most_ms" => Self::OtherTime(|record| &mut record.tpot_most),
            "reading_pace_ms" => Self::OtherTime(|record| &mut record.reading_pace),
            "consumer_wait_ms" => Self::OtherTime(|record| &mut record.consumer_wait),
            "shared_stall_ms" => Self::OtherTime(|record| &mut record.shared_stall),
            "input_tokens" => Self::Count(|record, count| record.input_tokens = Some(count)),
            "cached_tokens" => Self::Count(|record, count| record.cached_tokens = Some(count)),
            "output_tokens" => Self::Count(|record, count| record.output_tokens = Some(count)),
            "target_tokens" => Self::Count(|record, count| record.target_tokens = Some(count)),
            "bursts" => Self::Count(|record, count| record.bursts = Some(count)),
            "nearby_prompt_tokens" => {
                Self::Count(|record, count| record.nearby_prompt_tokens = Some(count))
            }
            "chunks" => Self::Count(|record, count| record.chunks = Some(count)),
            "answer_chunks" => Self::Count(|record, count| record.answer_chunks = Some(count)),
            "answer_bytes" => Self::Count(|record, count| record.answer_bytes = Some(count)),
            "item_chunks" => Self::Count(|record, count| record.item_chunks = Some(count)),
            "choice_count" => Self::Count(|record, count| record.choices = Some(count)),
            "text_bytes" => Self::Count(|record, count| record.text_bytes = Some(count)),
            "retries" => Self::Count(|record, count| record.retries = small(count)),
            "hedges" => Self::Count(|record, count| record.hedges = small(count)),
            "hedge_won" => Self::Flag(|record, flag| record.hedge_won = flag),
            "tokens_reported" => Self::Flag(|record, flag| record.tokens_reported = Some(flag)),
            "trace_sampled" => Self::Flag(|record, flag| record.trace_sampled = Some(flag)),
            "streamed" => Self::Flag(|record, flag| record.streamed = Some(flag)),
            "fallback" => Self::Flag(|record, flag| record.fallback = flag),
            "generates" => Self::Flag(|record, flag| record.generates = Some(flag)),
            "unclassed" => Self::Flag(|record, flag| record.unclassed = flag),
            "stages_ms" => Self::Object(Group::Stages),
            "attributes" => Self::Object(Group::Attributes),
            "labels" => Self::Object(Group::Labels),
            "pauses" => Self::Pauses,
            "started_at" => Self::StartedAt,
            "outcome" => Self::Outcome,
            "status" => Self::Sign(Sign::Status),
            "finish" => Self::Sign(Sign::Finish),
            "finish_word" => Self::Sign(Sign::FinishWord),
            "verdict" => Self::Verdict,
            _ => return None,
        })
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Time(_))
    }
}

impl Meaning for Field {
    fn named(name: &str) -> Option<Self> {
        // In a table, a column `response` holds the answer's text.
        Self::named(name).filter(|field| !matches!(field, Self::Envelope))
    }

    fn content(&self) -> Content {
        match self {
            Self::Time(_) | Self::OtherTime(_) | Self::Member(Group::Stages, _) => Content::Measure,
            Self::Count(_) => Content::Count,
            Self::StartedAt => Content::DateTime,
            Self::Name(_) | Self::Member(..) => Content::Name,
            Self::Alias(alias) => alias.content(),
            _ => Content::Other,
        }
    }

    fn are_enough(fields: &[&Self]) -> bool {
        fields.iter().any(|field| match field {
            Self::Time(_) | Self::Alias(Alias::Time(..) | Alias::BareDuration) => true,
            Self::Alias(Alias::Instant(moment, _)) => *moment != Moment::Start,
            _ => false,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde::de::value::Error;
    use serde::de::{Error as _, Visitor};
    use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

    use super::*;

    /// Fails with the keys that a struct asks for and that have no [`Field`].
    struct UnknownKeys;

    impl<'a> Deserializer<'a> for UnknownKeys {
        type Error = Error;

        fn deserialize_struct<V: Visitor<'a>>(
            self,
            _: &str,
            keys: &[&str],
            _: V,
        ) -> Result<V::Value, Error> {
            let unknown = keys.iter().filter(|key| Field::with_key(key).is_none());
            Err(Error::custom(format!("{:?}", unknown.collect::<Vec<_>>())))
        }

        fn deserialize_any<V: Visitor<'a>>(self, _: V) -> Result<V::Value, Error> {
            Err(Error::custom("not a struct"))
        }

        forward_to_deserialize_any! {
            <W: Visitor<'a>>
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    #[test]
    fn every_key_of_the_library_has_a_field() {
        let unknown = Record::deserialize(UnknownKeys).unwrap_err();
        assert_eq!(unknown.to_string(), "[]");
    }

    #[test]
    fn a_member_of_a_group_is_found_however_its_header_is_spelled() {
        for name in [
            "stages_ms.upstream_queue",
            "STAGES_MS.UPSTREAM_QUEUE",
            "Stages Ms.Upstream Queue",
            "Stages (ms).upstream queue",
        ] {
            let Some(Field::Member(Group::Stages, key)) = Field::named(name) else {
                panic!("{name} is no stage");
            };
            assert_eq!(&*key, "upstream_queue");
        }
    }
}
