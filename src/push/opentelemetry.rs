//! An OpenTelemetry meter as a sink. Its SDK has no observable histogram, so it gets real samples.

use std::sync::Arc;

use opentelemetry_0_33::KeyValue;
use opentelemetry_0_33::metrics::Meter;

use super::{CounterHandle, HistogramHandle, Labels, Sink, Title, is_in_seconds};

/// The SDK gives the same instrument each time that it is asked with the same name, unit and help.
impl Sink for Meter {
    fn recorder(&self) -> Option<usize> {
        Some(std::ptr::from_ref(self).addr())
    }

    fn counter(&self, (name, help): Title<'_>, labels: &Labels<'_>) -> CounterHandle {
        let counter = self.u64_counter(name.to_owned());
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
            .f64_histogram(name.to_owned())
            .with_description(help.to_owned())
            .with_unit(unit(name))
            .with_boundaries(edges.to_vec())
            .build();
        let attributes = attributes(labels);
        Box::new(move |value| histogram.record(value, &attributes))
    }

    fn set_gauge(&self, (name, help): Title<'_>, labels: &Labels<'_>, level: f64) {
        self.f64_gauge(name.to_owned())
            .with_description(help.to_owned())
            .with_unit(unit(name))
            .build()
            .record(level, &attributes(labels));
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
