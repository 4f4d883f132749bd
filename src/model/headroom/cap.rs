//! A limit on the streams that a server runs at once. It shows only when requests have met it.

use super::stream::Stream;
use super::window::{Window, quantile};

/// A request was held back if it waited this many times as long as a quick one, and as long
/// as this many of its own tokens took.
const LONG_WAIT: f64 = 4.0;
const FEWEST_HELD: usize = 10;
/// A limit on memory is not one number of streams, and a slot that reads a prompt has no stream.
const BLUR: f64 = 1.35;

#[derive(Debug, Clone, Copy)]
pub(super) struct Cap {
    pub(super) streams: f64,
    /// The most that were open when it was found.
    peak: f64,
}

impl Cap {
    /// There is one if requests were held back or went unserved, but only when about the most
    /// streams were open.
    pub(super) fn find(window: &Window) -> Option<Self> {
        let usual_prompt = window.quantile(|it| it.prompt.into(), 0.5);
        let wait =
            |it: &Stream| f64::from(it.wait) / (f64::from(it.prompt) / usual_prompt).max(1.0);
        let long_wait = LONG_WAIT * window.wait_quantile(wait, 0.1);
        let was_held = |it: &Stream| {
            let in_tokens = f64::from(it.wait * it.tokens.max(1.0) / it.length);
            in_tokens > LONG_WAIT && (wait(it) > long_wait || it.spare_wait < 0.0)
        };
        let unserved = window.unserved.iter().map(|&(arrival, _)| (arrival, true));
        let arrivals = window.streams.iter().map(|it| (it.arrival, was_held(it)));

        let (mut held, mut free) = (Vec::new(), Vec::new());
        for (arrival, was_held) in arrivals.chain(unserved) {
            if (window.known[0]..window.known[1]).contains(&arrival) {
                if was_held { &mut held } else { &mut free }.push(window.open.level(arrival));
            }
        }
        let at = |share, open: &[f64]| quantile(open.iter().copied(), share).unwrap_or_default();
        let peak = window.peak();
        let (streams, fewest) = (at(0.5, &held), at(0.25, &held));
        // Where a request is mostly its prompt, those queue behind each other, however few streams are open.
        let own_wait = (window.all.iter().map(wait)).fold(f64::INFINITY, f64::min);
        let has_long_streams = window.mean(|it| it.length.into()) > 2.0 * own_wait;
        // A request that got the last slot found about as many open as one that was held.
        let is_cap = has_long_streams
            && held.len() >= FEWEST_HELD
            && peak <= BLUR * streams
            && at(0.5, &free) <= 1.02 * fewest + 1.0;
        is_cap.then_some(Self { streams, peak })
    }

    pub(super) fn is_passed_in(&self, window: &Window) -> bool {
        window.peak() > self.peak
    }
}
