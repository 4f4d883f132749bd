//! How a server's time for a token grows with its load.

use super::staircase::Staircase;
use super::stream::Stream;
use super::window::Window;

/// The fit is made this many more times, each without one part of the window.
const PARTS: usize = 8;
/// Load must slow the streams by this many times the standard error of those fits,
const STANDARD_ERRORS: f64 = 4.0;
/// and by this share of their pace.
const LEAST_SLOWING: f64 = 0.01;

/// In seconds.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pace {
    /// A token of a stream that is alone.
    pub(super) alone: f64,
    /// What each other stream adds to that.
    pub(super) per_stream: f64,
    /// For how long one token of a prompt holds up all streams.
    pub(super) per_prompt_token: f64,
}

/// The other streams, and the prompt tokens that were read for each of a stream's own tokens.
type Load = [f64; 2];

struct Point {
    pace: f64,
    weight: f64,
    load: Load,
    /// The load if every stream had had the mean pace.
    offered: Load,
}

impl Pace {
    /// That of a server that no load slows. Only ratios of paces are used, so any would do.
    pub(super) const STEADY: Self = Self {
        alone: 1.0,
        per_stream: 0.0,
        per_prompt_token: 0.0,
    };

    /// It is `None` unless the streams were clearly slower under more load.
    pub(super) fn fit(window: &Window) -> Option<Self> {
        let points = points(window);
        let (whole, load) = solve(points.iter())?;
        let slowing = |it: Self| it.per_stream * load[0] + it.per_prompt_token * load[1];
        let mut variance = 0.0;
        for part in 0..PARTS {
            let [from, to] = [part, part + 1].map(|edge| edge * points.len() / PARTS);
            let (rest, _) = solve(points.iter().take(from).chain(points.iter().skip(to)))?;
            variance += (slowing(rest) - slowing(whole)).powi(2);
        }
        let least = (STANDARD_ERRORS * variance.sqrt()).max(LEAST_SLOWING * whole.alone);
        (whole.alone > 0.0 && slowing(whole) > least).then_some(whole)
    }

    /// The time for a token among this many streams, if no prompts were read.
    pub(super) fn among(&self, streams: f64) -> f64 {
        self.alone + self.per_stream * (streams - 1.0).max(0.0)
    }
}

fn points(window: &Window) -> Vec<Point> {
    let counts = |it: &Stream| it.pace().is_some() && !it.is_slow_by_itself();
    let mean = |value: fn(&Stream) -> f32| {
        window.mean(|it| if counts(it) { value(it).into() } else { 0.0 })
    };
    let mean_pace = mean(|it| it.length) / mean(|it| it.tokens);
    let at_mean_pace = |stream: &Stream| match stream.span() {
        [first, _] if counts(stream) => [first, first + mean_pace * f64::from(stream.tokens)],
        span => span,
    };
    let offered = Staircase::of_spans(window.all.iter().map(at_mean_pace));
    let prompts = Staircase::new(window.all.iter().map(|it| (it.span()[0], it.prompt.into())));
    let point = |stream: &Stream| {
        let tokens = f64::from(stream.tokens);
        let load = |open: &Staircase, span| [open.mean(span) - 1.0, prompts.rise(span) / tokens];
        Point {
            pace: f64::from(stream.length) / tokens,
            weight: tokens,
            load: load(&window.open, stream.span()),
            offered: load(&offered, at_mean_pace(stream)),
        }
    };
    let streams = window.streams.iter();
    let timed = streams.filter(|it| counts(it) && at_mean_pace(it)[1] < window.known[1]);
    timed.map(point).collect()
}

/// The line through the points, and their mean load.
///
/// A server that is slow for reasons of its own keeps more streams open, and least squares would
/// take that effect for the cause. So the offered load serves as an instrumental variable.
fn solve<'a>(points: impl Iterator<Item = &'a Point> + Clone) -> Option<(Pace, Load)> {
    let weight: f64 = points.clone().map(|it| it.weight).sum();
    let mean = |value: &dyn Fn(&Point) -> f64| {
        points.clone().map(|it| it.weight * value(it)).sum::<f64>() / weight
    };
    let (pace, load) = (mean(&|it| it.pace), [0, 1].map(|k| mean(&|it| it.load[k])));
    let [[a, b, e], [c, d, f]] = [0, 1].map(|k| {
        [
            mean(&|it| it.offered[k] * (it.load[0] - load[0])),
            mean(&|it| it.offered[k] * (it.load[1] - load[1])),
            mean(&|it| it.offered[k] * (it.pace - pace)),
        ]
    });
    let determinant = a * d - b * c;
    // No load speeds a server up. Where one slope says so, the other is fitted alone.
    let slopes = match [e * d - b * f, a * f - e * c].map(|it| it / determinant) {
        [_, ..0.0] => [e / a, 0.0],
        [..0.0, _] => [0.0, f / d],
        both => both,
    };
    let line = Pace {
        alone: pace - slopes[0] * load[0] - slopes[1] * load[1],
        per_stream: slopes[0],
        per_prompt_token: slopes[1],
    };
    line.alone.is_finite().then_some((line, load))
}
