//! One JSON object a line: our own log, AIPerf's, or anyone's that has our keys.

use std::sync::LazyLock;

use goodput::Record;
use memchr::memmem::{self, Finder};

use super::fields::Draft;
use super::lines::Lines;
use super::source::Source;
use super::{Sink, aiperf, exact, json, parallel, values};
use crate::analysis::Format;

pub fn read(source: Source, sink: &mut Sink<'_>) -> anyhow::Result<Format> {
    let mut lines = Lines::new(source);
    let mut file_format = Format::JsonLines;
    parallel::parse_lines(&mut lines, parse_leniently, |number, parsed| match parsed {
        Ok((record, format)) => {
            file_format = *format;
            sink.record(record, number, *format);
        }
        Err(problem) => sink.bad_line(number, problem),
    })?;
    lines.note_if_cut_short(sink);
    Ok(file_format)
}

fn parse_leniently(line: &[u8]) -> Result<(Record, Format), String> {
    // Files that were joined with `cat` keep their byte order marks.
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    if line == b"{" {
        return Err(
            "the JSON is spread over lines; make it one object a line with jq -c".to_owned(),
        );
    }
    parse(line).or_else(|problem| match json::without_non_finite(line) {
        Some(mended) => parse(&mended),
        None => Err(problem),
    })
}

fn parse(line: &[u8]) -> Result<(Record, Format), String> {
    static AIPERF_KEY: LazyLock<Finder<'_>> =
        LazyLock::new(|| Finder::new(b"\"request_start_ns\""));
    let text = values::decode(line);
    if AIPERF_KEY.find(line).is_some() && memmem::find(line, b"\"metadata\"").is_some() {
        return Ok((aiperf::parse(&text)?, Format::Aiperf));
    }
    let draft = match exact::parse(&text) {
        Some(draft) => draft,
        None => {
            let mut draft = Draft::default();
            draft.set_from_object("", &text)?;
            draft
        }
    };
    Ok((draft.finish()?, Format::JsonLines))
}
