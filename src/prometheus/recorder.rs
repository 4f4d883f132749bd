//! One exporter behind the global recorder of each `metrics` version.

use std::sync::OnceLock;

use metrics_0_25::{Counter, Gauge, Histogram, Key, KeyName, Metadata, NoopRecorder};
use metrics_0_25::{Recorder, SharedString, Unit};
use metrics_exporter_prometheus::PrometheusRecorder;

use crate::export::FACADE_TARGET;
use crate::support::error::{Error, Kind};

static EXPORTER: OnceLock<PrometheusRecorder> = OnceLock::new();

/// Both global recorders are ours, and wait for the exporter.
pub(super) struct Vacant(());

/// Takes the global recorders. They record nothing until [`Vacant::fill`], so that if only one can
/// be had, it does not gather samples that nothing will ever drain.
pub(super) fn claim_globals() -> Result<Vacant, Error> {
    metrics_0_25::set_global_recorder(Forward).map_err(|_| Kind::RecorderInstalled("0.25"))?;
    #[cfg(feature = "metrics-0_24")]
    metrics_0_24::set_global_recorder(Forward).map_err(|_| Kind::RecorderInstalled("0.24"))?;
    Ok(Vacant(()))
}

impl Vacant {
    pub(super) fn fill(self, exporter: PrometheusRecorder) {
        EXPORTER.get_or_init(|| exporter);
    }
}

fn exporter() -> &'static dyn Recorder {
    EXPORTER.get().map_or(&NoopRecorder, |exporter| exporter)
}

struct Forward;

/// Whether a series is one that the page already shows from a monitor's store. A count that was on
/// its way to the facade during `install` would otherwise put it on the page twice.
fn is_shown_from_a_store(kind: &str, target: &str, module: Option<&str>) -> bool {
    kind != "Gauge" && target == FACADE_TARGET && module.is_none()
}

macro_rules! forward {
    ($($describe:ident, $register:ident -> $handle:ident;)+) => {$(
        fn $describe(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
            exporter().$describe(name, unit, help);
        }

        fn $register(&self, key: &Key, metadata: &Metadata<'_>) -> $handle {
            if is_shown_from_a_store(stringify!($handle), metadata.target(), metadata.module_path()) {
                return $handle::noop();
            }
            exporter().$register(key, metadata)
        }
    )+};
}

impl Recorder for Forward {
    forward! {
        describe_counter, register_counter -> Counter;
        describe_gauge, register_gauge -> Gauge;
        describe_histogram, register_histogram -> Histogram;
    }
}

/// Translates version 0.24's calls to the exporter's 0.25.
#[cfg(feature = "metrics-0_24")]
mod bridge {
    use std::sync::Arc;

    use {metrics_0_24 as old, metrics_0_25 as new};

    use super::{Forward, exporter, is_shown_from_a_store};

    /// The exporter ignores metadata.
    const METADATA: new::Metadata<'static> = new::Metadata::new("", new::Level::INFO, None);

    fn translated(key: &old::Key) -> new::Key {
        let label =
            |old: &old::Label| new::Label::new(old.key().to_owned(), old.value().to_owned());
        new::Key::from_parts(
            key.name().to_owned(),
            key.labels().map(label).collect::<Vec<_>>(),
        )
    }

    macro_rules! translate {
        ($($describe:ident, $register:ident -> $handle:ident;)+) => {$(
            fn $describe(&self, name: old::KeyName, unit: Option<old::Unit>, help: old::SharedString) {
                let unit = unit.and_then(|unit| new::Unit::from_string(unit.as_str()));
                exporter().$describe(name.as_str().to_owned().into(), unit, help.into_owned().into());
            }

            fn $register(&self, key: &old::Key, metadata: &old::Metadata<'_>) -> old::$handle {
                if is_shown_from_a_store(stringify!($handle), metadata.target(), metadata.module_path()) {
                    return old::$handle::noop();
                }
                let handle = exporter().$register(&translated(key), &METADATA);
                old::$handle::from_arc(Arc::new(Handle(handle)))
            }
        )+};
    }

    impl old::Recorder for Forward {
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
}
