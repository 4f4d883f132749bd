//! The figures of each case, shown as a table and then a line of JSON.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use serde_json::json;

use super::Played;

pub struct Run {
    pub played: Vec<Played>,
    /// Counted by the replicas, not by the code under test.
    pub attempts: u64,
    pub length: Duration,
}

impl Run {
    /// Nearest rank, over the requests that got a token.
    pub fn ttft_ms(&self, percentile: usize) -> f64 {
        let mut times: Vec<_> = self.played.iter().filter_map(|p| p.record.ttft).collect();
        times.sort_unstable();
        let rank = (times.len() * percentile).div_ceil(100);
        let time = times.get(rank.saturating_sub(1));
        time.map_or(f64::NAN, |time| time.as_micros() as f64 / 1000.0)
    }

    pub fn extra_ratio(&self) -> f64 {
        let requests = self.played.len() as f64;
        (self.attempts as f64 - requests) / requests
    }

    pub fn goodput(&self) -> f64 {
        self.played.iter().filter(|p| p.good).count() as f64 / self.length.as_secs_f64()
    }
}

pub struct Comparison {
    pub plain: Run,
    pub hedged: Run,
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { plain, hedged } = self;
        writeln!(f, "        requests   extra   TTFT p50   TTFT p99   good/s")?;
        for (name, run) in [("plain", plain), ("hedged", hedged)] {
            writeln!(
                f,
                "{name:6} {:9} {:6.1}% {:7.0} ms {:7.0} ms {:8.1}",
                run.played.len(),
                100.0 * run.extra_ratio(),
                run.ttft_ms(50),
                run.ttft_ms(99),
                run.goodput(),
            )?;
        }
        let figures = json!({
            "plain_p99_ms": plain.ttft_ms(99),
            "hedged_p99_ms": hedged.ttft_ms(99),
            "extra_ratio": hedged.extra_ratio(),
            "plain_goodput_rps": plain.goodput(),
            "hedged_goodput_rps": hedged.goodput(),
        });
        write!(f, "{figures}")
    }
}

pub struct Timeline {
    pub plain: Vec<Played>,
    pub guarded: Vec<Played>,
}

/// Shares of the requests that arrived in one period.
pub struct Period {
    pub plain_attainment: f64,
    pub attainment: f64,
    pub fell_back: f64,
}

impl Timeline {
    pub fn period(&self, seconds: Range<u64>) -> Period {
        let share = |played: &[Played], counts: fn(&Played) -> bool| {
            let within = played
                .iter()
                .filter(|p| seconds.contains(&p.arrival.as_secs()));
            within.clone().filter(|p| counts(p)).count() as f64 / within.count() as f64
        };
        Period {
            plain_attainment: share(&self.plain, |p| p.good),
            attainment: share(&self.guarded, |p| p.good),
            fell_back: share(&self.guarded, |p| p.record.fallback),
        }
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "arrival     good, plain   good, breaker   fell back")?;
        for from in (0..80).step_by(5) {
            let period = self.period(from..from + 5);
            writeln!(
                f,
                "{from:2} to {:2} s {:11.1}% {:14.1}% {:10.1}%",
                from + 5,
                100.0 * period.plain_attainment,
                100.0 * period.attainment,
                100.0 * period.fell_back,
            )?;
        }
        let (slow, well) = (self.period(30..50), self.period(60..80));
        let figures = json!({
            "slow_plain_attainment": slow.plain_attainment,
            "slow_attainment": slow.attainment,
            "recovered_fallback_ratio": well.fell_back,
        });
        write!(f, "{figures}")
    }
}
