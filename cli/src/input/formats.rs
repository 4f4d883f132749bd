//! Tells a file's format by its content, and reads it.

use anyhow::{Context, bail, ensure};
use goodput::Vocabulary;
use goodput::parse::bounded;

use super::log_notes::{LOG_NOTE, Note};
use super::peers::{self, aiperf, arrays, guidellm, llmperf};
use super::records::{self, A_TIME, Field, Parsed};
use super::sink::Sink;
use super::text::encoding::NOT_UTF8;
use super::text::header::Layout;
use super::text::objects::Objects;
use super::text::source::Source;
use super::text::table::{MAX_UNREAD, Table};
use super::text::{json, parallel};
use super::trace::is_trace;
use crate::analysis::Format;

pub fn read(source: Source, sink: &mut Sink<'_>) -> anyhow::Result<Format> {
    let head = source.head();
    let mut keys = json::first_keys(head);
    keys.retain(|key| key != LOG_NOTE);
    let is_time = |key: &String| Field::named(key).is_some_and(|field| field.is_time());
    let has_time = keys.iter().any(is_time);
    if !keys.is_empty() && !has_time {
        if arrays::recognises(&keys) {
            return arrays::read(source, sink);
        } else if guidellm::recognises(&keys) {
            return guidellm::read(source, sink);
        } else if let Some(advice) = peers::advice_for_summary(head) {
            bail!(advice);
        }
    }
    if !Objects::begin(head)
        && let Some(layout) = Layout::find(head)
    {
        return read_table(Table::new(source, layout)?, sink);
    }
    if let Some(line) = start_of_late_document(head) {
        bail!("the JSON begins on line {line}; remove the text above it, and any below its end");
    }
    // A record log is a trace too, so that can be said only of a file that gives no record.
    let could_be_a_trace = !has_time && is_trace(head);
    let is_json = head.trim_ascii().is_empty() || Objects::occur_in(head);
    ensure!(is_json || !head.contains(&0), "this {NOT_UTF8}");
    let wrapper = key_around_records(head);
    let format = is_json.then(|| read_objects(Objects::new(source), sink));
    if let Some(key) = wrapper.filter(|_| sink.is_empty()) {
        let key = bounded(&key);
        bail!("the requests are inside the key {key:?}; save its array alone");
    }
    let format = format.transpose()?;
    ensure!(
        !(could_be_a_trace && sink.is_empty()),
        "this is a trace, which has no latencies; replay it with sim --trace or bench --trace"
    );
    if format == Some(Format::JsonLines) {
        let unread = keys.iter().filter(|key| Field::named(key).is_none());
        note_unread("keys", unread.map(|key| bounded(key)), sink);
    }
    format.with_context(|| {
        format!(
            "this is neither JSON lines nor a table whose header names {A_TIME}; \
             a server must log each request as JSON, with no text before it on its line"
        )
    })
}

/// The key of an array of records, if the file is one object around it, as an API's page is.
fn key_around_records(head: &[u8]) -> Option<String> {
    let (before, array) = head.split_at(memchr::memchr(b'[', head)?);
    let is_known = |key: &String| Field::named(key).is_some();
    let holds_records = json::first_keys(array).iter().any(is_known);
    json::first_keys(before).pop().filter(|_| holds_records)
}

/// The line on which a tool's result or an array begins, if a title or a fence stands above it.
/// Line by line, such JSON would be misread.
fn start_of_late_document(head: &[u8]) -> Option<usize> {
    let lines = head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let (line, number) = lines
        .zip(1..)
        .find(|(line, _)| line.starts_with(b"{") || line.starts_with(b"["))?;
    let keys = json::first_keys(line);
    let is_document = matches!(line, [b'{' | b'['] | [b'[', b'{', ..])
        || arrays::recognises(&keys)
        || guidellm::recognises(&keys);
    (is_document && !Objects::begin(head)).then_some(number)
}

fn read_table(mut table: Table<Field>, sink: &mut Sink<'_>) -> anyhow::Result<Format> {
    while let Some((line, row)) = table.next(&mut sink.remarks)? {
        if let Some(note) = row.as_ref().ok().and_then(Note::in_row) {
            sink.note(&note, line);
        }
        match row.and_then(|row| records::of_row(&row, sink.vocabulary)) {
            Ok(parsed) => sink.request(&parsed, line, Format::Csv),
            Err(problem) => {
                sink.bad_line(line, &problem);
                sink.run.input.torn_lines += u64::from(table.is_row_torn());
            }
        }
    }
    note_unread("columns", table.unread.iter().map(String::as_str), sink);
    sink.note_if_cut_short(table.cut_short_at());
    Ok(Format::Csv)
}

fn read_objects(mut objects: Objects, sink: &mut Sink<'_>) -> anyhow::Result<Format> {
    let mut file_format = Format::JsonLines;
    let vocabulary = sink.vocabulary.clone();
    let parse = move |object: &[u8]| {
        let parsed = json::parse_leniently(object, |object| parse_object(object, &vocabulary));
        (Note::in_line(object, parsed.is_ok()), parsed)
    };
    parallel::parse_objects(&mut objects, parse, |line, (note, parsed)| {
        let is_only_a_note = note.as_ref().is_some_and(|note| sink.note(note, line));
        match parsed {
            _ if is_only_a_note => {}
            Ok((parsed, format)) => {
                file_format = *format;
                sink.request(parsed, line, *format);
            }
            Err(problem) => sink.bad_line(line, problem),
        }
    })?;
    sink.note_if_torn(objects.unclosed_line());
    sink.note_if_cut_short(objects.cut_short_at());
    Ok(file_format)
}

fn parse_object(object: &str, vocabulary: &Vocabulary) -> Result<(Parsed, Format), String> {
    Ok(
        if let Some(parsed) = records::of_exact_object(object, vocabulary) {
            (parsed?, Format::JsonLines)
        } else if aiperf::recognises(object) {
            (aiperf::parse(object, vocabulary)?.into(), Format::Aiperf)
        } else if llmperf::recognises(object) {
            (llmperf::parse(object, vocabulary)?.into(), Format::Llmperf)
        } else {
            (records::of_object(object, vocabulary)?, Format::JsonLines)
        },
    )
}

/// One of them may say which requests failed.
fn note_unread<'a>(what: &str, names: impl Iterator<Item = &'a str>, sink: &mut Sink<'_>) {
    let names: Vec<_> = names.take(MAX_UNREAD).collect();
    if !names.is_empty() {
        sink.remarks
            .say(format!("these {what} are not read: {}.", names.join(", ")));
    }
}
