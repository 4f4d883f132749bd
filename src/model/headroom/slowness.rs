//! How each stream's pace compares with that of the streams beside it.

use super::staircase::Staircase;
use super::stream::Stream;

pub(super) fn set_slowness(all: &mut [Stream]) {
    let sum_of = |value: fn(f64) -> f64| {
        let paced = all
            .iter()
            .filter_map(|it| Some((it.span(), value(it.pace()?))));
        Staircase::new(paced.flat_map(|([from, to], it)| [(from, it), (to, -it)]))
    };
    let (logarithms, count) = (sum_of(f64::ln), sum_of(|_| 1.0));
    for stream in all.iter_mut() {
        // At least a second, or a quick answer would mostly be compared with itself.
        let [from, to] = stream.span();
        let span = [from, to.max(from + 1.0)];
        let beside = f64::exp(logarithms.mean(span) / count.mean(span));
        let came_at_once = stream.tokens > 0.0 && stream.length == 0.0;
        stream.slowness =
            (stream.pace()).map_or(f32::from(!came_at_once), |it| (it / beside) as f32);
    }
    // Those that are apart shift that mean. The server is the one that most of the time is spent on.
    let paced = all.iter().filter(|it| it.pace().is_some());
    let mut times: Vec<_> = paced
        .map(|it| (it.slowness, f64::from(it.length)))
        .collect();
    times.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
    let mut left = times.iter().map(|it| it.1).sum::<f64>() / 2.0;
    let usual = times.iter().find(|(_, length)| {
        left -= length;
        left <= 0.0
    });
    let usual = usual.map_or(1.0, |it| it.0);
    all.iter_mut().for_each(|it| it.slowness /= usual);
}

/// It is `None` if the share of quick answers changes much, since no one rate then tells the load.
pub(super) fn requests_per_stream(all: &[Stream]) -> Option<f64> {
    const PARTS: usize = 4;
    const STEADY: f64 = 1.5;
    let is_served = |place: &usize| !all[*place].is_quick_by_itself();
    let served: Vec<_> = (0..all.len()).filter(is_served).collect();
    let part = Some(served.len() / PARTS).filter(|&it| it > 0)?;
    let mut ends: Vec<_> = (0..PARTS).map(|number| served[number * part]).collect();
    ends[0] = 0;
    ends.push(all.len());
    let lengths = || ends.windows(2).map(|it| (it[1] - it[0]) as f64);
    let is_steady = lengths().fold(0.0, f64::max) <= STEADY * lengths().fold(f64::MAX, f64::min);
    is_steady.then(|| all.len() as f64 / served.len() as f64)
}
