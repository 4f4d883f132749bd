//! The one seam to the `metrics` facade, each of whose versions has a global recorder of its own.

/// Defines the sink for one version of `metrics`.
macro_rules! version {
    ($module:ident, $feature:literal, $metrics:ident, can_be_pulled: $can_be_pulled:literal) => {
        #[cfg(feature = $feature)]
        pub(crate) mod $module {
            use std::cell::Cell;

            use $metrics::{IntoF64, Key, Label, Level, Metadata, Recorder, Unit, with_recorder};

            use crate::push::{CounterHandle, HistogramHandle, Labels, Sink, Title, is_in_seconds};

            const METADATA: Metadata<'static> = Metadata::new("goodput", Level::INFO, None);

            pub(crate) struct Facade;

            impl Sink for Facade {
                fn recorder(&self) -> Option<usize> {
                    with_recorder(|recorder| {
                        let is_pulled = $can_be_pulled && crate::push::is_pulled();
                        (!is_pulled && !is_absent(recorder)).then(|| address(recorder))
                    })
                }

                fn counter(&self, (name, help): Title<'_>, labels: &Labels<'_>) -> CounterHandle {
                    let counter = with_recorder(|recorder| {
                        let help = help.to_owned().into();
                        recorder.describe_counter(name.to_owned().into(), unit(name), help);
                        recorder.register_counter(&key(name, labels), &METADATA)
                    });
                    Box::new(move |count| counter.increment(count))
                }

                fn histogram(
                    &self,
                    (name, help): Title<'_>,
                    labels: &Labels<'_>,
                    _: &[f64],
                ) -> HistogramHandle {
                    let histogram = with_recorder(|recorder| {
                        let help = help.to_owned().into();
                        recorder.describe_histogram(name.to_owned().into(), unit(name), help);
                        recorder.register_histogram(&key(name, labels), &METADATA)
                    });
                    Box::new(move |value| histogram.record(value))
                }

                fn set_gauge(&self, (name, help): Title<'_>, labels: &Labels<'_>, level: f64) {
                    with_recorder(|recorder| {
                        let help = help.to_owned().into();
                        recorder.describe_gauge(name.to_owned().into(), unit(name), help);
                        let gauge = recorder.register_gauge(&key(name, labels), &METADATA);
                        gauge.set(level);
                    });
                }
            }

            #[allow(dead_code, reason = "only `prometheus::install` asks")]
            pub(crate) fn has_recorder() -> bool {
                !with_recorder(is_absent)
            }

            fn key(name: &str, labels: &Labels<'_>) -> Key {
                // The Prometheus exporter takes a backslash as an escape, so that two values could
                // become one series. A doubled one it renders as the backslash that was meant.
                let label = |&(name, value): &(&str, &str)| {
                    Label::new(name.to_owned(), value.replace('\\', r"\\"))
                };
                let labels: Vec<_> = labels.iter().map(label).collect();
                Key::from_parts(name.to_owned(), labels)
            }

            fn unit(name: &str) -> Option<Unit> {
                Some(if is_in_seconds(name) {
                    Unit::Seconds
                } else {
                    Unit::Count
                })
            }

            fn address(recorder: &dyn Recorder) -> usize {
                std::ptr::from_ref(recorder).addr()
            }

            /// Whether this is what `metrics` puts in the place of a recorder, which it has no call
            /// to tell. That is a static with no size, whose gauges never look at a value.
            fn is_absent(recorder: &dyn Recorder) -> bool {
                struct Zero<'a>(&'a Cell<bool>);

                impl IntoF64 for Zero<'_> {
                    fn into_f64(self) -> f64 {
                        self.0.set(true);
                        0.0
                    }
                }

                static PROBE: Key = Key::from_static_name("goodput_probe");
                // An installed recorder with no size is a box, whose address is only its alignment.
                if size_of_val(recorder) > 0 || address(recorder) == align_of_val(recorder) {
                    return false;
                }
                let was_read = Cell::new(false);
                let gauge = recorder.register_gauge(&PROBE, &METADATA);
                gauge.increment(Zero(&was_read));
                !was_read.get()
            }
        }
    };
}

version!(v0_23, "metrics-0_23", metrics_0_23, can_be_pulled: false);
version!(v0_24, "metrics-0_24", metrics_0_24, can_be_pulled: true);
version!(v0_25, "metrics-0_25", metrics_0_25, can_be_pulled: true);
