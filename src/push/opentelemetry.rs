//! An OpenTelemetry meter as a sink. Its SDK has no observable histogram, so it gets real samples.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use opentelemetry_0_33::KeyValue;
use opentelemetry_0_33::metrics::Meter;

use super::{CounterHandle, HistogramHandle, Labels, Sink, Title, is_in_seconds};
use crate::collect::{borrowed, owned};
use crate::support::lock::lock;

/// The known levels of one gauge, by their labels.
type Levels = Mutex<BTreeMap<Vec<(String, String)>, f64>>;

pub(crate) struct MeterSink {
    meter: Meter,
    gauges: Mutex<BTreeMap<String, Arc<Levels>>>,
}

impl MeterSink {
    pub(crate) fn new(meter: Meter) -> Self {
        let gauges = Mutex::default();
        Self { meter, gauges }
    }

    /// The SDK ignores NaN, so a gauge that it is given would keep its last level once that is
    /// unknown. One that it observes leaves such a series out.
    fn observe(&self, (name, help): Title<'_>, levels: &Arc<Levels>) {
        let levels = Arc::downgrade(levels);
        (self.meter.f64_observable_gauge(name.to_owned()))
            .with_description(help.to_owned())
            .with_unit(unit(name))
            .with_callback(move |gauge| {
                let levels = levels.upgrade().map(|it| lock(&it).clone());
                for (labels, level) in levels.unwrap_or_default() {
                    gauge.observe(level, &attributes(&borrowed(&labels)));
                }
            })
            .build();
    }
}

/// The SDK gives the same instrument each time that it is asked with the same name, unit and help.
impl Sink for MeterSink {
    fn recorder(&self) -> Option<usize> {
        Some(std::ptr::from_ref(self).addr())
    }

    fn counter(&self, (name, help): Title<'_>, labels: &Labels<'_>) -> CounterHandle {
        let counter = self.meter.u64_counter(name.to_owned());
        let counter = counter.with_description(help.to_owned()).build();
        let attributes = attributes(labels);
        Box::new(move |count| counter.add(count, &attributes))
    }

    fn histogram(
        &self,
        (name, help): Title<'_>,
        labels: &Labels<'_>,
        edges: &[f64],
    ) -> HistogramHandle {
        let histogram = self
            .meter
            .f64_histogram(name.to_owned())
            .with_description(help.to_owned())
            .with_unit(unit(name))
            .with_boundaries(edges.to_vec())
            .build();
        let attributes = attributes(labels);
        Box::new(move |value| histogram.record(value, &attributes))
    }

    fn set_gauge(&self, title: Title<'_>, labels: &Labels<'_>, level: f64) {
        let mut is_new = false;
        let new = || {
            is_new = true;
            Arc::default()
        };
        let levels = Arc::clone(lock(&self.gauges).entry(title.0.into()).or_insert_with(new));
        match level.is_nan() {
            true => lock(&levels).remove(&owned(labels)),
            false => lock(&levels).insert(owned(labels), level),
        };
        if is_new {
            self.observe(title, &levels);
        }
    }
}

fn attributes(labels: &Labels<'_>) -> Vec<KeyValue> {
    let attribute =
        |&(name, value): &(&str, &str)| KeyValue::new(name.to_owned(), Arc::<str>::from(value));
    labels.iter().map(attribute).collect()
}

fn unit(name: &str) -> &'static str {
    if is_in_seconds(name) { "s" } else { "" }
}
