//! Running estimates that forget.

/// The mean and the mean deviation of about the last 16 samples.
#[derive(Debug, Default)]
pub(crate) struct Average {
    mean: f64,
    deviation: f64,
    samples: f64,
}

impl Average {
    const SAMPLES: f64 = 16.0;

    pub(crate) fn add(&mut self, sample: f64) {
        self.samples = (self.samples + 1.0).min(Self::SAMPLES);
        let error = sample - self.mean;
        self.mean += error / self.samples;
        if self.samples > 1.0 {
            self.deviation += (error.abs() - self.deviation) / self.samples;
        }
    }

    pub(crate) fn mean(&self) -> Option<f64> {
        (self.samples > 0.0).then_some(self.mean)
    }

    /// A value that few samples exceed, estimated as TCP estimates its timeout.
    pub(super) fn high(&self) -> f64 {
        self.mean + 4.0 * self.deviation
    }
}

/// Events a second, over a horizon that stretches to hold about 16 of them.
#[derive(Debug, Default)]
pub(super) struct Rate {
    amount: f64,
    time: f64,
    since_last: f64,
}

impl Rate {
    /// Counts time in which events could have happened.
    pub(super) fn pass(&mut self, time: f64) {
        self.since_last += time;
    }

    /// Counts the time since the last event as no more than `longest`.
    pub(super) fn shorten_silence(&mut self, longest: f64) {
        self.since_last = self.since_last.min(longest);
    }

    pub(super) fn add(&mut self, amount: f64, horizon: f64) {
        let kept = 1.0 - (self.since_last / horizon).min(1.0 / Average::SAMPLES);
        self.amount = self.amount * kept + amount;
        self.time = self.time * kept + std::mem::take(&mut self.since_last);
    }

    pub(super) fn get(&self) -> Option<f64> {
        let time = self.time + self.since_last;
        (self.amount > 0.0 && time > 0.0).then(|| self.amount / time)
    }
}
