use std::fmt;
use std::sync::Arc;

use crate::Monitor;
use crate::collect::Histogram;
use crate::live::monitor::Core;

/// It holds no clone of the monitor, whose last one must still write out the log.
struct Collected(Arc<Core>);

impl fmt::Debug for Collected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("goodput")
    }
}

/// Each bucket's edge and its own count, the one with no bound included.
fn bucket_counts(histogram: &Histogram) -> Vec<(f64, u64)> {
    let cumulative = histogram.buckets.iter().copied();
    let own =
        |below: &mut u64, (edge, count)| Some((edge, count - std::mem::replace(below, count)));
    cumulative
        .chain([(f64::INFINITY, histogram.count)])
        .scan(0, own)
        .collect()
}

/// Makes the collector for one version of the crate, by the method of the same name.
macro_rules! version {
    ($client:ident, $feature:literal, $version:literal) => {
        #[cfg(feature = $feature)]
        impl Monitor {
            #[doc = concat!("A collector of every metric, for a registry of `prometheus-client` ", $version, ".")]
            pub fn $client(&self) -> Box<dyn $client::collector::Collector> {
                Box::new(Collected(Arc::clone(self.core())))
            }
        }

        #[cfg(feature = $feature)]
        impl $client::collector::Collector for Collected {
            fn encode(&self, mut to: $client::encoding::DescriptorEncoder<'_>) -> fmt::Result {
                use $client::encoding::NoLabelSet;
                use $client::metrics::MetricType::{Counter, Gauge, Histogram};
                use $client::metrics::exemplar::CounterWithExemplar;

                let metrics = self.0.collect();
                for (name, family) in &metrics.counters {
                    // The encoder adds it again.
                    let name = name.strip_suffix("_total").unwrap_or(name);
                    let mut to = to.encode_descriptor(name, &family.help, None, Counter)?;
                    for series in &family.series {
                        // Only a counter can make an exemplar.
                        let maker = series.exemplar.as_ref().map(|exemplar| {
                            let maker = CounterWithExemplar::<_, u64>::default();
                            let labels = [("trace_id", &*exemplar.trace_id)];
                            maker.inc_by(1, Some(labels), Some(exemplar.at));
                            maker
                        });
                        let made = maker.as_ref().map(|maker| maker.get().1);
                        let exemplar = made.as_deref().and_then(Option::as_ref);
                        let mut to = to.encode_family(&series.labels)?;
                        to.encode_counter(&series.value, exemplar)?;
                    }
                }
                for (name, family) in &metrics.gauges {
                    let mut to = to.encode_descriptor(name, &family.help, None, Gauge)?;
                    for series in &family.series {
                        let mut to = to.encode_family(&series.labels)?;
                        to.encode_gauge(&series.value.unwrap_or(f64::NAN))?;
                    }
                }
                for (name, family) in &metrics.histograms {
                    let mut to = to.encode_descriptor(name, &family.help, None, Histogram)?;
                    for series in &family.series {
                        let (value, mut to) = (&series.value, to.encode_family(&series.labels)?);
                        let buckets = bucket_counts(value);
                        to.encode_histogram::<NoLabelSet>(value.sum, value.count, &buckets, None)?;
                    }
                }
                Ok(())
            }
        }
    };
}

version!(prometheus_client_0_25, "prometheus-client-0_25", "0.25");
version!(prometheus_client_0_26, "prometheus-client-0_26", "0.26");
