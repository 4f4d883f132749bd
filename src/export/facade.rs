//! The one seam to the `metrics` facade, each of whose versions has a global recorder of its own.

use crate::series::Sink;

/// Defines the sink for one version of `metrics`.
macro_rules! version {
    ($module:ident, $feature:literal, $metrics:ident) => {
        #[cfg(feature = $feature)]
        mod $module {
            use std::sync::{Arc, Mutex};

            use $metrics::{Counter, Gauge, Histogram, Key, KeyName, Label, Level, Metadata};
            use $metrics::{Recorder, Unit, with_recorder};

            use crate::export::lease::{Lease, Term};
            use crate::series::{Family, HistogramFamily, Ladder, Pairs};
            use crate::series::{SinkCounter, SinkGauge, SinkHistogram};
            use crate::support::lock::lock;

            const METADATA: Metadata<'static> =
                Metadata::new(crate::export::FACADE_TARGET, Level::INFO, None);

            #[derive(Default)]
            pub(super) struct Facade {
                /// Every metric that has a series.
                metrics: Mutex<Vec<Metric>>,
                term: Term,
            }

            struct Metric {
                kind: Kind,
                name: KeyName,
                unit: Unit,
                help: &'static str,
            }

            enum Kind {
                Counter,
                Gauge,
                Histogram,
            }

            impl Metric {
                fn describe(&self) {
                    let (name, unit, help) = (self.name.clone(), Some(self.unit), self.help.into());
                    with_recorder(|recorder| match self.kind {
                        Kind::Counter => recorder.describe_counter(name, unit, help),
                        Kind::Gauge => recorder.describe_gauge(name, unit, help),
                        Kind::Histogram => recorder.describe_histogram(name, unit, help),
                    });
                }
            }

            impl Facade {
                fn series<H>(&self, kind: Kind, family: &Family, labels: &Pairs<'_>) -> Series<H> {
                    let mut metrics = lock(&self.metrics);
                    let known = metrics
                        .iter()
                        .find(|known| known.name.as_str() == family.name);
                    let name = known.map(|known| known.name.clone()).unwrap_or_else(|| {
                        let name = KeyName::from(Arc::<str>::from(&*family.name));
                        let metric = Metric {
                            kind,
                            name: name.clone(),
                            unit: if family.is_time {
                                Unit::Seconds
                            } else {
                                Unit::Count
                            },
                            help: family.help,
                        };
                        metric.describe();
                        metrics.push(metric);
                        name
                    });
                    // The Prometheus exporter takes a backslash as an escape, so that two values could
                    // become one series. A doubled one it renders as the backslash that was meant.
                    let label = |&(name, value): &(&str, &str)| {
                        let value = value.replace('\\', r"\\");
                        Label::new(Arc::<str>::from(name), Arc::<str>::from(value))
                    };
                    Series {
                        key: Key::from_parts(name, Vec::from_iter(labels.iter().map(label))),
                        lease: Lease::new(&self.term),
                    }
                }
            }

            impl super::Sink for Facade {
                #[cfg(feature = "prometheus")]
                fn takes_counts(&self) -> bool {
                    // `install` sets no recorder for 0.23, which may have one of the user's.
                    $feature == "metrics-0_23" || !crate::export::installed::is_installed()
                }

                fn recorder(&self) -> usize {
                    with_recorder(address)
                }

                fn renew(&self) {
                    self.term.end();
                    lock(&self.metrics).iter().for_each(Metric::describe);
                }

                fn counter(&self, family: &Family, labels: &Pairs<'_>) -> Arc<dyn SinkCounter> {
                    Arc::new(self.series::<Counter>(Kind::Counter, family, labels))
                }

                fn histogram(
                    &self,
                    of: &HistogramFamily,
                    labels: &Pairs<'_>,
                ) -> Arc<dyn SinkHistogram> {
                    Arc::new(self.series::<Histogram>(Kind::Histogram, &of.family, labels))
                }

                fn gauge(&self, family: &Family, labels: &Pairs<'_>) -> Box<dyn SinkGauge> {
                    Box::new(self.series::<Gauge>(Kind::Gauge, family, labels))
                }
            }

            fn address(recorder: &dyn Recorder) -> usize {
                std::ptr::from_ref(recorder).addr()
            }

            struct Series<H> {
                key: Key,
                lease: Lease<H>,
            }

            impl<H> Series<H> {
                #[inline]
                fn update(
                    &self,
                    register: impl FnOnce(&dyn Recorder, &Key) -> H,
                    update: impl FnOnce(&H),
                ) {
                    with_recorder(|recorder| {
                        let register = || register(recorder, &self.key);
                        self.lease.with(address(recorder), register, update);
                    });
                }
            }

            fn counter(recorder: &dyn Recorder, key: &Key) -> Counter {
                recorder.register_counter(key, &METADATA)
            }

            fn gauge(recorder: &dyn Recorder, key: &Key) -> Gauge {
                recorder.register_gauge(key, &METADATA)
            }

            fn histogram(recorder: &dyn Recorder, key: &Key) -> Histogram {
                recorder.register_histogram(key, &METADATA)
            }

            impl SinkCounter for Series<Counter> {
                fn add(&self, count: u64) {
                    self.update(counter, |handle| handle.increment(count));
                }

                /// Registering alone does not hold off an exporter's idle timeout.
                fn show(&self) {
                    with_recorder(|recorder| counter(recorder, &self.key)).increment(0);
                }
            }

            impl SinkGauge for Series<Gauge> {
                fn set(&self, level: f64) {
                    self.update(gauge, |handle| handle.set(level));
                }
            }

            impl SinkHistogram for Series<Histogram> {
                fn record(&self, value: f64) {
                    self.update(histogram, |handle| handle.record(value));
                }

                fn record_all(&self, values: &[u32], ladder: &Ladder) {
                    self.update(histogram, |handle| {
                        for &value in values {
                            handle.record(ladder.exported(value.into()));
                        }
                    });
                }
            }
        }
    };
}

version!(v0_23, "metrics-0_23", metrics_0_23);
version!(v0_24, "metrics-0_24", metrics_0_24);
version!(v0_25, "metrics-0_25", metrics_0_25);

/// A sink for each version that is enabled.
pub(crate) fn sinks() -> Vec<Box<dyn Sink>> {
    vec![
        #[cfg(feature = "metrics-0_23")]
        Box::<v0_23::Facade>::default(),
        #[cfg(feature = "metrics-0_24")]
        Box::<v0_24::Facade>::default(),
        #[cfg(feature = "metrics-0_25")]
        Box::<v0_25::Facade>::default(),
    ]
}
