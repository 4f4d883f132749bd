//! The burn rates at which alerts fire, from a tier's window and target.
//!
//! Thresholds are lowered for a loose target, which could never reach them, and raised for a short
//! SLO window. Comments in the rules file explain each threshold. A new Prometheus counts only the
//! part of a window that it has seen, so one bad hour is not mistaken for three bad days.

use std::time::Duration;

use goodput::Slo;

use super::literal::{DAY, HOUR, MINUTE, duration, number, percent};

/// The share of the budget under which it is low.
pub const LOW_BUDGET: f64 = 0.1;

/// The highest share of misses that an alert waits for.
const HIGHEST_MISS_SHARE: f64 = 0.75;

/// Spending `share` of the budget within `long`, at a rate that still holds over `short`.
#[derive(Debug, Clone, Copy)]
pub struct Burn {
    share: f64,
    pub long: Duration,
    pub short: Duration,
    /// A short SLO window gives factors at which a sound service would alert.
    lowest_factor: f64,
}

pub const FAST: [Burn; 2] = [
    Burn::fast(0.02, HOUR, MINUTE.saturating_mul(5)),
    Burn::fast(0.05, HOUR.saturating_mul(6), MINUTE.saturating_mul(30)),
];

pub const SLOW: [Burn; 2] = [
    Burn::slow(0.1, DAY, HOUR.saturating_mul(2)),
    Burn::slow(0.1, DAY.saturating_mul(3), HOUR.saturating_mul(6)),
];

impl Burn {
    /// Nobody is paged while the target is met.
    const fn fast(share: f64, long: Duration, short: Duration) -> Self {
        Self {
            share,
            long,
            short,
            lowest_factor: 1.0,
        }
    }

    /// No ticket for a rate that would never run the budget low.
    const fn slow(share: f64, long: Duration, short: Duration) -> Self {
        Self {
            lowest_factor: 1.0 - LOW_BUDGET,
            ..Self::fast(share, long, short)
        }
    }

    fn derived(&self, slo: &Slo) -> f64 {
        self.share * slo.window().div_duration_f64(self.long)
    }

    fn bounded(&self, slo: &Slo) -> f64 {
        // If every request misses, the burn rate is 1 ÷ budget: a factor must stay well below that.
        let budget = 1.0 - slo.target();
        let highest = HIGHEST_MISS_SHARE.max(budget.midpoint(1.0)) / budget;
        self.derived(slo).max(self.lowest_factor).min(highest)
    }

    /// The burn rate above which this alerts.
    pub fn factor(&self, slo: &Slo) -> String {
        written(self.bounded(slo))
    }

    /// Where the factor comes from, for a comment.
    pub fn explain(&self, slo: &Slo) -> String {
        let (derived, bounded) = (self.derived(slo), self.bounded(slo));
        let (share, long) = (percent(self.share), duration(self.long));
        let (window, factor) = (duration(slo.window()), written(derived));
        let origin = format!("{share} of the {window} budget in {long} is a burn rate of {factor}");
        let (target, bound) = (percent(slo.target()), written(bounded));
        if bounded < derived {
            format!("{origin}. Lowered to {bound}, within reach at a target of {target}.")
        } else if bounded > derived {
            format!("{origin}. Raised to {bound}, so that a sound service stays quiet.")
        } else {
            format!("{origin}.")
        }
    }
}

fn written(factor: f64) -> String {
    number(factor, if factor < 1.0 { 3 } else { 4 })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn factors(target: f64, days: u32) -> Vec<String> {
        let slo = Slo::builder().completion_only().target(target);
        let slo = slo.window(days * DAY).build().unwrap();
        let burns = FAST.iter().chain(&SLOW);
        burns.map(|burn| burn.factor(&slo)).collect()
    }

    #[test]
    fn factors_follow_the_window() {
        assert_eq!(factors(0.99, 30), ["14.4", "6", "3", "1"]);
        assert_eq!(factors(0.99, 28), ["13.44", "5.6", "2.8", "0.933"]);
        assert_eq!(factors(0.95, 30), ["14.4", "6", "3", "1"]);
    }

    #[test]
    fn a_short_window_does_not_alert_on_a_sound_service() {
        assert_eq!(factors(0.99, 7), ["3.36", "1.4", "0.9", "0.9"]);
        assert_eq!(factors(0.99, 1), ["1", "1", "0.9", "0.9"]);
    }

    #[test]
    fn a_total_outage_passes_every_factor_at_every_target() {
        assert_eq!(factors(0.9, 30), ["7.5", "6", "3", "1"]);
        for percent in 1..100 {
            let target = f64::from(percent) / 100.0;
            for factor in [1, 7, 30, 365].map(|days| factors(target, days)).concat() {
                let outage = 1.0 / (1.0 - target);
                assert!(
                    factor.parse::<f64>().unwrap() < outage,
                    "{factor} at {target}"
                );
            }
        }
    }
}
