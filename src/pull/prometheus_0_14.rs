use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use prometheus_0_14::core::{Collector, Desc};
use prometheus_0_14::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

use crate::collect::{Family, Histogram};
use crate::live::monitor::Core;
use crate::{Monitor, metric};

impl Monitor {
    /// Makes a collector of every metric, to register with a registry of `prometheus` 0.14.
    pub fn prometheus_0_14(&self) -> Box<dyn Collector> {
        // A registry tells collectors apart by what they describe, so one metric is enough. It
        // then refuses a second monitor whose series would be the same.
        let config = self.config();
        let name = format!("{}_{}", config.prefix(), metric::REQUESTS_IN_FLIGHT);
        let describe = |(class, _): (&str, _)| {
            let class = HashMap::from([(metric::label::CLASS.to_owned(), class.to_owned())]);
            Desc::new(name.clone(), "goodput".to_owned(), Vec::new(), class).ok()
        };
        Box::new(Collected {
            descriptions: config.classes().filter_map(describe).collect(),
            core: Arc::clone(self.core()),
        })
    }
}

/// It holds no clone of the monitor, whose last one must still write out the log.
struct Collected {
    core: Arc<Core>,
    descriptions: Vec<Desc>,
}

impl Collector for Collected {
    fn desc(&self) -> Vec<&Desc> {
        self.descriptions.iter().collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let metrics = self.core.collect();
        let counters = families(metrics.counters, MetricType::COUNTER, |metric, count| {
            let mut counter = proto::Counter::default();
            counter.set_value(count as f64);
            metric.set_counter(counter);
        });
        let gauges = families(metrics.gauges, MetricType::GAUGE, |metric, level| {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(level.unwrap_or(f64::NAN));
            metric.set_gauge(gauge);
        });
        let histograms = families(metrics.histograms, MetricType::HISTOGRAM, set_histogram);
        counters.chain(gauges).chain(histograms).collect()
    }
}

fn families<V>(
    families: BTreeMap<String, Family<V>>,
    kind: MetricType,
    set_value: fn(&mut Metric, V),
) -> impl Iterator<Item = MetricFamily> {
    let pair = |(name, value)| {
        let mut pair = LabelPair::default();
        pair.set_name(name);
        pair.set_value(value);
        pair
    };
    families.into_iter().map(move |(name, ours)| {
        let metrics = ours.series.into_iter().map(|series| {
            let mut metric = Metric::from_label(series.labels.into_iter().map(pair).collect());
            set_value(&mut metric, series.value);
            metric
        });
        let mut family = MetricFamily::default();
        family.set_metric(metrics.collect());
        family.set_name(name);
        family.set_help(ours.help);
        family.set_field_type(kind);
        family
    })
}

fn set_histogram(metric: &mut Metric, ours: Histogram) {
    let bucket = |(edge, count)| {
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(edge);
        bucket.set_cumulative_count(count);
        bucket
    };
    let mut histogram = proto::Histogram::default();
    histogram.set_bucket(ours.buckets.into_iter().map(bucket).collect());
    histogram.set_sample_count(ours.count);
    histogram.set_sample_sum(ours.sum);
    metric.set_histogram(histogram);
}
