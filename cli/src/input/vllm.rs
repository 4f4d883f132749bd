//! The result of `vllm bench serve --save-detailed`: an object of parallel arrays for each run.

use std::io::Read;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{bail, ensure};
use goodput::Record;
use goodput::internal::bounded;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::derive::{self, Gaps};
use super::fields::Field;
use super::source::Source;
use super::{Sink, json, values};
use crate::analysis::Facts;
use crate::analysis::Format;
use crate::render::format::millis;

const MAX_BYTES: u64 = 1 << 30;
const MAX_BROKEN_RUNS: u32 = 100;
const MAX_FACTS: usize = 64;
const TOO_LARGE: &str = "the file is larger than the limit of 1 GiB for a vLLM result";

/// Keys that only such a result has. Both clients write one of them before any long array.
const TELLTALE_KEYS: [&str; 9] = [
    "ttfts",
    "itls",
    "input_lens",
    "output_lens",
    "generated_texts",
    "tokenizer_id",
    "num_prompts",
    "burstiness",
    "total_input_tokens",
];

/// The keys that describe the run, and the facts that they become.
const FACTS: [(&str, &str); 9] = [
    ("date", "date"),
    ("backend", "backend"),
    ("label", "label"),
    ("model_id", "model"),
    ("tokenizer_id", "tokenizer"),
    ("num_prompts", "prompts"),
    ("request_rate", "rate"),
    ("burstiness", "burstiness"),
    ("max_concurrency", "concurrency"),
];

pub fn recognises(head: &[u8]) -> bool {
    let (mut has_telltale, mut has_our_times) = (false, false);
    let mended = json::without_non_finite(head);
    json::for_each_key(mended.as_deref().unwrap_or(head), |key| {
        has_telltale |= TELLTALE_KEYS.contains(&key);
        has_our_times |= matches!(Field::named(key), Some(Field::Time(_)));
    });
    has_telltale && !has_our_times
}

/// Times are in seconds. The arrays have an entry for each request, failures included.
#[derive(Deserialize)]
struct Benchmark {
    model_id: Option<String>,
    duration: Option<f64>,
    completed: Option<usize>,
    ttfts: Option<Vec<Option<f64>>>,
    itls: Option<Vec<Option<Gaps>>>,
    input_lens: Option<Vec<Option<u64>>>,
    output_lens: Option<Vec<Option<u64>>>,
    errors: Option<Vec<Option<String>>>,
    start_times: Option<Vec<Option<f64>>>,
    latencies: Option<Vec<Option<f64>>>,
    queue_times: Option<Vec<Option<f64>>>,
}

pub fn read(mut source: Source, sink: &mut Sink<'_>) -> anyhow::Result<Format> {
    ensure!(
        source.stored_bytes.is_none_or(|bytes| bytes <= MAX_BYTES),
        TOO_LARGE
    );
    let mut bytes = Vec::new();
    source
        .by_ref()
        .take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, TOO_LARGE);
    let bytes = json::without_non_finite(&bytes).unwrap_or(bytes);
    let text = values::decode(&bytes);

    let (mut rest, mut line, mut runs, mut broken) = (&*text, 1, 0, 0);
    let mut advance = |rest: &mut &str, bytes: usize| {
        line += memchr::memchr_iter(b'\n', &rest.as_bytes()[..bytes]).count() as u64;
        *rest = &rest[bytes..];
        line
    };
    loop {
        let blank = rest.len() - rest.trim_start().len();
        let line = advance(&mut rest, blank);
        let mut objects = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let (length, outcome) = match objects.next() {
            None => break,
            Some(Ok(_)) => (
                objects.byte_offset(),
                read_run(&rest[..objects.byte_offset()], line, sink),
            ),
            // Each appended run starts a line, so the next can still be read.
            Some(Err(error)) => (
                rest.find("\n{").unwrap_or(rest.len()),
                Err(anyhow::anyhow!(json::describe(&error))),
            ),
        };
        match outcome {
            Ok(()) => runs += 1,
            // A broken run may be read to the end of the file before that shows.
            Err(problem) if broken == MAX_BROKEN_RUNS => {
                bail!("line {line}: {problem}, and {broken} runs before it are broken too")
            }
            Err(problem) => {
                broken += 1;
                sink.bad_line(line, &problem.to_string());
            }
        }
        advance(&mut rest, length);
    }
    if runs > 1 {
        sink.note(&format!(
            "its {runs} runs are judged as one, laid end to end."
        ));
    }
    Ok(Format::Vllm)
}

fn read_run(object: &str, line: u64, sink: &mut Sink<'_>) -> anyhow::Result<()> {
    let benchmark: Benchmark =
        serde_json::from_str(object).map_err(|error| anyhow::anyhow!(json::describe(&error)))?;
    let count = benchmark.count()?;
    let starts = benchmark.start_times.iter().flatten().flatten().copied();
    // A request that failed before it was sent has the start 0, far from the others.
    let last_start = starts.clone().fold(0.0, f64::max);
    let is_plausible = |&start: &f64| {
        start > 0.0
            || benchmark
                .duration
                .is_none_or(|duration| last_start <= duration)
    };
    let first_start = starts.filter(is_plausible).reduce(f64::min);
    let timing = &mut sink.run.timing;
    let origin =
        UNIX_EPOCH + Duration::from_micros(timing.relative.map_or(0, |extent| extent.last_end));
    if let (None, Some(duration)) = (first_start, benchmark.duration.and_then(seconds)) {
        timing.stated += duration;
        timing.stated_requests += count as u64;
    }

    // Old versions count an empty reply as completed, and a failure's reason may be empty too.
    // The two look alike, and only the total tells which a file has.
    let without_error = (0..count)
        .filter(|&index| benchmark.error(index).is_empty())
        .count();
    let blanks_completed = benchmark.completed == Some(without_error);
    for index in 0..count {
        match benchmark.record(index, blanks_completed) {
            Ok(mut record) => {
                let offset = at(&benchmark.start_times, index)
                    .zip(first_start)
                    .and_then(|(start, first)| seconds(start - first));
                record.started_at = offset.map(|offset| origin + offset);
                sink.record(&record, line, Format::Vllm);
            }
            Err(problem) => sink.bad_line(line, &format!("request {index}: {problem}")),
        }
    }

    let longest_wait = benchmark
        .queue_times
        .iter()
        .flatten()
        .flatten()
        .copied()
        .fold(0.0, f64::max);
    if longest_wait > 0.01 {
        sink.note(&format!(
            "requests waited up to {} in the client before they were sent. As in vLLM's own figures, no time here includes that.",
            millis(longest_wait * 1e3)
        ));
    }
    sink.run.facts.merge(&facts(object));
    Ok(())
}

impl Benchmark {
    fn count(&self) -> anyhow::Result<usize> {
        fn length<T>(array: &Option<Vec<T>>) -> Option<usize> {
            array.as_ref().map(Vec::len)
        }
        let Some(count) = length(&self.ttfts) else {
            bail!("this vLLM result has only a summary; run the benchmark with --save-detailed");
        };
        for (name, length) in [
            ("itls", length(&self.itls)),
            ("input_lens", length(&self.input_lens)),
            ("output_lens", length(&self.output_lens)),
            ("errors", length(&self.errors)),
            ("start_times", length(&self.start_times)),
            ("latencies", length(&self.latencies)),
        ] {
            let length = length.unwrap_or(count);
            ensure!(
                length == count,
                "{name} has {length} entries, and ttfts {count}"
            );
        }
        Ok(count)
    }

    fn error(&self, index: usize) -> &str {
        self.errors
            .as_ref()
            .and_then(|errors| errors[index].as_deref())
            .unwrap_or_default()
    }

    fn record(&self, index: usize, blanks_completed: bool) -> Result<Record, String> {
        // Zero stands for a time that was not measured.
        let time = |name: &str, value: Option<f64>| match value.filter(|&value| value != 0.0) {
            Some(value) => seconds(value)
                .map(Some)
                .ok_or_else(|| format!("{name} has {value}, which is not a possible time")),
            None => Ok(None),
        };
        let (ttft, gaps) = (at(&self.ttfts, index), at(&self.itls, index));
        let latency = at(&self.latencies, index).filter(|&latency| latency != 0.0);

        let mut record = Record::default();
        record.id = Some(index.to_string().into());
        record.model = self.model_id.as_deref().map(|id| bounded(id).into());
        record.input_tokens = at(&self.input_lens, index);
        record.output_tokens = at(&self.output_lens, index);
        record.ttft = time("ttfts", ttft)?;
        if record.ttft.is_some() {
            record.ttlt = time(
                "latencies",
                latency.or(ttft.zip(gaps).map(|(ttft, gaps)| ttft + gaps.sum)),
            )?;
            gaps.inspect(|gaps| gaps.fill_in(&mut record, 1e3));
        } else {
            record.e2e = time("latencies", latency)?;
            record.chunks = Some(0);
        }

        let error = self.error(index);
        let is_blank = record
            .output_tokens
            .map_or(record.ttft.is_none(), |tokens| tokens == 0);
        if !error.is_empty() || (is_blank && !blanks_completed) {
            record.status = status_in(error);
            record.outcome = derive::outcome_of_error(record.status, error);
            // The file gives 0 for any failure, whatever came before it.
            record.output_tokens = record.output_tokens.filter(|_| record.ttft.is_none());
            // When it failed is not saved. This is the latest moment that is.
            record.e2e = record.e2e.or(record.ttlt);
        }
        derive::missing_times(&mut record)?;
        Ok(record)
    }
}

fn at<T: Copy>(array: &Option<Vec<Option<T>>>, index: usize) -> Option<T> {
    *array.as_ref()?.get(index)?
}

fn seconds(seconds: f64) -> Option<Duration> {
    values::duration(seconds * 1e3)
}

/// The Rust client writes `HTTP 400 Bad Request: …`, and the Python one only the reason.
fn status_in(error: &str) -> Option<u16> {
    if let Some(status) = error
        .strip_prefix("HTTP ")
        .and_then(|rest| rest.get(..3)?.parse().ok())
    {
        return Some(status);
    }
    // Python and newer standards have other words for these two.
    let renamed = [
        (413, "Request Entity Too Large"),
        (413, "Content Too Large"),
        (422, "Unprocessable Content"),
    ];
    let standard = (400..600).filter_map(|code| {
        Some((
            code,
            http::StatusCode::from_u16(code).ok()?.canonical_reason()?,
        ))
    });
    let reason = error.split(':').next()?.trim();
    standard
        .chain(renamed)
        .find(|(_, known)| known.eq_ignore_ascii_case(reason))
        .map(|(code, _)| code)
}

/// The known keys, and any other text, which is what `--metadata` adds.
fn facts(object: &str) -> Facts {
    let mut facts = Facts::default();
    let _already_checked = json::for_each_entry(object, |key, value: &RawValue| {
        let text = serde_json::from_str::<String>(value.get()).ok();
        match (FACTS.iter().find(|(known, _)| *known == key), text) {
            (Some((_, fact)), text) if value.get() != "null" => {
                facts.set(fact, bounded(text.as_deref().unwrap_or(value.get())))
            }
            (None, Some(text)) if facts.iter().count() < MAX_FACTS => {
                facts.set(bounded(key), bounded(&text))
            }
            _ => return Ok(()),
        };
        Ok(())
    });
    facts
}
