//! The results of vLLM's and SGLang's serving benchmarks: an object of parallel arrays for each run.

mod benchmark;

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, anyhow, bail};
use goodput::Outcome;
use goodput::parse::bounded;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use self::benchmark::Benchmark;
use super::list::{MAX_ENTRIES, TOO_MANY};
use crate::analysis::{Facts, Format};
use crate::input::sink::Sink;
use crate::input::text::source::Source;
use crate::input::text::values::seconds;
use crate::input::text::{encoding, json};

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

pub fn read(source: Source, sink: &mut Sink<'_>) -> anyhow::Result<Format> {
    let mut bytes = source.read_whole()?;
    json::mend_non_finite(&mut bytes);
    let text = encoding::into_text(bytes)?;

    let (mut rest, mut line, mut runs, mut broken) = (&*text, 1, 0, 0);
    let (mut format, mut room) = (Format::Vllm, MAX_ENTRIES);
    let mut advance = |rest: &mut &str, bytes: usize| {
        line += memchr::memchr_iter(b'\n', &rest.as_bytes()[..bytes]).count() as u64;
        *rest = &rest[bytes..];
        line
    };
    loop {
        // The runs may have been gathered in an array.
        let is_between = |it: char| it.is_whitespace() || "[,]".contains(it);
        let between = rest.len() - rest.trim_start_matches(is_between).len();
        let line = advance(&mut rest, between);
        let mut objects = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let (length, outcome) = match objects.next() {
            None => break,
            Some(Ok(_)) => (
                objects.byte_offset(),
                read_run(&rest[..objects.byte_offset()], line, &mut room, sink),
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

/// `room` is how many more requests the file may have.
fn read_run(
    object: &str,
    line: u64,
    room: &mut usize,
    sink: &mut Sink<'_>,
) -> anyhow::Result<Format> {
    let benchmark: Benchmark =
        serde_json::from_str(object).map_err(|error| anyhow!(json::describe(&error)))?;
    let (requests, format) = (benchmark.requests()?, benchmark.format());
    *room = room.checked_sub(requests).context(TOO_MANY)?;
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
    let blanks_completed = benchmark.completed() == Some(without_error);
    let mut completed = 0;
    for index in 0..requests {
        match benchmark.record(index, blanks_completed, sink.vocabulary) {
            Ok(mut record) => {
                let offset = first_start.and_then(|first| benchmark.start_after(first, index));
                record.started_at = offset.map(|offset| origin + offset);
                completed += usize::from(record.outcome == Outcome::Completed);
                sink.request(&record.into(), line, format);
            }
            Err(problem) => sink.bad_line(line, &format!("request {index}: {problem}")),
        }
    }
    if let Some(stated) = benchmark
        .completed()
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
