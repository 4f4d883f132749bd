//! The time that a run covers.

use std::time::Duration;

use super::clock::Clock;

/// In microseconds.
#[derive(Debug, Default)]
pub struct Timing {
    pub wall: Option<Extent>,
    /// Benchmarks with clocks of their own, laid end to end.
    pub relative: Option<Extent>,
    /// The stated length of benchmarks that give no start times, and their requests.
    pub stated: Duration,
    pub stated_requests: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub first_arrival: u64,
    pub last_arrival: u64,
    pub last_end: u64,
    pub arrivals: u64,
}

impl Extent {
    /// The time over which requests arrived. Each arrival stands for one gap between arrivals,
    /// and from the first to the last there is one gap too few.
    pub fn arrival_seconds(&self) -> Option<f64> {
        let span = (self.last_arrival - self.first_arrival) as f64 / 1e6;
        (span > 0.0).then(|| span * self.arrivals as f64 / (self.arrivals - 1) as f64)
    }
}

impl Timing {
    pub(super) fn cover(&mut self, start: u64, end: u64, relative: bool) {
        let clock = if relative {
            &mut self.relative
        } else {
            &mut self.wall
        };
        let extent = clock.get_or_insert(Extent {
            first_arrival: start,
            last_arrival: start,
            last_end: start,
            arrivals: 0,
        });
        extent.first_arrival = extent.first_arrival.min(start);
        extent.last_arrival = extent.last_arrival.max(start);
        extent.last_end = extent.last_end.max(end);
        extent.arrivals += 1;
    }

    /// From the first arrival to the last end.
    pub fn seconds(&self) -> Option<f64> {
        let extents = self.wall.iter().chain(&self.relative);
        let measured: f64 = extents
            .map(|extent| (extent.last_end - extent.first_arrival) as f64)
            .sum();
        Some(measured / 1e6 + self.stated.as_secs_f64()).filter(|&seconds| seconds > 0.0)
    }

    /// The extent, if all start times are on one clock.
    pub fn on_one_clock(&self) -> Option<Extent> {
        self.wall.xor(self.relative)
    }

    pub fn clock(&self) -> Option<Clock> {
        self.on_one_clock().map(|extent| Clock {
            first_arrival: extent.first_arrival,
            last_end: extent.last_end,
            is_wall: self.wall.is_some(),
        })
    }
}

/// What the rates of a group of requests divide by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seconds {
    /// From the first arrival to the last end.
    pub whole: Option<f64>,
    /// The time over which requests arrived, if the server kept up for long enough to show it.
    pub steady: Option<f64>,
}
