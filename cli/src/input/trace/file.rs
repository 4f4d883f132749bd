//! The rows of a trace as they stand in its file, which is a table or JSON.

use std::path::Path;

use anyhow::{bail, ensure};

use super::fields::{Entry, Field};
use crate::input::text::header::{Layout, Meaning};
use crate::input::text::json;
use crate::input::text::objects::Objects;
use crate::input::text::remarks::Remarks;
use crate::input::text::source::{self, Source};
use crate::input::text::table::Table;

const NOT_A_TRACE: &str = "this is not a trace. A trace is CSV or JSON lines with a time and two \
    lengths, such as timestamp_ms, input_tokens and output_tokens";

pub enum File {
    Table(Box<Table<Field>>),
    Objects(Objects),
}

/// Whether a file that begins with `head` has the columns or keys of a trace.
pub fn is_trace(head: &[u8]) -> bool {
    if !Objects::begin(head) {
        return Layout::<Field>::find(head).is_some();
    }
    let keys = json::first_keys(head);
    let fields: Vec<_> = keys.iter().filter_map(|key| Field::named(key)).collect();
    Field::are_enough(&fields.iter().collect::<Vec<_>>())
}

impl File {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        const NO_PIPE: &str = "a trace is read more than once, so it must be a file and not a pipe";
        ensure!(!source::is_stdin(path), NO_PIPE);
        let source = Source::open(path, None)?;
        ensure!(source.stored_bytes.is_some(), NO_PIPE);
        let head = source.head();
        if !Objects::begin(head)
            && let Some(layout) = Layout::find(head)
        {
            Ok(Self::Table(Box::new(Table::new(source, layout)?)))
        } else if Objects::occur_in(head) {
            Ok(Self::Objects(Objects::new(source)))
        } else {
            bail!(NOT_A_TRACE)
        }
    }

    pub fn next(
        &mut self,
        remarks: &mut Remarks,
    ) -> anyhow::Result<Option<(u64, Result<Entry, String>)>> {
        let (next, cut_short_at) = match self {
            Self::Table(table) => {
                let row = table.next(remarks)?;
                let entry = row.map(|(line, row)| (line, row.and_then(|row| Entry::of_row(&row))));
                (entry, table.cut_short_at())
            }
            Self::Objects(objects) => {
                let object = objects.next()?;
                let entry = object
                    .map(|(line, object)| (line, json::parse_leniently(object, Entry::of_object)));
                (entry, objects.cut_short_at())
            }
        };
        if let (None, Some(line)) = (&next, cut_short_at) {
            remarks.say(format!("the gzip stream is cut short after line {line}."));
        }
        Ok(next)
    }
}
