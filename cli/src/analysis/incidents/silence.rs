//! The silences of a run, and which requests were stuck in them.

use std::collections::BTreeMap;

use goodput::Objective;

use crate::analysis::clock::SECOND;
use crate::analysis::packed::Packed;
use crate::analysis::row::Row;
use crate::analysis::run::Run;
use crate::analysis::stats::quantile;

const SHORTEST_SILENCE: u64 = 2 * SECOND;
const SHORTEST_FREEZE: f64 = 3.0 * SECOND as f64;
/// A request is stuck if it is silent for this many times its usual wait, or its usual gap.
const WAITS_TO_BE_STUCK: f64 = 5.0;
const GAPS_TO_BE_STUCK: f64 = 10.0;
/// Keeps the work linear where requests stay open through thousands of silences.
const MAX_SILENCES_A_REQUEST: usize = 1000;

/// A request's moments, on the run's clock.
pub struct Request<'a> {
    pub row: &'a Row,
    pub start: u64,
    /// The first and the last.
    pub output: Option<[u64; 2]>,
    pub end: u64,
}

/// A time without any request's first or last output.
#[derive(Clone, Copy)]
pub struct Silence {
    pub from: u64,
    pub to: u64,
}

/// The part of a silence in which a request was stuck, and whether its output had begun.
pub struct Stuck {
    pub from: u64,
    pub to: u64,
    pub had_output: bool,
}

impl<'a> Request<'a> {
    pub fn of(row: &'a Row) -> Option<Self> {
        let (start, end) = (row.start()?, row.end()?);
        let at = |objective| Some(start.saturating_add(row.time(objective)?));
        let whole = row.is_completed().then_some(end);
        let has_output = row.is_completed()
            || row.output_tokens() != Some(0) && row.time(Objective::Ttft) > Some(0);
        let first = at(Objective::Ttft).or(whole).filter(|_| has_output);
        let output = first.map(|first| [first, at(Objective::Ttlt).or(whole).unwrap_or(first)]);
        Some(Self {
            row,
            start,
            output,
            end,
        })
    }

    pub fn streams_through(&self, silence: Silence) -> bool {
        self.output
            .is_some_and(|[first, last]| first <= silence.from && silence.to <= last)
    }

    /// Its longest gap, or else all the time that it took beyond the usual pace.
    pub fn longest_gap(&self, usual: &Usual) -> f64 {
        let beyond_usual = || {
            let slower = self.row.time(Objective::Tpot)? as f64 - usual.tpot;
            Some(slower * self.row.output_tokens()?.saturating_sub(1) as f64)
        };
        let known = self.row.time(Objective::MaxGap).map(|gap| gap as f64);
        known.or_else(beyond_usual).unwrap_or(0.0)
    }

    pub fn stuck_in(&self, silence: Silence, usual: &Usual) -> Option<Stuck> {
        // No output is due while an agent's tool runs.
        if self.row.kind.has_pauses {
            return None;
        }
        let (from, to) = (silence.from.max(self.start), silence.to.min(self.end));
        let had_output = self.output.is_some_and(|[first, _]| first <= silence.from);
        let length = to.saturating_sub(from) as f64;
        let is_stuck = if self.streams_through(silence) {
            // A gap that is far longer than the silence was somewhere else.
            let fits = |gap: u64| gap as f64 <= 2.0 * length;
            self.row.time(Objective::MaxGap).is_none_or(fits)
                && self.longest_gap(usual).min(length) >= usual.stall().max(length / 2.0)
        } else if had_output {
            length >= usual.stall()
        } else {
            let wait = usual.wait.max(usual.work_before_output(self.row));
            length >= SHORTEST_FREEZE.max(WAITS_TO_BE_STUCK * wait)
        };
        is_stuck.then_some(Stuck {
            from,
            to,
            had_output,
        })
    }

    pub fn fails_in(&self, silence: Silence) -> bool {
        self.row.kind.is_error() && (silence.from..silence.to).contains(&self.end)
    }
}

/// The first silence begins before the run, and the last one never ends.
pub fn silences<'a>(requests: impl Iterator<Item = Request<'a>>) -> Vec<Silence> {
    let mut by_second: BTreeMap<u64, [u64; 2]> = BTreeMap::new();
    for at in requests.filter_map(|request| request.output).flatten() {
        let [first, last] = by_second.entry(at / SECOND).or_insert([at; 2]);
        (*first, *last) = (at.min(*first), at.max(*last));
    }
    let mut from = 0;
    let mut silences = Vec::new();
    for [first, last] in by_second.into_values().chain([[u64::MAX; 2]]) {
        if first - from >= SHORTEST_SILENCE {
            silences.push(Silence { from, to: first });
        }
        from = last;
    }
    silences
}

pub fn overlapped<'a>(
    silences: &'a [Silence],
    request: &Request<'_>,
) -> impl Iterator<Item = (usize, Silence)> + use<'a> {
    let first = silences.partition_point(|silence| silence.to <= request.start);
    let end = request.end;
    (first..)
        .zip(silences[first..].iter().copied())
        .take_while(move |(_, silence)| silence.from <= end)
        .take(MAX_SILENCES_A_REQUEST)
}

/// What the quicker requests of the run took, in microseconds. An incident cannot shift these
/// as it can a median.
pub struct Usual {
    wait: f64,
    max_gap: f64,
    tpot: f64,
    per_prompt_token: f64,
    /// Of answers that were not streamed.
    per_output_token: f64,
}

impl Usual {
    pub fn of(run: &Run) -> Self {
        let at = |share, value: &dyn Fn(&Row) -> Option<u64>| {
            let completed = run.rows().filter(|row| row.is_completed());
            let mut values: Vec<_> = completed.filter_map(value).map(Packed::from).collect();
            quantile(&mut values, share).unwrap_or(0.0)
        };
        let per_token = |is_wanted: bool| {
            at(0.05, &|row| {
                let wait = row.wait().filter(|_| is_streamed(row) == is_wanted)?;
                wait.checked_div(tokens_before_output(row)?)
            })
        };
        Self {
            wait: at(0.25, &Row::wait),
            max_gap: at(0.25, &|row| row.sample(Objective::MaxGap)),
            tpot: at(0.5, &|row| row.sample(Objective::Tpot)),
            per_prompt_token: per_token(true),
            per_output_token: per_token(false),
        }
    }

    pub fn stall(&self) -> f64 {
        SHORTEST_FREEZE.max(GAPS_TO_BE_STUCK * self.max_gap)
    }

    /// The wait that its size explains, with a stage such as the loading of a model.
    pub fn work_before_output(&self, row: &Row) -> f64 {
        let rate = if is_streamed(row) {
            self.per_prompt_token
        } else {
            self.per_output_token
        };
        let staged = row.other_stage.map_or(0, u64::from);
        rate * tokens_before_output(row).unwrap_or(0) as f64 + staged as f64
    }
}

fn is_streamed(row: &Row) -> bool {
    row.sample(Objective::Ttft).is_some()
}

fn tokens_before_output(row: &Row) -> Option<u64> {
    if is_streamed(row) {
        row.input_tokens()
    } else {
        row.output_tokens()
    }
}
