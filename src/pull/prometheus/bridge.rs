//! Gives the exporter, which is made for `metrics` 0.25, an application's calls to version 0.24.

use std::sync::Arc;

use {metrics_0_24 as old, metrics_0_25 as new};

use metrics_exporter_prometheus::PrometheusRecorder;
use new::Recorder;

pub(super) struct Bridge(pub(super) Arc<PrometheusRecorder>);

/// The exporter ignores metadata.
const METADATA: new::Metadata<'static> = new::Metadata::new("", new::Level::INFO, None);

fn translated(key: &old::Key) -> new::Key {
    let label = |old: &old::Label| new::Label::new(old.key().to_owned(), old.value().to_owned());
    new::Key::from_parts(
        key.name().to_owned(),
        key.labels().map(label).collect::<Vec<_>>(),
    )
}

macro_rules! translate {
    ($($describe:ident, $register:ident -> $handle:ident;)+) => {$(
        fn $describe(&self, name: old::KeyName, unit: Option<old::Unit>, help: old::SharedString) {
            let unit = unit.and_then(|unit| new::Unit::from_string(unit.as_str()));
            self.0.$describe(name.as_str().to_owned().into(), unit, help.into_owned().into());
        }

        fn $register(&self, key: &old::Key, _: &old::Metadata<'_>) -> old::$handle {
            let handle = self.0.$register(&translated(key), &METADATA);
            old::$handle::from_arc(Arc::new(Handle(handle)))
        }
    )+};
}

impl old::Recorder for Bridge {
    translate! {
        describe_counter, register_counter -> Counter;
        describe_gauge, register_gauge -> Gauge;
        describe_histogram, register_histogram -> Histogram;
    }
}

struct Handle<T>(T);

impl old::CounterFn for Handle<new::Counter> {
    fn increment(&self, value: u64) {
        self.0.increment(value);
    }

    fn absolute(&self, value: u64) {
        self.0.absolute(value);
    }
}

impl old::GaugeFn for Handle<new::Gauge> {
    fn increment(&self, value: f64) {
        self.0.increment(value);
    }

    fn decrement(&self, value: f64) {
        self.0.decrement(value);
    }

    fn set(&self, value: f64) {
        self.0.set(value);
    }
}

impl old::HistogramFn for Handle<new::Histogram> {
    fn record(&self, value: f64) {
        self.0.record(value);
    }
}
