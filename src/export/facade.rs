//! The one seam to the `metrics` facade, each of whose versions has a global recorder of its own.

use crate::series::Sink;

/// Defines the sink for one version of `metrics`.
macro_rules! version {
    ($module:ident, $feature:literal, $metrics:ident) => {
        #[cfg(feature = $feature)]
        mod $module {
            use std::sync::Arc;

            use $metrics::{Counter, Histogram, Key, Label, Level, Metadata, Unit, with_recorder};

            use crate::series::{CounterHandle, Family, HistogramFamily, HistogramHandle, Pairs};

            const METADATA: Metadata<'static> = Metadata::new("goodput", Level::INFO, None);

            fn key(family: &Family, labels: &Pairs<'_>) -> Key {
                // The Prometheus exporter takes a backslash as an escape, so that two values could
                // become one series. A doubled one it renders as the backslash that was meant.
                let label = |&(name, value): &(&str, &str)| {
                    Label::new(name.to_owned(), value.replace('\\', r"\\"))
                };
                let labels: Vec<_> = labels.iter().map(label).collect();
                Key::from_parts(family.name.clone(), labels)
            }

            fn unit(family: &Family) -> Option<Unit> {
                Some(if family.is_time {
                    Unit::Seconds
                } else {
                    Unit::Count
                })
            }

            pub(super) struct Facade;

            impl super::Sink for Facade {
                #[cfg(feature = "prometheus")]
                fn takes_counts(&self) -> bool {
                    // `install` sets no recorder for 0.23, which may have one of the user's.
                    $feature == "metrics-0_23" || !crate::export::installed::is_installed()
                }

                fn recorder(&self) -> usize {
                    with_recorder(|recorder| std::ptr::from_ref(recorder).addr())
                }

                fn counter(&self, family: &Family, labels: &Pairs<'_>) -> Arc<dyn CounterHandle> {
                    with_recorder(|recorder| {
                        let name = family.name.clone().into();
                        recorder.describe_counter(name, unit(family), family.help.into());
                        Arc::new(recorder.register_counter(&key(family, labels), &METADATA))
                    })
                }

                fn histogram(
                    &self,
                    HistogramFamily { family, .. }: &HistogramFamily,
                    labels: &Pairs<'_>,
                ) -> Arc<dyn HistogramHandle> {
                    with_recorder(|recorder| {
                        let name = family.name.clone().into();
                        recorder.describe_histogram(name, unit(family), family.help.into());
                        Arc::new(recorder.register_histogram(&key(family, labels), &METADATA))
                    })
                }

                /// Through a fresh handle, which no idle timeout can have killed.
                fn set_gauge(&self, family: &Family, labels: &Pairs<'_>, value: f64) {
                    with_recorder(|recorder| {
                        let name = family.name.clone().into();
                        recorder.describe_gauge(name, unit(family), family.help.into());
                        let gauge = recorder.register_gauge(&key(family, labels), &METADATA);
                        gauge.set(value);
                    });
                }
            }

            impl CounterHandle for Counter {
                fn add(&self, count: u64) {
                    self.increment(count);
                }
            }

            impl HistogramHandle for Histogram {
                #[inline]
                fn record(&self, value: f64) {
                    Histogram::record(self, value);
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
        Box::new(v0_23::Facade),
        #[cfg(feature = "metrics-0_24")]
        Box::new(v0_24::Facade),
        #[cfg(feature = "metrics-0_25")]
        Box::new(v0_25::Facade),
    ]
}
