//! What a log says beside its records, under the key `log_note`. This is a stored format too.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::Serialize;
use serde_json::Value;

use super::Standing;
use crate::{Record, Settled};

/// The most bytes that a line about dropped records takes.
pub(super) const DROPPED_BYTES: usize = 96;

/// One line of the log.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Line<'a> {
    Record {
        #[serde(flatten)]
        settled: &'a Settled,
        #[serde(skip_serializing_if = "Option::is_none")]
        log_note: Option<Note<'a>>,
    },
    /// It has no `verdict`, so a script that counts those counts each request once.
    Note { v: u32, log_note: Note<'a> },
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Note<'a> {
    OpenMiss {
        key: u64,
        so_far: &'a Record,
    },
    OpenSlow {
        key: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        pace_ms: Option<f64>,
        overdue: bool,
        so_far: &'a Record,
    },
    /// On the record of a request that was noted while it was open, with that note's key.
    Settles(u64),
    /// Since the last such note.
    Dropped {
        records: u64,
        at_unix_ms: u128,
    },
}

impl<'a> Line<'a> {
    pub(super) fn record(settled: &'a Settled, key: Option<u64>) -> Self {
        let log_note = key.map(Note::Settles);
        Self::Record { settled, log_note }
    }

    pub(super) fn open(key: u64, so_far: &'a Record, standing: Standing) -> Self {
        Self::note(match standing.has_missed {
            true => Note::OpenMiss { key, so_far },
            false => Note::OpenSlow {
                key,
                pace_ms: standing.pace.map(|pace| pace.as_micros() as f64 / 1e3),
                overdue: standing.is_overdue,
                so_far,
            },
        })
    }

    pub(super) fn dropped(records: u64) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let at_unix_ms = now.unwrap_or_default().as_millis();
        Self::note(Note::Dropped {
            records,
            at_unix_ms,
        })
    }

    fn note(log_note: Note<'a>) -> Self {
        Self::Note { v: 1, log_note }
    }
}

/// What some lines of a log stand for. A torn line stands for nothing.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) records: u64,
    /// The requests that their notes tell of.
    pub(super) noted: u64,
}

impl Contents {
    pub(super) fn of(text: &[u8]) -> Self {
        let mut contents = Self::default();
        let lines = text.split(|&byte| byte == b'\n');
        for line in lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok()) {
            let dropped = line.pointer("/log_note/dropped/records");
            match line.get("verdict") {
                Some(_) => contents.records += 1,
                None => contents.noted += dropped.and_then(Value::as_u64).unwrap_or(1),
            }
        }
        contents
    }
}
