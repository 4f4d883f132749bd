//! Records as the rows of a table, under the names that `goodput report` reads.

use std::fs::File;
use std::io;

use goodput::Settled;
use serde_json::Value;

use crate::input::LOG_NOTE;

/// Every key that a load test's record can have. A dot leads into an object.
const COLUMNS: &str = "v id started_at class model route streamed outcome finish finish_word status \
    ttft_ms ttfa_ms ttlt_ms e2e_ms tpot_ms max_gap_ms p99_gap_ms reader_wait_ms reading_pace_ms \
    input_tokens cached_tokens output_tokens target_tokens tokens_reported chunks answer_chunks \
    text_bytes choice_count generates retries fallback trace_id trace_sampled shared_stall_ms \
    nearby_prompt_tokens bursts tpot_least_ms tpot_most_ms answer_bytes item_chunks \
    stages_ms.queue stages_ms.upstream_queue stages_ms.load stages_ms.prefill stages_ms.upstream attributes.phase \
    attributes.conversation attributes.turn attributes.turned_away_by verdict failed";

/// A table that has its header.
pub fn start(file: File, separator: u8) -> io::Result<csv::Writer<File>> {
    let mut table = csv::WriterBuilder::new()
        .delimiter(separator)
        .from_writer(file);
    table.write_record(COLUMNS.split(' ').chain([LOG_NOTE]))?;
    Ok(table)
}

pub fn write_row(table: &mut csv::Writer<File>, settled: &Settled, note: &str) -> io::Result<()> {
    let record = serde_json::to_value(settled)?;
    let value = |column: &str| column.split('.').fold(&record, |value, key| &value[key]);
    let cells = COLUMNS.split(' ').map(value).map(cell);
    Ok(table.write_record(cells.chain([note.to_owned()]))?)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run such a text as a formula, and a server chooses some of them.
        Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
            format!("'{text}")
        }
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}
