//! An OpenTelemetry meter as a sink. Its SDK has no observable histogram, so it gets real samples.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use opentelemetry_0_33::KeyValue;
use opentelemetry_0_33::metrics::{Counter, Gauge, Histogram, Meter};

use crate::series::{Family, HistogramFamily, Pairs, Sink, SinkCounter, SinkGauge, SinkHistogram};
use crate::support::lock::lock;

pub(crate) struct OpenTelemetry {
    meter: Meter,
    counters: Instruments<Counter<u64>>,
    gauges: Instruments<Gauge<f64>>,
    histograms: Instruments<Histogram<f64>>,
}

/// By name. The SDK warns of an instrument that is made twice.
type Instruments<T> = Mutex<HashMap<String, T>>;

/// An instrument, with the attributes of one series.
struct Bound<T>(T, Vec<KeyValue>);

fn bind<T: Clone>(
    made: &Instruments<T>,
    family: &Family,
    labels: &Pairs<'_>,
    make: impl FnOnce(String) -> T,
) -> Bound<T> {
    let attribute =
        |&(name, value): &(&str, &str)| KeyValue::new(name.to_owned(), Arc::<str>::from(value));
    let mut made = lock(made);
    let instrument = made
        .entry(family.name.clone())
        .or_insert_with_key(|name| make(name.clone()));
    Bound(instrument.clone(), labels.iter().map(attribute).collect())
}

fn unit(family: &Family) -> &'static str {
    if family.is_time { "s" } else { "" }
}

impl OpenTelemetry {
    pub(crate) fn new(meter: Meter) -> Self {
        Self {
            meter,
            counters: Mutex::default(),
            gauges: Mutex::default(),
            histograms: Mutex::default(),
        }
    }
}

impl Sink for OpenTelemetry {
    fn counter(&self, family: &Family, labels: &Pairs<'_>) -> Arc<dyn SinkCounter> {
        Arc::new(bind(&self.counters, family, labels, |name| {
            self.meter
                .u64_counter(name)
                .with_description(family.help)
                .build()
        }))
    }

    fn histogram(&self, of: &HistogramFamily, labels: &Pairs<'_>) -> Arc<dyn SinkHistogram> {
        Arc::new(bind(&self.histograms, &of.family, labels, |name| {
            (self.meter.f64_histogram(name))
                .with_description(of.family.help)
                .with_unit(unit(&of.family))
                .with_boundaries(of.ladder.bounds().to_vec())
                .build()
        }))
    }

    fn gauge(&self, family: &Family, labels: &Pairs<'_>) -> Box<dyn SinkGauge> {
        Box::new(bind(&self.gauges, family, labels, |name| {
            let gauge = self.meter.f64_gauge(name).with_description(family.help);
            gauge.with_unit(unit(family)).build()
        }))
    }
}

impl SinkGauge for Bound<Gauge<f64>> {
    fn set(&self, level: f64) {
        self.0.record(level, &self.1);
    }
}

impl SinkCounter for Bound<Counter<u64>> {
    fn add(&self, count: u64) {
        self.0.add(count, &self.1);
    }
}

impl SinkHistogram for Bound<Histogram<f64>> {
    fn record(&self, value: f64) {
        self.0.record(value, &self.1);
    }
}
