//! How much of the server each tenant uses.
//!
//! That is its open streams, unless what runs out is the time to read prompts. A tenant with short
//! prompts and long answers then has many streams, and harms nobody. So its time in the server's line
//! counts instead.

use std::collections::BTreeMap;

use super::terms::Tenant;

/// Time in the line is remembered for about this many seconds, and shared out as this many streams.
const REMEMBERED_FOR: f64 = 5.0;
const STREAMS: f64 = 32.0;

/// The line is sampled this often, in seconds. A fifth of one sample is forgotten.
const SAMPLE_EVERY: f64 = 0.05;

/// What runs out is judged by about this many of the latest refusals.
const REFUSALS: f64 = 16.0;

#[derive(Debug, Default)]
pub(super) struct Shares {
    /// Of each tenant that has some.
    open: BTreeMap<Tenant, usize>,
    seconds_in_line: BTreeMap<Tenant, f64>,
    all_seconds: f64,
    since_sample: f64,
    /// The recent share of refusals at which no limit was lower than that on the line.
    for_the_line: f64,
}

impl Shares {
    pub(super) fn opened(&mut self, tenant: Tenant) {
        *self.open.entry(tenant).or_default() += 1;
    }

    pub(super) fn closed(&mut self, tenant: Tenant) {
        if let Some(open @ 2..) = self.open.remove(&tenant) {
            self.open.insert(tenant, open - 1);
        }
    }

    pub(super) fn turned_down(&mut self, is_for_the_line: bool) {
        self.for_the_line += (f64::from(is_for_the_line) - self.for_the_line) / REFUSALS;
    }

    pub(super) fn pass(&mut self, time: f64, in_line: impl Iterator<Item = Tenant>) {
        self.since_sample += time;
        if self.since_sample < SAMPLE_EVERY {
            return;
        }
        let time = std::mem::take(&mut self.since_sample);
        let kept = f64::exp(-time / REMEMBERED_FOR);
        self.seconds_in_line.retain(|_, seconds| {
            *seconds *= kept;
            *seconds > SAMPLE_EVERY / 5.0
        });
        in_line.for_each(|tenant| *self.seconds_in_line.entry(tenant).or_default() += time);
        self.all_seconds = self.seconds_in_line.values().sum();
    }

    /// In streams, whatever is counted.
    pub(super) fn of(&self, tenant: Tenant) -> usize {
        match self.counts_the_line() {
            true => (self.seconds_in_line.get(&tenant))
                .map_or(0, |seconds| (STREAMS * seconds / self.all_seconds) as usize),
            false => self.open.get(&tenant).copied().unwrap_or(0),
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = usize> {
        let by_line = self
            .seconds_in_line
            .keys()
            .filter(|_| self.counts_the_line());
        let by_streams = self.open.keys().filter(|_| !self.counts_the_line());
        by_line.chain(by_streams).map(|&tenant| self.of(tenant))
    }

    fn counts_the_line(&self) -> bool {
        self.for_the_line > 0.5 && self.all_seconds > 0.0
    }
}
