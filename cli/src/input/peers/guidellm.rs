//! GuideLLM's `benchmarks.json`: a benchmark for each rate, with its requests listed by status.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use goodput::parse::bounded;
use goodput::{Outcome, Record, Vocabulary};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::list::List;
use super::{Count, measured};
use crate::analysis::{Format, PHASE, WARM_UP};
use crate::input::records::{derive, errors};
use crate::input::sink::Sink;
use crate::input::text::date_time;
use crate::input::text::source::Source;
use crate::input::text::{encoding, json, values};
use crate::render::format::{count, counted};

/// The attribute that tells the benchmarks of one file apart, by their numbers from 1.
const BENCHMARK: &str = "benchmark";

pub fn recognises(keys: &[String]) -> bool {
    keys.iter().any(|key| key == "benchmarks")
}

#[derive(Deserialize)]
struct Report<'a> {
    #[serde(borrow)]
    benchmarks: List<&'a RawValue>,
}

#[derive(Deserialize)]
struct Benchmark<'a> {
    /// The span that is measured, in Unix time. It leaves out the warm-up and the cool-down.
    start_time: Option<f64>,
    end_time: Option<f64>,
    #[serde(borrow)]
    requests: ByStatus<List<&'a RawValue>>,
    /// Older versions have the totals here, and newer ones under `metrics`.
    request_totals: Option<ByStatus<Count>>,
    metrics: Option<Metrics>,
}

#[derive(Deserialize)]
struct Metrics {
    request_totals: Option<ByStatus<Count>>,
}

#[derive(Deserialize)]
struct ByStatus<T> {
    successful: Option<T>,
    errored: Option<T>,
    incomplete: Option<T>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Successful,
    Errored,
    /// GuideLLM itself cancelled it, when the benchmark's time was up.
    Incomplete,
}

impl<T> ByStatus<T> {
    fn iter(&self) -> impl Iterator<Item = (Status, &T)> {
        let all = [
            (Status::Successful, &self.successful),
            (Status::Errored, &self.errored),
            (Status::Incomplete, &self.incomplete),
        ];
        all.into_iter()
            .filter_map(|(status, value)| Some((status, value.as_ref()?)))
    }
}

/// `time_per_output_token_ms` is not read: it counts the first token too.
#[derive(Deserialize)]
struct Request {
    request_id: Option<String>,
    #[serde(alias = "start_time")]
    request_start_time: Option<f64>,
    #[serde(alias = "end_time")]
    request_end_time: Option<f64>,
    /// In seconds.
    request_latency: Option<f64>,
    time_to_first_token_ms: Option<f64>,
    time_to_first_output_token_ms: Option<f64>,
    /// One number a request: our TPOT.
    inter_token_latency_ms: Option<f64>,
    prompt_tokens: Option<Count>,
    cached_tokens: Option<Count>,
    output_tokens: Option<Count>,
    error: Option<String>,
    #[serde(default)]
    info: Info,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    error: Option<String>,
    timings: Timings,
}

#[derive(Default, Deserialize)]
struct Timings {
    token_iterations: Option<Count>,
}

pub fn read(source: Source, sink: &mut Sink<'_>) -> anyhow::Result<Format> {
    let mut bytes = source.read_whole()?;
    json::mend_non_finite(&mut bytes);
    let text = encoding::into_text(bytes)?;
    let not_whole = |first_line: u64, error: serde_json::Error| {
        anyhow!(
            "line {}: this is not a whole GuideLLM report: {}",
            first_line + error.line() as u64 - 1,
            json::describe(&error)
        )
    };
    ensure!(
        !text.trim_start().starts_with('['),
        "this is an array of GuideLLM reports; give each report as a file of its own"
    );
    let report: Report<'_> = serde_json::from_str(&text).map_err(|error| not_whole(1, error))?;
    let List(benchmarks) = report.benchmarks;
    ensure!(
        !benchmarks.is_empty(),
        "this GuideLLM report has no benchmark"
    );

    // Counted from the place that was last asked for, which is nearly always just before.
    let last_place = Cell::new((0, 1));
    let line_of = |value: &RawValue| {
        let (from, line) = last_place.get();
        let to = value.get().as_ptr().addr() - text.as_ptr().addr();
        let between = &text.as_bytes()[from.min(to)..from.max(to)];
        let breaks = memchr::memchr_iter(b'\n', between).count() as u64;
        let line = if to < from {
            line - breaks
        } else {
            line + breaks
        };
        last_place.set((to, line));
        line
    };
    for (benchmark, number) in benchmarks.iter().zip(1..) {
        let read: Benchmark<'_> = serde_json::from_str(benchmark.get())
            .map_err(|error| not_whole(line_of(benchmark), error))?;
        read.read(number, line_of, sink);
    }
    if benchmarks.len() > 1 {
        sink.remarks.say(format!(
            "its {} benchmarks are judged as one run; the attribute {BENCHMARK} has each one's number, from 1.",
            benchmarks.len()
        ));
    }
    Ok(Format::Guidellm)
}

impl Benchmark<'_> {
    fn read(&self, number: u32, line_of: impl Fn(&RawValue) -> u64, sink: &mut Sink<'_>) {
        let tag: (Arc<str>, Arc<str>) = (BENCHMARK.into(), number.to_string().into());
        let mut listed = 0;
        for (status, List(requests)) in self.requests.iter() {
            listed += requests.len() as u64;
            for request in requests {
                let line = line_of(request);
                match self.record(request, status, sink.vocabulary) {
                    Ok(mut record) => {
                        record.attributes.push(tag.clone());
                        sink.request(&record.into(), line, Format::Guidellm);
                    }
                    Err(problem) => sink.bad_line(line, &problem),
                }
                if status == Status::Incomplete {
                    sink.remarks.tally(
                        "GuideLLM cancelled a request as its benchmark ended, which is a miss unless the class has cancelled=miss_if_late",
                        line,
                    );
                }
            }
        }

        let in_metrics = self
            .metrics
            .as_ref()
            .and_then(|metrics| metrics.request_totals.as_ref());
        let totals = self
            .request_totals
            .as_ref()
            .or(in_metrics)
            .into_iter()
            .flat_map(ByStatus::iter);
        let total = totals.fold(0_u64, |sum, (_, &count)| sum.saturating_add(count.0));
        if listed < total {
            sink.lacks_requests(format!(
                "benchmark {number} lists a sample of {} of its {}, drawn from successes and failures apart; run GuideLLM with no sampling.",
                count(listed),
                counted(total, "request")
            ));
        }
    }

    fn record(
        &self,
        request: &RawValue,
        status: Status,
        vocabulary: &Vocabulary,
    ) -> Result<Record, String> {
        let request: Request =
            serde_json::from_str(request.get()).map_err(|error| json::describe(&error))?;
        // Older versions take -1 for the moment of a token that never came, and subtract from that.
        let is_possible = |time: &f64| status == Status::Successful || *time > 0.0;
        let millis = |name, time: Option<f64>| {
            measured(name, time.filter(is_possible).map(|time| time / 1e3))
        };
        let (start, end) = (request.request_start_time, request.request_end_time);
        let [start, end, span_start, span_end] = [start, end, self.start_time, self.end_time]
            .map(|it| it.and_then(date_time::unix_time));
        let between = || Some(end?.duration_since(start?).ok()?.as_secs_f64());
        let latency = request.request_latency.or_else(between);

        let mut record = Record::default();
        record.id = request.request_id.as_deref().map(|id| bounded(id).into());
        record.started_at = start;
        record.e2e = measured("request_latency", latency.filter(is_possible))?;
        record.ttft = millis("time_to_first_token_ms", request.time_to_first_token_ms)?;
        record.ttfa = millis(
            "time_to_first_output_token_ms",
            request.time_to_first_output_token_ms,
        )?;
        record.input_tokens = request.prompt_tokens.map(u64::from);
        record.cached_tokens = request.cached_tokens.map(u64::from);
        record.output_tokens = request.output_tokens.map(u64::from);
        if record.ttft.is_some() {
            record.chunks = request
                .info
                .timings
                .token_iterations
                .map(u64::from)
                .filter(|&chunks| chunks > 0);
        }

        if status == Status::Successful {
            record.tpot = millis("inter_token_latency_ms", request.inter_token_latency_ms)?;
            let decoding = (request.inter_token_latency_ms.zip(record.output_tokens))
                .and_then(|(pace, tokens)| values::duration(pace * tokens.checked_sub(1)? as f64));
            record.ttlt = record
                .ttft
                .zip(decoding)
                .map(|(ttft, decoding)| ttft + decoding);
        } else {
            // Its count of tokens may be what was asked for, and not what came.
            record.output_tokens = None;
            record.chunks = record.chunks.or(record.ttft.is_none().then_some(0));
            record.outcome = Outcome::Cancelled;
        }
        if status == Status::Errored {
            let message = request.info.error.or(request.error).unwrap_or_default();
            errors::fail(&mut record, None, &message, vocabulary);
        }

        let is_before = end
            .zip(span_start)
            .is_some_and(|(end, span_start)| end < span_start);
        let is_after = start
            .zip(span_end)
            .is_some_and(|(start, span_end)| start > span_end);
        if is_before || is_after {
            record.attributes.push((PHASE.into(), WARM_UP.into()));
        }
        derive::missing_times(&mut record)?;
        Ok(record)
    }
}
