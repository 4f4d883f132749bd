//! What a request takes when nothing holds it up, going by the quickest of the run. A median would
//! show nothing where every request is slow in the same way. Times are in microseconds.

use goodput::Objective;
use statrs::statistics::Statistics;

use super::spans::phases;
use crate::analysis::row::Row;
use crate::analysis::stats::quantile;

/// The requests up to this quantile are taken to have had the server to themselves.
const QUICKEST: f64 = 0.01;
const MAX_SAMPLE: usize = 50_000;
/// Where all lengths are alike, a time of more than this for each token is not put down to them. For
/// a prompt it is about what a quick engine needs.
const SLOWEST_PREFILL: f64 = 100.0;
const SLOWEST_DECODE: f64 = 50_000.0;
/// Two waits that take turns last twice as long as one, less what they spend on the network.
const IN_TURN: f64 = 1.6;
/// The long ones have this many times the tokens of the short ones, or else the second.
const LONGER: [f64; 2] = [2.0, 1.15];
/// The pace of a shorter answer is mostly chance.
const FEWEST_TOKENS: u64 = 8;
/// A prompt is long if it has this many times the tokens of the usual one.
const LONG_TO_USUAL: u64 = 4;

#[derive(Debug, Default)]
pub struct Unloaded {
    per_prompt_token: f64,
    /// The part of every request's wait that neither its prompt nor a stage explains.
    fixed_wait: f64,
    pub tpot: f64,
    median_prompt: u64,
}

/// The parts of the wait for the first token.
#[derive(Debug, Default)]
pub struct Wait {
    pub all: f64,
    pub queue: f64,
    pub prefill: f64,
    pub other_stage: f64,
    pub hidden_reasoning: f64,
    /// What those leave: as much as the quickest requests had, and the rest.
    pub fixed: f64,
    pub varying: f64,
}

impl Unloaded {
    pub fn of(rows: &[Row]) -> Self {
        let sample = rows.iter().step_by(rows.len().div_ceil(MAX_SAMPLE).max(1));
        let sample = sample.filter(|row| row.is_completed() && !row.kind.came_at_once);
        let whole_answers = sample.clone().filter(|it| it.kind.streamed == Some(false));
        let answer = |row: &Row| row.output_tokens().filter(|&it| it > 0).zip(row.length());
        let mut answers: Vec<_> = whole_answers.filter_map(answer).collect();
        answers.sort_unstable();
        let cold = sample.clone().filter(|row| row.kind.is_warm != Some(true));
        let prompt = |row: &Row| {
            let staged = [row.queue, row.other_stage].into_iter().flatten();
            let rest = (row.sample(Objective::Ttft)?).saturating_sub(staged.map(u64::from).sum());
            let rest = rest.saturating_sub(hidden_reasoning(row) as u64);
            let tokens = row.input_tokens().filter(|&tokens| tokens > 0)?;
            Some((tokens, row.prefill.map_or(rest, u64::from)))
        };
        let mut prompts: Vec<_> = cold.clone().filter_map(prompt).collect();
        prompts.sort_unstable();
        let is_reading = cold.clone().any(|row| row.prefill.is_some()) || wait_in_turn(rows);
        let slowest_prefill = if is_reading { SLOWEST_PREFILL } else { 0.0 };
        let mut unloaded = Self {
            per_prompt_token: per_token(&prompts, slowest_prefill).unwrap_or(0.0),
            fixed_wait: 0.0,
            tpot: (pace_alone(sample.clone()))
                .or_else(|| per_token(&answers, SLOWEST_DECODE))
                .unwrap_or(0.0),
            median_prompt: prompts.get(prompts.len() / 2).map_or(0, |it| it.0),
        };
        let streams = sample.filter(|row| row.sample(Objective::Ttft).is_some());
        unloaded.fixed_wait = quickest(streams.map(|row| unloaded.wait(row).varying as u64));
        unloaded
    }

    pub fn is_long(&self, row: &Row) -> bool {
        row.input_tokens() >= Some(self.median_prompt.saturating_mul(LONG_TO_USUAL))
    }

    /// The time that its prompt alone takes to read.
    pub fn prefill(&self, row: &Row) -> f64 {
        let is_cold = row.kind.is_warm != Some(true);
        self.per_prompt_token * row.input_tokens().filter(|_| is_cold).unwrap_or(0) as f64
    }

    /// Of an answer that was not streamed, it has only the parts that stages show.
    pub fn wait(&self, row: &Row) -> Wait {
        let has_no_token =
            row.output_tokens() == Some(0) || !row.is_completed() || row.kind.is_open;
        let first_token = (row.time(Objective::Ttft)).or(row.length().filter(|_| has_no_token));
        let all = first_token.unwrap_or(0) as f64;
        let is_streamed = row.kind.streamed != Some(false);
        let mut left = all;
        let mut take = |time: f64| {
            let part = time.min(left);
            left -= part;
            part
        };
        let [queue, other_stage, prefill] = [row.queue, row.other_stage, row.prefill]
            .map(|stage| stage.map(|time| take(u64::from(time) as f64)));
        let hidden_reasoning = take(hidden_reasoning(row));
        let prefill = prefill.unwrap_or_else(|| take(self.prefill(row)));
        let mut take_unstaged = |time| if is_streamed { take(time) } else { 0.0 };
        Wait {
            all,
            queue: queue.unwrap_or(0.0),
            prefill,
            other_stage: other_stage.unwrap_or(0.0),
            hidden_reasoning,
            fixed: take_unstaged(self.fixed_wait),
            varying: take_unstaged(all),
        }
    }
}

/// Whether requests that arrive together take turns at even the shortest wait. The reading of prompts
/// does that, and a fixed delay or a standing queue does not. Nothing else tells them apart where
/// all prompts are equally long.
fn wait_in_turn(rows: &[Row]) -> bool {
    let waits = rows.iter().filter(|row| {
        row.is_completed() && row.kind.is_warm != Some(true) && row.kind.streamed != Some(false)
    });
    let waits = waits.filter_map(|row| Some((row.kind.replica, phases(row)?)));
    let mut waits: Vec<_> = waits.take(MAX_SAMPLE).collect();
    waits.sort_unstable();
    let alone = quickest(waits.iter().map(|(_, [[from, to], _])| to - from));
    let together = waits.windows(2).filter_map(|pair| {
        let (replica, [[from, first], [_, end]]) = pair[0];
        let (other, [[next, second], _]) = pair[1];
        let is_near = replica == other && ((next - from) as f64) < alone / 2.0;
        // If it began only after the other's end, it may have waited for a slot.
        (is_near && second < end).then(|| first.max(second) - from)
    });
    quickest(together) > IN_TURN * alone
}

/// The time that the tokens took which were counted, but never streamed.
fn hidden_reasoning(row: &Row) -> f64 {
    let time = || {
        let steps = row.output_tokens()?.checked_sub(1)?;
        let (tpot, last) = (row.time(Objective::Tpot)?, row.time(Objective::Ttlt)?);
        let streaming = last.checked_sub(row.time(Objective::Ttft)?)?;
        let hidden = tpot.checked_mul(steps)?.checked_sub(streaming)?;
        Some(hidden).filter(|&it| it / FEWEST_TOKENS > tpot)
    };
    time().unwrap_or(0) as f64
}

/// The best pace of the streams. All may have run under load, so it also follows the line of their
/// pace against the streams beside them down to none.
fn pace_alone<'a>(rows: impl Iterator<Item = &'a Row>) -> Option<f64> {
    let rows = rows.filter(|row| row.answer_length() >= Some(FEWEST_TOKENS));
    let streams = rows.filter_map(|row| Some((row.sample(Objective::Tpot)?, phases(row))));
    let streams: Vec<_> = streams.collect();
    let best = quantile(&mut Vec::from_iter(streams.iter().map(|it| it.0)), QUICKEST)?;
    let timed = || {
        streams
            .iter()
            .filter_map(|&(tpot, it)| Some((tpot, it?[1])))
    };
    let [mut firsts, mut ends] = [0, 1].map(|at| Vec::from_iter(timed().map(|it| it.1[at])));
    firsts.sort_unstable();
    ends.sort_unstable();
    // At first, streams from before the records began were running too.
    let longest = timed().map(|(_, [first, end])| end.saturating_sub(first));
    let lasting = quantile(&mut Vec::from_iter(longest), 0.9).unwrap_or(0.0) as u64;
    let known_from = firsts.first().map_or(0, |it| it.saturating_add(lasting));
    let middles = timed().map(|(tpot, [first, end])| (first.midpoint(end), tpot as f64));
    let point = |(at, tpot): (u64, f64)| {
        let passed = |times: &[u64]| times.partition_point(|&it| it < at) as f64;
        (at >= known_from).then(|| (passed(&firsts) - passed(&ends), tpot))
    };
    let (open, paces): (Vec<_>, Vec<_>) = middles.filter_map(point).unzip();
    let slope = (&open).covariance(&paces) / (&open).variance();
    let alone = paces.mean() - slope * (open.mean() - 1.0);
    // A steep line overshoots. With no line, `alone` is NaN, which `min` passes over.
    Some(alone.min(best).max(best / 2.5))
}

/// How the quickest time grows from few tokens to many, given tokens and times in order.
fn per_token(lengths: &[(u64, u64)], slowest: f64) -> Option<f64> {
    let (short, _) = *lengths.get(lengths.len() / 4)?;
    let short_ones = lengths.iter().take_while(|it| it.0 <= short);
    let short_wait = quickest(short_ones.map(|it| it.1));
    let nanos = |&(tokens, wait): &(u64, u64)| {
        (1e3 * (wait as f64 - short_wait) / (tokens - short) as f64) as u64
    };
    let of_long_ones = |longer: &f64| {
        // Half of all tokens are in the long ones, however few those are.
        let mut later: f64 = lengths.iter().map(|it| it.0 as f64).sum::<f64>() / 2.0;
        let long_ones = lengths.iter().rev().take_while(|it| {
            let is_long = later > 0.0 && it.0 as f64 >= longer * short as f64;
            later -= it.0 as f64;
            is_long
        });
        quantile(&mut Vec::from_iter(long_ones.map(nanos)), QUICKEST)
    };
    match LONGER.iter().find_map(of_long_ones) {
        // The long ones may all have queued, but none was done in less time than it takes.
        Some(nanos) => {
            let whole = |&(tokens, wait): &(u64, u64)| wait.saturating_mul(1000) / tokens;
            Some(nanos.min(quickest(lengths.iter().map(whole))) / 1e3)
        }
        None => Some(short_wait / short as f64).filter(|&pace| pace <= slowest),
    }
}

fn quickest(times: impl Iterator<Item = u64>) -> f64 {
    quantile(&mut Vec::from_iter(times), QUICKEST).unwrap_or(0.0)
}
