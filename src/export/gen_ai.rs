//! The model server metrics of OpenTelemetry's GenAI semantic conventions, version 1.41.

use std::sync::Arc;

use super::instrument::{Family, Histogram, HistogramFamily};
use super::ladder::Ladder;
use crate::support::micros;
use crate::support::text::bounded;
use crate::{Objective, Outcome, Record};

// The bucket edges that the conventions advise, in milliseconds.
const DURATION: [u64; 14] = [
    10, 20, 40, 80, 160, 320, 640, 1280, 2560, 5120, 10_240, 20_480, 40_960, 81_920,
];
const FIRST_TOKEN: [u64; 16] = [
    1, 5, 10, 20, 40, 60, 80, 100, 250, 500, 750, 1000, 2500, 5000, 7500, 10_000,
];
const PER_TOKEN: [u64; 13] = [
    10, 25, 50, 75, 100, 150, 200, 300, 400, 500, 750, 1000, 2500,
];

#[derive(Debug)]
pub(crate) struct GenAi {
    provider: String,
    operation: String,
    duration: HistogramFamily,
    first_token: HistogramFamily,
    per_token: HistogramFamily,
}

impl GenAi {
    pub(crate) fn new(provider: &str, operation: &str) -> Self {
        let histogram = |name: &str, help, millis: &[u64]| HistogramFamily {
            family: Family {
                name: name.to_owned(),
                help,
                is_time: true,
            },
            ladder: Arc::new(Ladder::micros(millis.iter().map(|edge| edge * 1000))),
        };
        Self {
            provider: bounded(provider).to_owned(),
            operation: bounded(operation).to_owned(),
            duration: histogram(
                "gen_ai.server.request.duration",
                "Seconds from a request's arrival to its end.",
                &DURATION,
            ),
            first_token: histogram(
                "gen_ai.server.time_to_first_token",
                "Seconds to the first token, of requests that completed.",
                &FIRST_TOKEN,
            ),
            per_token: histogram(
                "gen_ai.server.time_per_output_token",
                "Seconds per token after the first, of requests that completed.",
                &PER_TOKEN,
            ),
        }
    }

    pub(super) fn histograms(&self) -> [&HistogramFamily; 3] {
        [&self.duration, &self.first_token, &self.per_token]
    }
}

/// One model's histograms, as one shard holds them.
#[derive(Default)]
pub(super) struct GenAiSeries {
    /// By outcome, which for all but `completed` is the `error.type`.
    durations: [Option<Histogram>; Outcome::ALL.len()],
    first_token: Option<Histogram>,
    per_token: Option<Histogram>,
}

impl GenAiSeries {
    pub(super) fn count(&mut self, gen_ai: &GenAi, model: &str, record: &Record) {
        let completed = record.outcome == Outcome::Completed;
        let sample = |held: &mut Option<Histogram>, family, objective| {
            let Some(time) = record.sample(objective) else {
                return;
            };
            let histogram = held.get_or_insert_with(|| {
                let mut labels = vec![
                    ("gen_ai.operation.name", gen_ai.operation.as_str()),
                    ("gen_ai.provider.name", gen_ai.provider.as_str()),
                ];
                labels.extend((model != "unknown").then_some(("gen_ai.request.model", model)));
                labels.extend((!completed).then_some(("error.type", record.outcome.as_str())));
                Histogram::register(family, &labels)
            });
            histogram.record([micros::round(time)]);
        };
        sample(
            &mut self.durations[record.outcome as usize],
            &gen_ai.duration,
            Objective::E2e,
        );
        if completed {
            sample(&mut self.first_token, &gen_ai.first_token, Objective::Ttft);
            sample(&mut self.per_token, &gen_ai.per_token, Objective::Tpot);
        }
    }
}
