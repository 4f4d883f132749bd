//! The one seam to the `metrics` facade, each of whose versions has a global recorder of its own.

use super::instrument::{Family, Pairs};

/// Defines a module with one interface for a version of `metrics`, whether or not it is enabled.
macro_rules! version {
    ($module:ident, $feature:literal, $metrics:ident) => {
        #[cfg(feature = $feature)]
        mod $module {
            pub(super) use $metrics::{Counter, Histogram};
            use $metrics::{Key, Label, Level, Metadata, Unit, with_recorder};

            use super::{Family, Pairs};

            const METADATA: Metadata<'static> = Metadata::new("goodput", Level::INFO, None);

            fn key(family: &Family, labels: &Pairs<'_>) -> Key {
                // The Prometheus exporter takes a backslash as an escape, so that two values could
                // become one series. A doubled one it renders as the backslash that was meant.
                let label = |&(name, value): &(&'static str, &str)| {
                    Label::new(name, value.replace('\\', r"\\"))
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

            pub(super) fn counter(family: &Family, labels: &Pairs<'_>) -> Counter {
                with_recorder(|recorder| {
                    let name = family.name.clone().into();
                    recorder.describe_counter(name, unit(family), family.help.into());
                    recorder.register_counter(&key(family, labels), &METADATA)
                })
            }

            pub(super) fn histogram(family: &Family, labels: &Pairs<'_>) -> Histogram {
                with_recorder(|recorder| {
                    let name = family.name.clone().into();
                    recorder.describe_histogram(name, unit(family), family.help.into());
                    recorder.register_histogram(&key(family, labels), &METADATA)
                })
            }

            pub(super) fn set_gauge(family: &Family, labels: &Pairs<'_>, value: f64) {
                with_recorder(|recorder| {
                    let name = family.name.clone().into();
                    recorder.describe_gauge(name, unit(family), family.help.into());
                    recorder
                        .register_gauge(&key(family, labels), &METADATA)
                        .set(value);
                });
            }
        }

        #[cfg(not(feature = $feature))]
        use disabled as $module;
    };
}

version!(v0_24, "metrics-0_24", metrics_0_24);
version!(v0_25, "metrics-0_25", metrics_0_25);

#[cfg(not(all(feature = "metrics-0_24", feature = "metrics-0_25")))]
mod disabled {
    use super::{Family, Pairs};

    pub(super) struct Counter;
    pub(super) struct Histogram;

    impl Counter {
        pub(super) fn increment(&self, _: u64) {}
    }

    impl Histogram {
        pub(super) fn record(&self, _: f64) {}
    }

    pub(super) fn counter(_: &Family, _: &Pairs<'_>) -> Counter {
        Counter
    }

    pub(super) fn histogram(_: &Family, _: &Pairs<'_>) -> Histogram {
        Histogram
    }

    pub(super) fn set_gauge(_: &Family, _: &Pairs<'_>, _: f64) {}
}

pub(super) struct Counter(v0_24::Counter, v0_25::Counter);

impl Counter {
    pub(super) fn register(family: &Family, labels: &Pairs<'_>) -> Self {
        let counter = Self(
            v0_24::counter(family, labels),
            v0_25::counter(family, labels),
        );
        // Registering alone does not hold off an exporter's idle timeout.
        counter.add(0);
        counter
    }

    #[inline]
    pub(super) fn add(&self, count: u64) {
        self.0.increment(count);
        self.1.increment(count);
    }
}

pub(super) struct Histogram(v0_24::Histogram, v0_25::Histogram);

impl Histogram {
    pub(super) fn register(family: &Family, labels: &Pairs<'_>) -> Self {
        Self(
            v0_24::histogram(family, labels),
            v0_25::histogram(family, labels),
        )
    }

    #[inline]
    pub(super) fn record(&self, value: f64) {
        self.0.record(value);
        self.1.record(value);
    }
}

/// Sets a gauge through a fresh handle, which no idle timeout can have killed.
pub(super) fn set_gauge(family: &Family, labels: &Pairs<'_>, value: f64) {
    v0_24::set_gauge(family, labels, value);
    v0_25::set_gauge(family, labels, value);
}
