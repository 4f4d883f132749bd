//! What our own log says beside its records: of misses that are still open, of dropped records, and
//! of a run that has not ended.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use goodput::{Objective, Outcome, Record, Slo};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::records::Field;
use super::text::table::Row;
use crate::analysis::{CUT_SHORT, Facts, Origin, Run, WallTime};

/// The key under which a line has its note.
pub const LOG_NOTE: &str = "log_note";
/// The notes in the first and the last record of a run of `bench` or `sim`.
pub const UNFINISHED: &str = "unfinished";
pub const ENDED: &str = "ended";
/// The fact that says how many records a run of `bench` or `sim` wrote.
pub const RECORDS_WRITTEN: &str = "records_written";
/// The value of the fact [`CUT_SHORT`] until such a run has ended.
pub const NOT_ENDED: &str = "it was killed, or has not ended yet";

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    OpenMiss(Box<Open>),
    /// It has fallen silent or behind, but has broken no limit of its own service.
    OpenSlow(Box<Open>),
    Settles(u64),
    Dropped {
        records: u32,
        at_unix_ms: u64,
    },
    Unfinished,
    Ended,
    /// The line is the beginning of a JSON value.
    #[serde(skip)]
    BreaksOff,
}

#[derive(Clone, Deserialize)]
pub struct Open {
    key: u64,
    so_far: Record,
    pace_ms: Option<f64>,
    #[serde(default)]
    overdue: bool,
}

impl Open {
    /// Whether it is over a limit, too slow for one, or has taken unusually long.
    fn may_be_late(&self, slo: &Slo) -> bool {
        use Objective::{E2e, Ttfa, Ttft, Ttlt};
        let verdict = slo.judge(&self.so_far);
        // Where a stated limit will end its wait, it is not late before then.
        let limits: &[_] = match self.so_far.streamed {
            Some(false) => &[E2e, Ttlt],
            _ => &[E2e, Ttlt, Ttft, Ttfa],
        };
        let has_time =
            self.so_far.ttft.is_none() && limits.iter().any(|&it| slo.limit(it).is_some());
        let pace = |ms: f64| Duration::try_from_secs_f64(ms / 1e3).unwrap_or(Duration::MAX);
        verdict.violations().next().is_some()
            || (self.overdue && !has_time)
            || self.pace_ms.is_some_and(|ms| !slo.allows_pace(pace(ms)))
    }
}

impl Note {
    /// Quick for a line that is a record and nothing more.
    pub fn in_line(line: &[u8], is_record: bool) -> Option<Self> {
        #[derive(Deserialize)]
        struct Noted {
            log_note: Note,
        }

        let breaks_off = || serde_json::from_slice::<IgnoredAny>(line).is_err_and(|it| it.is_eof());
        if !is_record && breaks_off() {
            return Some(Self::BreaksOff);
        }
        memchr::memmem::find(line, LOG_NOTE.as_bytes())?;
        Some(serde_json::from_slice::<Noted>(line).ok()?.log_note)
    }

    pub fn in_row(row: &Row<'_, Field>) -> Option<Self> {
        let (_, _, text) = row.cells().find(|cell| matches!(cell.1, Field::Note))?;
        match &*text.trim().to_ascii_lowercase() {
            UNFINISHED => Some(Self::Unfinished),
            ENDED => Some(Self::Ended),
            _ => None,
        }
    }
}

/// The notes of all the files of a run, since a request may end in the next file.
#[derive(Default)]
pub struct LogNotes {
    open: BTreeMap<u64, OpenRequest>,
    settled: HashSet<u64>,
    unfinished_runs: u64,
    /// The latest line that breaks off.
    pub broken_off: Option<u64>,
}

struct OpenRequest {
    note: Open,
    has_missed: bool,
    file: String,
    line: u64,
}

impl LogNotes {
    /// Says whether the line holds nothing but the note.
    pub fn take(&mut self, note: &Note, file: &str, line: u64, run: &mut Run) -> bool {
        match *note {
            Note::OpenMiss(ref open) | Note::OpenSlow(ref open) => {
                if !self.settled.contains(&open.key) {
                    let request = OpenRequest {
                        note: Open::clone(open),
                        has_missed: matches!(note, Note::OpenMiss(_)),
                        file: file.to_owned(),
                        line,
                    };
                    self.open.insert(open.key, request);
                }
                return true;
            }
            Note::Settles(key) => {
                self.open.remove(&key);
                self.settled.insert(key);
            }
            Note::Dropped {
                records,
                at_unix_ms,
            } => {
                run.add_dropped(records.into(), WallTime(at_unix_ms.saturating_mul(1000)));
                return true;
            }
            Note::Unfinished => self.unfinished_runs += 1,
            Note::Ended => self.unfinished_runs = self.unfinished_runs.saturating_sub(1),
            Note::BreaksOff => self.broken_off = Some(line),
        }
        false
    }

    /// Adds the requests whose records never came.
    pub fn close(self, run: &mut Run) {
        if self.unfinished_runs > 0 && run.facts.get(CUT_SHORT).is_none() {
            run.facts.set(CUT_SHORT, NOT_ENDED);
        }
        for mut request in self.open.into_values() {
            let record = &mut request.note.so_far;
            (record.outcome, record.outcome_assumed) = (Outcome::TimedOut, false);
            let origin = Origin {
                file: &request.file,
                line: Some(request.line),
                is_open: true,
                was_miss: request.has_missed,
                ..Origin::default()
            };
            let note = &request.note;
            let class = run.class_of(&note.so_far);
            if request.has_missed || class.tiers().any(|(_, slo)| note.may_be_late(slo)) {
                run.add_from(&note.so_far, origin);
            }
        }
    }
}

/// How many of the records that a run wrote are no longer among the `lines` of its file.
pub fn taken_out(facts: &Facts, lines: u64) -> u64 {
    let written = facts.get(RECORDS_WRITTEN).and_then(|it| it.parse().ok());
    written.map_or(0, |written: u32| u64::from(written).saturating_sub(lines))
}
