//! The rate that a server could take, estimated from its ordinary traffic.
//!
//! Requests come at random, so a server has more streams open at some moments than at others. An
//! [`Estimator`] learns from those moments how load slows a token, and whether requests queue
//! behind a cap on the batch. It then works out the highest rate of the same requests at which
//! every class would keep the target of its tier `main`.
//!
//! A [`Monitor`](crate::Monitor) has an estimator of its own, behind
//! [`Snapshot::demand_ratio`](crate::snapshot::Snapshot::demand_ratio). Make another only to read
//! saved records.
//!
//! The cautious demand ratio takes the capacity to be at most 15% more than has held for two
//! minutes. If over a tenth of the requests then miss at about that load, it is 20% less for a day.

mod bursts;
mod cap;
mod forecast;
mod pace;
mod prompts;
mod served;
mod slowness;
mod staircase;
mod stream;
mod window;

use std::collections::VecDeque;
use std::time::Duration;

use cap::Cap;
use pace::Pace;
use served::Served;
pub(crate) use stream::Sample;
use stream::Stream;
use window::Window;

use crate::{Record, Slo};

/// Even in an overload, a server that holds its target only up to some rate is not on time for
/// more than twice that.
const LEAST_OF_SERVED: f64 = 0.5;
/// Nor does it carry more than four times that rate, however late. If most are late, it carries no less.
const LEAST_OF_CARRIED: f64 = 0.25;

/// In seconds.
const ONE_MOMENT: f64 = 0.25;

/// Estimates the capacity of one server, or of one pool, from the requests that it has ended.
///
/// ```
/// use goodput::headroom::Estimator;
/// use goodput::{Preset, Record, Slo};
/// use std::time::Duration;
///
/// let slo = Slo::preset(Preset::Chat).build()?;
/// let record: Record = serde_json::from_str(r#"{"ttft_ms":90,"tpot_ms":20,"output_tokens":50}"#)?;
///
/// let mut estimator = Estimator::default();
/// for minute in 0..100 {
///     estimator.add(&record, &slo, Duration::from_secs(60 * minute));
/// }
/// // No two requests were open at once, so they cannot tell what load would do.
/// assert_eq!(estimator.capacity(), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct Estimator {
    streams: VecDeque<Stream>,
    /// The arrivals of unserved requests, and how many each stands for. Those of one moment are joined,
    /// so that a flood of them does not push out the earlier ones.
    unserved: VecDeque<(f64, f64)>,
    follows_unserved: bool,
    cap: Option<Cap>,
    served: Served,
}

/// What an [`Estimator`] has found.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Capacity {
    /// The requests a second, over a minute, that would hold the target. Misses that an idle server
    /// would have too are left out.
    pub rps: f64,
    /// Whether it may be lower, since the traffic never reached a cap.
    pub is_ceiling: bool,
}

impl Estimator {
    /// An estimate rests on this many of the latest requests.
    pub const WINDOW: usize = 4096;

    /// Adds a request, with the SLO of its class and its arrival on any one clock.
    ///
    /// Add all of the server's requests, in the order in which they ended.
    pub fn add(&mut self, record: &Record, slo: &Slo, arrival: Duration) {
        if let Some(sample) = Sample::new(record, slo, &slo.judge(record), arrival.as_secs_f64()) {
            self.add_sample(sample);
        }
    }

    /// The estimate, or `None` if the latest requests cannot tell. It takes about a millisecond.
    ///
    /// A cap that it finds is remembered, until more streams are seen open at once.
    pub fn capacity(&mut self) -> Option<Capacity> {
        let window = Window::new(
            self.streams.iter().copied().collect(),
            self.unserved.clone().into(),
        )?;
        let found = Cap::find(&window);
        self.cap = found.or(self.cap.filter(|cap| !cap.is_passed_in(&window)));
        // The waits of a backlog show how long it is, and not what a lighter load would wait.
        if self.cap.is_none() && window.is_backlog() {
            return None;
        }
        // A server that is always at its cap shows no other pace, and needs no other.
        let pace = Pace::fit(&window).or(found.and(Some(Pace::STEADY)))?;
        let mut rps = forecast::capacity(&window, pace, self.cap.map(|cap| cap.streams))?;
        // What the server has been seen to do outranks the model.
        let late_share = window.mean(|it| f64::from(it.is_late()));
        let least = (LEAST_OF_SERVED * (1.0 - late_share)).max(LEAST_OF_CARRIED);
        let most = if late_share > 0.5 { 1.0 } else { f64::INFINITY };
        if !(least..=most).contains(&(rps / window.rate())) {
            return None;
        }
        // The quick answers may come from another model, with a cap of its own.
        let has_other = window.has_quicker_model;
        let has_held = window.has_held();
        // Nor does a run that misses show how much less would hold, unless a cap explains it.
        let is_ceiling = (self.cap.is_none() || has_other) && (rps > window.rate() || !has_held);
        if has_held {
            rps = rps.max(window.rate());
        }
        rps *= window.requests_per_stream;
        Some(Capacity { rps, is_ceiling })
    }

    pub(crate) fn add_sample(&mut self, sample: Sample) {
        self.served.add(&sample);
        match sample {
            Sample::Served { stream, .. } => keep_latest(&mut self.streams, stream),
            Sample::Unserved { arrival } => match self.unserved.back_mut() {
                Some((at, count))
                    if self.follows_unserved && (arrival - *at).abs() < ONE_MOMENT =>
                {
                    *count += 1.0
                }
                _ => keep_latest(&mut self.unserved, (arrival, 1.0)),
            },
        }
        self.follows_unserved = matches!(sample, Sample::Unserved { .. });
    }

    /// What may be asked of a server without trust in the estimate, which may be only a ceiling.
    pub(crate) fn cautious_rps(&self) -> Option<f64> {
        self.served.cautious_rate()
    }
}

pub(crate) fn keep_latest<T>(items: &mut VecDeque<T>, item: T) {
    if items.len() == Estimator::WINDOW {
        items.pop_front();
    }
    items.push_back(item);
}
