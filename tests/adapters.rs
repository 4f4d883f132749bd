//! The same traffic gives the same counts, sums and buckets through every metrics library.

#[path = "support/page.rs"]
mod page;
#[path = "support/rig.rs"]
mod rig;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use goodput::{Config, Finish, Monitor, MonitorBuilder, Outcome, Usage};
use opentelemetry::metrics::MeterProvider;
use opentelemetry_otlp::{MetricExporter, WithExportConfig};
use opentelemetry_proto::tonic::collector::metrics::v1 as otlp;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{Metric, NumberDataPoint, metric, number_data_point};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use otlp::metrics_service_server::{MetricsService, MetricsServiceServer};
use page::{Labels, Page, hostile_model};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rig::{Rig, ms};

type Samples = BTreeMap<(String, Labels), f64>;

fn builder() -> MonitorBuilder {
    let config = "
        label.tenant.max_values = 3
        label.backend = { values = ['a', 'b'], histograms = true }
        class.chat = { preset = 'chat', ttfa = '2s', reader_wait = '1s', tier.tail.ttft = '5s', stages.queue = '90ms' }";
    Monitor::builder(Config::from_toml(config).unwrap())
}

fn traffic(rig: &Rig) {
    let mut random = ChaCha8Rng::seed_from_u64(16);
    for _ in 0..300 {
        let mut tracker = rig.monitor.start();
        (tracker.handle())
            .set_model(&hostile_model(random.random_range(0..2)))
            .set_label("tenant", &hostile_model(random.random_range(2..8)))
            .set_label("backend", ["a", "b", "c"][random.random_range(0..3)])
            .set_usage(Usage::new().input(random.random_range(0..5000)))
            .add_stage("queue", ms(random.random_range(0..100)));
        // Some are exactly at a limit, and so on an edge.
        rig.wait(100 * random.random_range(0..14));
        for _ in 0..random.random_range(0..12) {
            tracker.tokens(1);
            rig.wait(random.random_range(0..70));
        }
        tracker.finish_reason(Finish::ALL[random.random_range(0..Finish::ALL.len())]);
        tracker.finish(Outcome::ALL[random.random_range(0..30) % 20 % Outcome::ALL.len()]);
    }
    rig.monitor.upkeep();
}

/// Libraries spell an edge differently: `1` or `1.0`.
fn samples(page: &str) -> Samples {
    let plain = |((name, mut labels), value): ((String, Labels), f64)| {
        labels
            .entry("le".into())
            .and_modify(|le| *le = le.parse::<f64>().unwrap().to_string());
        ((name, labels), value)
    };
    let page = Page::parse(page.trim_end_matches("# EOF\n"));
    page.samples.into_iter().map(plain).collect()
}

#[track_caller]
fn assert_is_collected(found: &Samples, rig: &Rig) {
    let expected = samples(&rig.monitor.collect().to_string());
    let requests = expected
        .iter()
        .filter(|((name, _), _)| name == "llm_requests_total");
    assert_eq!(requests.map(|(_, count)| count).sum::<f64>(), 300.0);
    for (series, expected) in &expected {
        let found = found.get(series).unwrap_or_else(|| panic!("no {series:?}"));
        // Sums of seconds are added up in another order.
        let is_same = (found - expected).abs() < 1e-6 || (found.is_nan() && expected.is_nan());
        assert!(is_same, "{series:?} is {found}, not {expected}");
    }
    // Only a library that is pushed to gets the recent percentiles.
    let mut shared = found.keys().filter(|it| !it.0.starts_with("llm_recent_"));
    assert_eq!(shared.find(|series| !expected.contains_key(series)), None);
}

macro_rules! facade {
    ($test:ident, $metrics:ident, $exporter:ident) => {
        #[test]
        fn $test() {
            let rig = Rig::build(builder());
            let mut exporter = $exporter::PrometheusBuilder::new();
            for (name, edges) in rig.monitor.buckets() {
                let name = $exporter::Matcher::Full(name.into());
                exporter = exporter.set_buckets_for_metric(name, edges).unwrap();
            }
            let recorder = exporter.build_recorder();
            $metrics::with_local_recorder(&recorder, || traffic(&rig));
            assert_is_collected(&samples(&recorder.handle().render()), &rig);
        }
    };
}

facade!(through_metrics_0_23, metrics_0_23, exporter_0_15);
facade!(through_metrics_0_24, metrics_0_24, exporter_0_18);
facade!(
    through_metrics_0_25,
    metrics_0_25,
    metrics_exporter_prometheus
);

#[test]
fn without_the_facade_a_recorder_gets_nothing() {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    metrics_0_25::with_local_recorder(&recorder, || {
        traffic(&Rig::build(builder().without_facade()))
    });
    assert_eq!(recorder.handle().render(), "");
}

#[test]
fn through_prometheus_0_14() {
    let (rig, registry) = (Rig::build(builder()), prometheus::Registry::new());
    registry.register(rig.monitor.prometheus_0_14()).unwrap();
    assert!(registry.register(rig.monitor.prometheus_0_14()).is_err());
    traffic(&rig);
    let page = prometheus::TextEncoder::new().encode_to_string(&registry.gather());
    assert_is_collected(&samples(&page.unwrap()), &rig);
}

macro_rules! client {
    ($test:ident, $client:ident, $collector:ident) => {
        #[test]
        fn $test() {
            let (rig, mut page) = (Rig::build(builder()), String::new());
            let mut registry = $client::registry::Registry::default();
            registry.register_collector(rig.monitor.$collector());
            traffic(&rig);
            $client::encoding::text::encode(&mut page, &registry).unwrap();
            assert_is_collected(&samples(&page), &rig);

            let (miss, id) = (rig.monitor.start(), "4bf92f3577b34da6a3ce929d0e0e4736");
            miss.handle().set_trace_id(id);
            miss.finish(Outcome::Failed);
            $client::encoding::text::encode(&mut page, &registry).unwrap();
            assert!(page.contains(&format!(r#"verdict="miss"}} 1 # {{trace_id="{id}"}} 1"#)));
        }
    };
}

client!(
    through_prometheus_client_0_25,
    prometheus_client_0_25,
    prometheus_client_0_25
);
client!(
    through_prometheus_client_0_26,
    prometheus_client,
    prometheus_client_0_26
);

/// An OTLP receiver, which keeps the latest export.
#[derive(Clone, Default)]
struct Receiver(Arc<Mutex<Vec<Metric>>>);

#[tonic::async_trait]
impl MetricsService for Receiver {
    async fn export(
        &self,
        request: tonic::Request<otlp::ExportMetricsServiceRequest>,
    ) -> Result<tonic::Response<otlp::ExportMetricsServiceResponse>, tonic::Status> {
        let resources = request.into_inner().resource_metrics.into_iter();
        let scopes = resources.flat_map(|resource| resource.scope_metrics);
        *self.0.lock().unwrap() = scopes.flat_map(|scope| scope.metrics).collect();
        Ok(tonic::Response::new(Default::default()))
    }
}

fn labels(attributes: &[KeyValue]) -> Labels {
    let text = |pair: &KeyValue| match pair.value.clone().and_then(|value| value.value) {
        Some(any_value::Value::StringValue(text)) => (pair.key.clone(), text),
        other => panic!("{other:?}"),
    };
    attributes.iter().map(text).collect()
}

fn add_samples(samples: &mut Samples, Metric { name, data, .. }: Metric) {
    let number = |point: NumberDataPoint| {
        let value = match point.value.unwrap() {
            number_data_point::Value::AsDouble(level) => level,
            number_data_point::Value::AsInt(count) => count as f64,
        };
        ((name.clone(), labels(&point.attributes)), value)
    };
    match data.unwrap() {
        metric::Data::Sum(sum) => samples.extend(sum.data_points.into_iter().map(number)),
        metric::Data::Gauge(gauge) => samples.extend(gauge.data_points.into_iter().map(number)),
        metric::Data::Histogram(histogram) => {
            for point in histogram.data_points {
                let (mut labels, mut below) = (labels(&point.attributes), 0);
                samples.insert((format!("{name}_sum"), labels.clone()), point.sum.unwrap());
                samples.insert(
                    (format!("{name}_count"), labels.clone()),
                    point.count as f64,
                );
                let edges = point.explicit_bounds.into_iter().chain([f64::INFINITY]);
                for (edge, count) in edges.zip(point.bucket_counts) {
                    below += count;
                    labels.insert("le".into(), edge.to_string());
                    samples.insert((format!("{name}_bucket"), labels.clone()), below as f64);
                }
            }
        }
        other => panic!("{other:?}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn through_opentelemetry_and_a_real_otlp_export() {
    let socket = tonic::transport::server::TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, receiver) = (socket.local_addr().unwrap(), Receiver::default());
    let service = MetricsServiceServer::new(receiver.clone());
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, socket));

    let exporter = MetricExporter::builder()
        .with_tonic()
        .with_endpoint(format!("http://{address}"));
    let provider = SdkMeterProvider::builder()
        .with_periodic_exporter(exporter.build().unwrap())
        .build();
    let rig = Rig::build(builder().opentelemetry_0_33(provider.meter("goodput")));
    traffic(&rig);
    tokio::task::block_in_place(|| provider.force_flush().unwrap());

    let mut samples = Samples::new();
    for metric in receiver.0.lock().unwrap().clone() {
        add_samples(&mut samples, metric);
    }
    // It was known at first, and must not keep that value.
    let unknown = samples.insert(("llm_demand_ratio".into(), Labels::new()), f64::NAN);
    assert_eq!(unknown, None);
    assert_is_collected(&samples, &rig);
}
