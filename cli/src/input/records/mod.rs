//! Records from named values: our own log, and any CSV or JSON that has the record's keys.

mod aliases;
pub mod derive;
mod draft;
pub mod errors;
mod exact;
mod fields;
mod signs;

use goodput::{Record, Vocabulary};

pub use self::fields::Field;

use self::draft::Draft;
use super::text::table::Row;

/// What a row needs, in words for an error.
pub const A_TIME: &str = "a time with its unit in its name, such as ttft_ms or latency_s, or a start_time and an end_time";

/// One request, as a file has it.
#[derive(Debug, Default)]
pub struct Parsed {
    pub record: Record,
    /// Something odd about it, which the user should know. It has no full stop.
    pub remark: Option<&'static str>,
    /// If the library has judged it once.
    pub verdict: Option<goodput::Grade>,
    /// Its start counts from some moment other than 1970.
    pub has_relative_clock: bool,
    /// The row stands for some other step of a trace, and is no request.
    pub is_another_step: bool,
}

impl From<Record> for Parsed {
    fn from(record: Record) -> Self {
        Self {
            record,
            ..Self::default()
        }
    }
}

pub fn of_row(row: &Row<'_, Field>, vocabulary: &Vocabulary) -> Result<Parsed, String> {
    let mut draft = Draft::default();
    for (name, field, text) in row.cells() {
        draft.set(name, field, text, row.notation)?;
    }
    draft.finish(vocabulary)
}

/// `None` unless the object is written exactly as our own log is.
pub fn of_exact_object(object: &str, vocabulary: &Vocabulary) -> Option<Result<Parsed, String>> {
    Some(exact::parse(object)?.finish(vocabulary))
}

pub fn of_object(object: &str, vocabulary: &Vocabulary) -> Result<Parsed, String> {
    let mut draft = Draft::default();
    draft.set_from_object(object, Field::named)?;
    draft.finish(vocabulary)
}
