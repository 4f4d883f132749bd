//! How much slower another run may be by chance, and when this one cannot tell. Times are in
//! microseconds.

use goodput::Objective;
use statrs::statistics::Statistics;

use crate::analysis::row::{Row, timed};
use crate::analysis::stats::quantile;
use crate::analysis::stretches;

/// A pace is a mean over many tokens, and varies less than a single wait does.
pub(super) fn with_room(objective: Objective, time: u64) -> u64 {
    const HICCUP: u64 = 200_000;
    match objective {
        Objective::Tpot => time.saturating_add(time / 2),
        _ => time.saturating_add(time.max(HICCUP)),
    }
}

/// To two significant digits and whole thousands.
pub(super) fn round_up(value: u64) -> u64 {
    let value = value.max(1000);
    let step = 10_u64.pow(value.ilog10() - 1).max(1000);
    value.div_ceil(step).saturating_mul(step)
}

/// How long a request may wait for a place in the batch, even if none did in this run: the server's
/// cap may lie just above the most that were open.
///
/// With N requests open on average, another run has a few times √N more at its peak. Each of those
/// waits for 1/N of a request's length.
#[derive(Clone, Copy, Default)]
pub(super) struct ChanceQueue {
    wait: u64,
    is_nearly_full: bool,
}

impl ChanceQueue {
    pub(super) fn of(rows: &[Row], is_nearly_full: bool) -> Self {
        const DEVIATIONS: f64 = 2.5;
        let rows = timed(rows);
        let [first, last] = [rows.first(), rows.last()].map(|row| row.and_then(Row::start));
        let span = last.zip(first).map_or(0, |(last, first)| last - first);
        let lengths = || rows.iter().filter_map(|row| Some(row.length()? as f64));
        let open = lengths().sum::<f64>() / span.max(1) as f64;
        Self {
            wait: (DEVIATIONS * lengths().mean() / open.max(1.0).sqrt()) as u64,
            is_nearly_full,
        }
    }

    pub(super) fn added_to(self, time: u64) -> u64 {
        /// More room for a queue of which a run shows no sign would make a limit useless.
        const UNSEEN: u64 = 2_500_000;
        // Such a server clears one queue so slowly that the next peaks add to it.
        if self.is_nearly_full {
            return time.saturating_add(self.wait.saturating_mul(3));
        }
        let wait = self.wait.min(UNSEEN.max(time.saturating_mul(4)));
        // A run that has queued already varies up to twice as much.
        time.saturating_add(wait).saturating_add(wait.min(time))
    }
}

/// Whether far more requests than usual were very slow for a while, or missed their limit.
pub(super) fn has_slow_spell(rows: &[Row], objective: Objective, target: f64) -> bool {
    let mut times: Vec<_> = rows
        .iter()
        .filter_map(|row| row.sample(objective))
        .collect();
    let Some(usual) = quantile(&mut times, 0.25) else {
        return false;
    };
    let very_slow = Some(with_room(objective, usual as u64).saturating_mul(3));
    has_spell(rows, target, |row| row.sample(objective) > very_slow)
        || has_spell(rows, target, |row| row.kind.failed.contains(&objective))
}

/// A spell has enough slow requests to move a limit. They may be a small share, as on one replica of many.
fn has_spell(rows: &[Row], target: f64, is_slow: impl Fn(&Row) -> bool) -> bool {
    const FEWEST: f64 = 20.0;
    const LEAST_SHARE: f64 = 0.05;
    const OF_CALM: f64 = 3.0;
    let marks: Vec<_> = rows.iter().map(|row| u8::from(is_slow(row))).collect();
    let cuts = stretches::cuts(&marks);
    let stretches = cuts.windows(2).map(|ends| {
        let slow = marks[ends[0]..ends[1]].iter().filter(|&&it| it > 0);
        (slow.count() as f64, (ends[1] - ends[0]) as f64)
    });
    let stretches: Vec<_> = stretches.collect();
    let long = stretches
        .iter()
        .filter(|it| 10.0 * it.1 >= rows.len() as f64);
    let calm = long.map(|(slow, all)| slow / all).fold(1.0, f64::min);
    let fewest = FEWEST.max(rows.len() as f64 * (1.0 - target) / 2.0);
    (stretches.iter())
        .any(|(slow, all)| *slow >= fewest && slow / all > LEAST_SHARE + OF_CALM * calm)
}

/// Whether another run of as many `requests` may well have too many like the `late` ones, which are in
/// order of arrival.
///
/// One cause, such as a huge prompt, delays all that are open. So late requests that overlap are one
/// event, and the number of events varies by about its square root.
pub(super) fn may_miss_too_often<'a>(
    late: impl Iterator<Item = &'a Row>,
    requests: usize,
    target: f64,
) -> bool {
    const DEVIATIONS: f64 = 3.0;
    let (mut misses, mut events, mut busy_until) = (0.0, 0.0_f64, None);
    for row in late {
        misses += 1.0;
        events += f64::from(row.start().is_none() || row.start() > busy_until);
        busy_until = busy_until.max(row.end());
    }
    let most_events = (events.sqrt() + DEVIATIONS / 2.0).powi(2);
    misses * most_events > events * requests as f64 * (1.0 - target)
}
