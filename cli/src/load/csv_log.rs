//! Records as the rows of a table, under the names that `goodput report` reads.

use std::borrow::Cow;
use std::io::{self, Write};

use goodput::Settled;
use serde_json::Value;

/// Every key that a load test's record can have. A dot leads into an object.
const COLUMNS: &str = "v id started_at class model route streamed outcome finish finish_word status \
    ttft_ms ttfa_ms ttlt_ms e2e_ms tpot_ms max_gap_ms p99_gap_ms reader_wait_ms reading_pace_ms \
    input_tokens cached_tokens output_tokens target_tokens tokens_reported chunks answer_chunks \
    retries fallback stages_ms.queue stages_ms.prefill attributes.phase attributes.conversation \
    attributes.turn attributes.turned_away_by verdict failed";

pub fn write_header(out: &mut impl Write, separator: u8) -> io::Result<()> {
    write_cells(out, separator, COLUMNS.split(' ').map(Cow::from))
}

pub fn write_row(out: &mut impl Write, separator: u8, settled: &Settled) -> io::Result<()> {
    let record = serde_json::to_value(settled)?;
    let value = |column: &str| column.split('.').fold(&record, |value, key| &value[key]);
    write_cells(out, separator, COLUMNS.split(' ').map(value).map(cell))
}

fn write_cells<'a>(
    out: &mut impl Write,
    separator: u8,
    cells: impl Iterator<Item = Cow<'a, str>>,
) -> io::Result<()> {
    for (index, cell) in cells.enumerate() {
        if index > 0 {
            out.write_all(&[separator])?;
        }
        if cell.contains(['"', '\r', '\n', separator.into()]) {
            write!(out, "\"{}\"", cell.replace('"', "\"\""))?;
        } else {
            out.write_all(cell.as_bytes())?;
        }
    }
    out.write_all(b"\n")
}

fn cell(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        // A spreadsheet would run such a text as a formula, and a server chooses some of them.
        Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
            format!("'{text}").into()
        }
        Value::String(text) => text.into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(cell)).join(" ").into(),
        other => other.to_string().into(),
    }
}
