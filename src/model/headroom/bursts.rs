//! How much less even the arrivals are than random ones. A trend over minutes does not count.

use std::ops::Range;

use super::staircase::Staircase;
use super::window::{Window, quantile};

/// In seconds, before and after an arrival.
const HALF_A_MINUTE: f64 = 30.0;
const SHORTEST_SURGE: f64 = 3.0;

/// The variance at the edges has a factor of a third. It can dwarf real bursts, so three deviations count.
const EDGES: f64 = 3.0;

pub(super) struct Bursts {
    /// The variance of the arrivals in a stream's time, over their mean. It is 1 for random ones.
    pub(super) dispersion: f64,
    /// The rate in a surge that outlasts the streams, over that of its minute. It is at least 1.
    pub(super) surge: f64,
}

impl Bursts {
    pub(super) fn of(window: &Window) -> Self {
        // Refusals cut the tops off the bursts, so the served requests alone would look even.
        let served = window.all.iter().map(|it| (it.arrival, 1.0));
        let all = served.chain(window.unserved.iter().copied());
        let arrivals = Staircase::new(all.clone());
        let around = |at: f64, reach: f64| arrivals.rise([at - reach, at + reach]);
        let [first, last] = [0.0, 1.0].map(|share| window.quantile(|it| it.arrival, share));
        let within = |times: Range<f64>| all.clone().filter(move |(at, _)| times.contains(at));

        // Each arrival's near neighbours are set against its farther ones.
        let reach = 2.0 * window.mean(|it| it.length.into());
        let inner = within(first + reach..last - reach);
        let excess = |at| 2.0 * around(at, reach / 2.0) - around(at, reach);
        let count = inner.clone().map(|(_, count)| count).sum::<f64>();
        let beyond = inner.map(|(at, count)| count * excess(at)).sum::<f64>() / count - 1.0;
        // A window holds few such times, so what chance explains is left out, here and below. The second
        // term is for its edges, where chance does not cancel out: it grows with the arrivals.
        let share = reach / (last - first - 2.0 * reach);
        let chance = 4.0 * share + EDGES * count * share.powi(3);
        let dispersion = match beyond.powi(2) > chance {
            true => 1.0 + beyond - chance / beyond,
            false => 1.0,
        };

        let reach = reach.clamp(SHORTEST_SURGE, HALF_A_MINUTE);
        let surge = |(at, _)| {
            let near = around(at, reach);
            let sure = near - 2.0 * (near * dispersion.max(1.0)).sqrt();
            (sure / reach) / (around(at, HALF_A_MINUTE) / HALF_A_MINUTE)
        };
        let surges = within(first + HALF_A_MINUTE..last - HALF_A_MINUTE).map(surge);
        let surge = quantile(surges, 0.95).map_or(1.0, |it| it.max(1.0));
        Self { dispersion, surge }
    }
}
