//! One run of vLLM's or SGLang's benchmark, and the record of each of its requests.

use std::time::Duration;

use anyhow::{bail, ensure};
use goodput::parse::bounded;
use goodput::{Record, Vocabulary};
use serde::Deserialize;

use crate::analysis::Format;
use crate::input::peers::gaps::Gaps;
use crate::input::peers::list::List;
use crate::input::peers::{Count, measured};
use crate::input::records::{derive, errors};
use crate::input::text::values::seconds;
use crate::render::format::{count, millis};

/// An entry for each request, failures included.
type Array<T> = Option<List<Option<T>>>;

/// Times are in seconds.
#[derive(Deserialize)]
pub struct Benchmark {
    model_id: Option<String>,
    pub duration: Option<f64>,
    completed: Option<Count>,
    total_output_tokens: Option<Count>,
    /// Only SGLang has it.
    total_output_tokens_retokenized: Option<Count>,
    ttfts: Array<f64>,
    itls: Array<Gaps>,
    input_lens: Array<Count>,
    output_lens: Array<Count>,
    cached_tokens: Array<Count>,
    errors: Array<String>,
    start_times: Array<f64>,
    latencies: Array<f64>,
    queue_times: Array<f64>,
    server_queue_times: Array<f64>,
}

impl Benchmark {
    pub fn format(&self) -> Format {
        match self.total_output_tokens_retokenized {
            Some(_) => Format::Sglang,
            None => Format::Vllm,
        }
    }

    pub fn completed(&self) -> Option<usize> {
        self.completed.map(|it| it.0 as usize)
    }

    /// vLLM's benchmark of embeddings or reranking has latencies and no first tokens.
    fn generates(&self) -> bool {
        self.ttfts.is_some()
    }

    pub fn requests(&self) -> anyhow::Result<usize> {
        fn length<T>(array: &Array<T>) -> Option<usize> {
            array.as_ref().map(|list| list.0.len())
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

    pub fn first_start(&self) -> Option<f64> {
        let starts = given(&self.start_times);
        // A request that failed before it was sent has the start 0, far from the others.
        let last_start = starts.clone().fold(0.0, f64::max);
        let can_be_zero = self.duration.is_none_or(|duration| last_start <= duration);
        starts
            .filter(|&start| start > 0.0 || can_be_zero)
            .reduce(f64::min)
    }

    /// The seconds from `first` to the start of a request.
    pub fn start_after(&self, first: f64, index: usize) -> Option<Duration> {
        seconds(at(&self.start_times, index)? - first)
    }

    pub fn error(&self, index: usize) -> &str {
        let error = self
            .errors
            .as_ref()
            .and_then(|errors| errors.0.get(index)?.as_deref());
        error.unwrap_or_default()
    }

    pub fn record(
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
        record.input_tokens = at(&self.input_lens, index).map(u64::from);
        record.cached_tokens = at(&self.cached_tokens, index).map(u64::from);
        record.output_tokens = at(&self.output_lens, index).map(u64::from);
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

    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let longest_wait = given(&self.queue_times).fold(0.0, f64::max);
        let waits = (longest_wait > 0.01).then(|| {
            format!(
                "requests waited up to {} in the client before they were sent. As in vLLM's own figures, no time here includes that.",
                millis(longest_wait * 1e3)
            )
        });
        let tokens = self
            .total_output_tokens
            .zip(self.total_output_tokens_retokenized)
            .map(|(stated, found)| (stated.0, found.0));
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
    *array.as_ref()?.0.get(index)?
}

fn given(array: &Array<f64>) -> impl Iterator<Item = f64> + Clone {
    array.iter().flat_map(|list| &list.0).flatten().copied()
}
