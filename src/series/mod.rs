//! One monitor's store of series: which there are, and what each has counted.
//!
//! Every export is fed from here. One that is scraped reads [`Store::collect`]. One that takes only
//! samples is a [`Sink`], and gets each count as it is made.

mod amounts;
mod catalog;
mod counters;
mod extra;
mod family;
mod feed;
mod gauges;
mod gen_ai;
mod histograms;
mod ladder;
mod push;
mod sink;
mod store;
mod values;
mod writer;

pub(crate) use amounts::Ended;
pub(crate) use catalog::{Names, SetId};
pub(crate) use counters::{ClassCounters, Entry};
pub use extra::{Counter, Gauge};
#[allow(
    unused_imports,
    reason = "only sinks name these, and each is a feature"
)]
pub(crate) use family::{Family, HistogramFamily, Pairs};
pub(crate) use gen_ai::GenAi;
#[allow(unused_imports, reason = "only sinks name this, and each is a feature")]
pub(crate) use ladder::Ladder;
pub(crate) use push::{Pushed, Renewal};
#[allow(
    unused_imports,
    reason = "only sinks name these, and each is a feature"
)]
pub(crate) use sink::{Sink, SinkCounter, SinkGauge, SinkHistogram};
pub(crate) use store::Store;
pub(crate) use values::Sighting;
pub(crate) use writer::Writer;

/// The element at `index`, with defaults added to reach it.
#[inline]
pub(crate) fn grown<T: Default>(vec: &mut Vec<T>, index: usize) -> &mut T {
    if vec.len() <= index {
        vec.resize_with(index + 1, T::default);
    }
    &mut vec[index]
}
