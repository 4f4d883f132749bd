//! The results of vLLM's and SGLang's serving benchmarks: an object of parallel arrays for each run.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{anyhow, bail, ensure};
use goodput::internal::bounded;
use goodput::{Outcome, Record, Vocabulary};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::gaps::Gaps;
use super::measured;
use crate::analysis::{Facts, Format};
use crate::input::records::{derive, errors};
use crate::input::sink::Sink;
use crate::input::text::json;
use crate::input::text::source::Source;
use crate::input::text::values::{self, seconds};
use crate::render::format::{count, millis};

const MAX_BROKEN_RUNS: u32 = 100;
const MAX_FACTS: usize = 64;

/// Keys that only such a result has. Every client writes one of them before any long value.
const TELLTALE_KEYS: [&str; 10] = [
    "ttfts",
    "itls",
    "input_lens",
    "output_lens",
    "generated_texts",
    "tokenizer_id",
    "num_prompts",
    "burstiness",
    "server_info",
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

pub fn recognises(keys: &[String]) -> bool {
    keys.iter().any(|key| TELLTALE_KEYS.contains(&key.as_str()))
}

/// An entry for each request, failures included.
type Array<T> = Option<Vec<Option<T>>>;

/// Times are in seconds.
#[derive(Deserialize)]
struct Benchmark {
    model_id: Option<String>,
    duration: Option<f64>,
    completed: Option<usize>,
    total_output_tokens: Option<u64>,
    /// Only SGLang has it.
    total_output_tokens_retokenized: Option<u64>,
    ttfts: Array<f64>,
    itls: Array<Gaps>,
    input_lens: Array<u64>,
    output_lens: Array<u64>,
    cached_tokens: Array<u64>,
    errors: Array<String>,
    start_times: Array<f64>,
    latencies: Array<f64>,
    queue_times: Array<f64>,
    server_queue_times: Array<f64>,
}

pub fn read(source: Source, sink: &mut Sink<'_>) -> anyhow::Result<Format> {
    let bytes = source.read_whole()?;
    let bytes = json::without_non_finite(&bytes).unwrap_or(bytes);
    let text = values::decode(&bytes);

    let (mut rest, mut line, mut runs, mut broken) = (&*text, 1, 0, 0);
    let mut format = Format::Vllm;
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
                Err(anyhow!(json::describe(&error))),
            ),
        };
        match outcome {
            Ok(tool) => (format, runs) = (tool, runs + 1),
            // A broken run may be read to the end of the file before that shows.
            Err(problem) if broken == MAX_BROKEN_RUNS => {
                bail!("line {line}: {problem}, and {broken} runs before it are broken too")
            }
            Err(problem) => {
                broken += 1;
                sink.bad_line(line, &problem.to_string());
                sink.lacks_requests(format!("the whole run on line {line} is left out."));
            }
        }
        advance(&mut rest, length);
    }
    if runs > 1 {
        sink.remarks.say(format!(
            "its {runs} runs are judged as one, laid end to end."
        ));
    }
    Ok(format)
}

fn read_run(object: &str, line: u64, sink: &mut Sink<'_>) -> anyhow::Result<Format> {
    let benchmark: Benchmark =
        serde_json::from_str(object).map_err(|error| anyhow!(json::describe(&error)))?;
    let (requests, format) = (benchmark.requests()?, benchmark.format());
    let first_start = benchmark.first_start();
    let timing = &mut sink.run.timing;
    let origin =
        UNIX_EPOCH + Duration::from_micros(timing.relative.map_or(0, |extent| extent.last_end));
    if let (None, Some(duration)) = (first_start, benchmark.duration.and_then(seconds)) {
        timing.stated += duration;
        timing.stated_requests += requests as u64;
    }

    // Old versions count an empty reply as completed, and a failure's reason may be empty too.
    // The two look alike, and only the total tells which a file has.
    let without_error = (0..requests)
        .filter(|&index| benchmark.error(index).is_empty())
        .count();
    let blanks_completed = benchmark.completed == Some(without_error);
    let mut completed = 0;
    for index in 0..requests {
        match benchmark.record(index, blanks_completed, sink.vocabulary) {
            Ok(mut record) => {
                let offset = at(&benchmark.start_times, index)
                    .zip(first_start)
                    .and_then(|(start, first)| seconds(start - first));
                record.started_at = offset.map(|offset| origin + offset);
                completed += usize::from(record.outcome == Outcome::Completed);
                sink.request(&record.into(), line, format);
            }
            Err(problem) => sink.bad_line(line, &format!("request {index}: {problem}")),
        }
    }
    if let Some(stated) = benchmark
        .completed
        .filter(|&stated| stated < completed || stated > requests)
    {
        sink.lacks_requests(format!(
            "the run on line {line} says that {stated} requests completed, and its arrays show {completed}."
        ));
    }
    benchmark
        .remarks()
        .for_each(|remark| sink.remarks.say(remark));
    sink.run.facts.merge(&facts(object));
    Ok(format)
}

impl Benchmark {
    fn format(&self) -> Format {
        match self.total_output_tokens_retokenized {
            Some(_) => Format::Sglang,
            None => Format::Vllm,
        }
    }

    /// vLLM's benchmark of embeddings or reranking has latencies and no first tokens.
    fn generates(&self) -> bool {
        self.ttfts.is_some()
    }

    fn requests(&self) -> anyhow::Result<usize> {
        fn length<T>(array: &Array<T>) -> Option<usize> {
            array.as_ref().map(Vec::len)
        }
        let Some(requests) =
            length(&self.ttfts).or(length(&self.errors).and(length(&self.latencies)))
        else {
            bail!(match self.format() {
                Format::Sglang =>
                    "this SGLang result has only a summary; run the benchmark with --output-details",
                _ => "this vLLM result has only a summary; run the benchmark with --save-detailed",
            });
        };
        for (name, length) in [
            ("itls", length(&self.itls)),
            ("input_lens", length(&self.input_lens)),
            ("output_lens", length(&self.output_lens)),
            ("errors", length(&self.errors)),
            ("start_times", length(&self.start_times)),
            ("latencies", length(&self.latencies)),
        ] {
            let length = length.unwrap_or(requests);
            ensure!(
                length == requests,
                "{name} has {length} entries, and ttfts {requests}"
            );
        }
        Ok(requests)
    }

    fn first_start(&self) -> Option<f64> {
        let starts = self.start_times.iter().flatten().flatten().copied();
        // A request that failed before it was sent has the start 0, far from the others.
        let last_start = starts.clone().fold(0.0, f64::max);
        let can_be_zero = self.duration.is_none_or(|duration| last_start <= duration);
        starts
            .filter(|&start| start > 0.0 || can_be_zero)
            .reduce(f64::min)
    }

    fn error(&self, index: usize) -> &str {
        let error = self
            .errors
            .as_ref()
            .and_then(|errors| errors.get(index)?.as_deref());
        error.unwrap_or_default()
    }

    fn record(
        &self,
        index: usize,
        blanks_completed: bool,
        vocabulary: &Vocabulary,
    ) -> Result<Record, String> {
        let (ttft, gaps) = (at(&self.ttfts, index), at(&self.itls, index));
        let latency = at(&self.latencies, index).filter(|&latency| latency != 0.0);

        let mut record = Record::default();
        record.id = Some(index.to_string().into());
        record.model = self.model_id.as_deref().map(|id| bounded(id).into());
        record.input_tokens = at(&self.input_lens, index);
        record.cached_tokens = at(&self.cached_tokens, index);
        record.output_tokens = at(&self.output_lens, index);
        record.ttft = measured("ttfts", ttft)?;
        record.generates = (!self.generates()).then_some(false);
        let queued = at(&self.server_queue_times, index).and_then(seconds);
        record
            .stages
            .extend(queued.map(|queued| ("queue".into(), queued)));
        let is_blank = match self.generates() {
            true => record
                .output_tokens
                .map_or(record.ttft.is_none(), |tokens| tokens == 0),
            false => latency.is_none(),
        };
        if record.ttft.is_some() {
            let last_chunk = ttft.zip(gaps).map(|(ttft, gaps)| ttft + gaps.sum);
            record.ttlt = measured("latencies", latency.or(last_chunk))?;
            gaps.inspect(|gaps| gaps.fill_in(&mut record, 1e3));
        } else {
            record.e2e = measured("latencies", latency)?;
            // SGLang gives an empty reply the length that was asked for.
            (record.chunks, record.output_tokens) = (Some(0), Some(0));
        }
        // With no usage and no tokenizer, vLLM says 1. Two chunks may hold only a role or a finish.
        if record.output_tokens == Some(1) && record.chunks > Some(3) {
            record.output_tokens = None;
        }

        let error = self.error(index);
        if !error.is_empty() || (is_blank && !blanks_completed) {
            errors::fail(&mut record, None, error, vocabulary);
            // The file gives 0 for any failure, whatever came before it.
            record.output_tokens = record.output_tokens.filter(|_| record.ttft.is_none());
            // When it failed is not saved. This is the latest moment that is.
            record.e2e = record.e2e.or(record.ttlt);
        }
        derive::missing_times(&mut record)?;
        Ok(record)
    }

    fn remarks(&self) -> impl Iterator<Item = String> {
        let longest_wait = self
            .queue_times
            .iter()
            .flatten()
            .flatten()
            .copied()
            .fold(0.0, f64::max);
        let waits = (longest_wait > 0.01).then(|| {
            format!(
                "requests waited up to {} in the client before they were sent. As in vLLM's own figures, no time here includes that.",
                millis(longest_wait * 1e3)
            )
        });
        let tokens = self
            .total_output_tokens
            .zip(self.total_output_tokens_retokenized);
        let overcount = tokens.filter(|&(stated, found)| stated / 5 * 4 > found).map(|(stated, found)| {
            format!(
                "SGLang counts {} output tokens, and finds {} in the text. If the server sent no usage, that count is what was asked for, and TPOT is too low.",
                count(stated),
                count(found)
            )
        });
        waits.into_iter().chain(overcount)
    }
}

fn at<T: Copy>(array: &Array<T>, index: usize) -> Option<T> {
    *array.as_ref()?.get(index)?
}

/// The known keys, and any other text, which is what `--metadata` adds.
fn facts(object: &str) -> Facts {
    let mut facts = Facts::default();
    let _already_checked = json::for_each_entry(object, |key, value: &RawValue| {
        let known = FACTS
            .iter()
            .find(|(known, _)| *known == key)
            .map(|(_, fact)| *fact);
        let is_other_text = value.get().starts_with('"') && facts.iter().count() < MAX_FACTS;
        if let Some(fact) = known
            .or(is_other_text.then_some(key))
            .filter(|_| value.get() != "null")
        {
            facts.set(bounded(fact), bounded(&json::as_cell(value)));
        }
        Ok(())
    });
    facts
}
