//! The model server metrics of OpenTelemetry's GenAI semantic conventions, version 1.41.

use super::ladder::{HistogramFamily, Ladder};
use super::values::UNKNOWN;
use crate::metric::label;
use crate::push::Labels;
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

// The places of the histograms. The duration has one for each outcome, which is its `error.type`,
// and as many again for calls that generate nothing.
const EMBEDDINGS: usize = Outcome::ALL.len();
const TTFT: usize = 2 * EMBEDDINGS;
const TPOT: usize = TTFT + 1;
pub(super) const PLACES: usize = TPOT + 1;
pub(super) const ONE_OF_EACH: [usize; 3] = [Outcome::Completed as usize, TTFT, TPOT];

#[derive(Debug)]
pub(crate) struct GenAi {
    provider: String,
    operation: String,
}

impl GenAi {
    pub(crate) fn new(provider: &str, operation: &str) -> Self {
        Self {
            provider: bounded(provider).to_owned(),
            operation: bounded(operation).to_owned(),
        }
    }

    pub(super) fn labels<'a>(&'a self, place: usize, set: &Labels<'a>) -> Vec<(&'a str, &'a str)> {
        let model = set
            .iter()
            .find(|pair| pair.0 == label::MODEL && pair.1 != UNKNOWN);
        let (operation, outcome) = match place {
            EMBEDDINGS..TTFT => ("embeddings", Outcome::ALL.get(place - EMBEDDINGS)),
            _ => (self.operation.as_str(), Outcome::ALL.get(place)),
        };
        let error = outcome.filter(|&&outcome| outcome != Outcome::Completed);
        let mut labels = vec![
            ("gen_ai.operation.name", operation),
            ("gen_ai.provider.name", self.provider.as_str()),
        ];
        labels.extend(model.map(|&(_, model)| ("gen_ai.request.model", model)));
        labels.extend(error.map(|outcome| ("error.type", outcome.as_str())));
        labels
    }
}

pub(super) fn family(place: usize) -> HistogramFamily {
    let (name, help, millis): (_, _, &[u64]) = match place {
        TTFT => (
            "gen_ai.server.time_to_first_token",
            "Seconds to the first token, of requests that completed.",
            &FIRST_TOKEN,
        ),
        TPOT => (
            "gen_ai.server.time_per_output_token",
            "Seconds per token after the first, of requests that completed.",
            &PER_TOKEN,
        ),
        _ => (
            "gen_ai.server.request.duration",
            "Seconds from a request's arrival to its end.",
            &DURATION,
        ),
    };
    HistogramFamily {
        name: name.to_owned(),
        help,
        ladder: Ladder::micros(millis.iter().map(|edge| edge * 1000)),
    }
}

/// Each place that a record has a sample for, and that sample.
pub(super) fn samples(record: &Record) -> impl Iterator<Item = (usize, u64)> {
    let durations = if record.does_generate() {
        0
    } else {
        EMBEDDINGS
    };
    let times = [
        (durations + record.outcome as usize, Objective::E2e),
        (TTFT, Objective::Ttft),
        (TPOT, Objective::Tpot),
    ];
    let count = if record.outcome == Outcome::Completed {
        3
    } else {
        1
    };
    let sample = |(place, time)| Some((place, micros::round(record.sample(time)?)));
    times.into_iter().take(count).filter_map(sample)
}
