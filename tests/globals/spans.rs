//! A request's spans, as tracing-opentelemetry exports them.

use std::sync::{Arc, Mutex};
use std::thread;

use goodput::{Monitor, Outcome, Record, RequestHandle, Usage};
use opentelemetry::Value;
use opentelemetry::trace::{Status, TraceContextExt, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use tracing::{Event, Subscriber, span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::{EnvFilter, Targets};
use tracing_subscriber::layer::{Context, Identity};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

use crate::rig::{Rig, chat, ms};
use crate::trace::traced;

const ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

fn rig() -> Rig {
    let id_of = |span: &tracing::Span| {
        let context = span.context().span().span_context().clone();
        context.is_sampled().then(|| context.trace_id().to_string())
    };
    Rig::build(
        Monitor::builder(chat())
            .without_facade()
            .trace_id_from(id_of),
    )
}

/// Runs `work` under a subscriber that only this thread has. It can ask for the spans that have ended.
fn exporting(
    layer: impl Layer<Registry> + Send + Sync,
    work: impl FnOnce(&dyn Fn() -> Vec<SpanData>),
) {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone());
    let spans = tracing_opentelemetry::layer().with_tracer(provider.build().tracer("test"));
    let subscriber = tracing_subscriber::registry().with(layer).with(spans);
    let ended = || exporter.get_finished_spans().unwrap();
    traced(|| tracing::subscriber::with_default(subscriber, || work(&ended)));
}

fn names(spans: &[SpanData]) -> Vec<&str> {
    spans.iter().map(|span| &*span.name).collect()
}

fn field(span: &SpanData, name: &str) -> Option<Value> {
    let found = span.attributes.iter().find(|it| it.key.as_str() == name);
    found.map(|it| it.value.clone())
}

#[test]
fn the_span_ends_with_its_request_and_has_its_record() {
    exporting(Identity::new(), |ended| {
        let rig = rig();
        let tracker = tracing::info_span!("server").in_scope(|| rig.play(&[(1, 1200), (1, 1220)]));
        let handle = tracker.handle().clone();
        handle.set_usage(Usage::new().input(812));
        assert!(ended().is_empty());
        let done = tracker.finish(Outcome::Completed);

        let [request, server] = &ended()[..] else {
            panic!("{:?}", ended())
        };
        assert_eq!(request.parent_span_id, server.span_context.span_id());
        assert_eq!(request.status, Status::Unset);
        let trace_id = server.span_context.trace_id().to_string();
        assert_eq!(done.record().trace_id.as_deref(), Some(&*trace_id));
        for (name, value) in [
            ("verdict", Value::from("miss")),
            ("failed", "ttft".into()),
            ("ttft_ms", 1200.0.into()),
            ("input_tokens", 812.into()),
            ("trace_id", trace_id.into()),
        ] {
            assert_eq!(field(request, name), Some(value), "{name}");
        }
        assert!(field(request, "cause").is_some());
        assert_eq!(field(request, "cached_tokens"), None);
    });
}

#[test]
fn stages_are_beneath_it_and_none_outlives_it() {
    exporting(Identity::new(), |ended| {
        let tracker = rig().monitor.start();
        let (queue, _tool) = (
            tracker.handle().stage("queue"),
            tracker.handle().pause("tool"),
        );
        // That thread has another subscriber.
        thread::spawn(|| drop(queue)).join().unwrap();
        tracker.handle().add_stage("prefill", ms(812));
        assert_eq!(names(&ended()), ["queue", "prefill (reported)"]);
        tracker.finish(Outcome::Failed);

        let spans = ended();
        assert_eq!(names(&spans)[2..], ["tool", "llm_request"]);
        let request = spans[3].span_context.span_id();
        assert!(spans[..3].iter().all(|it| it.parent_span_id == request));
        assert_eq!(field(&spans[1], "duration_ms"), Some(812.0.into()));
    });
}

#[test]
fn a_hang_has_one_event_from_upkeep_and_its_span_ends_at_a_shutdown() {
    exporting(Identity::new(), |ended| {
        let rig = rig();
        let _hung = rig.play(&[(1, 10)]);
        for _ in 0..3 {
            rig.wait(4000);
            thread::scope(|scope| drop(scope.spawn(|| rig.monitor.upkeep())));
        }
        assert!(ended().is_empty());
        rig.monitor.shutdown().unwrap();

        let [span] = &ended()[..] else { panic!() };
        let events = Vec::from_iter(span.events.iter().map(|event| &*event.name));
        assert_eq!(events, ["miss while open"]);
        assert_eq!(field(span, "outcome"), Some("cut_off".into()));
    });
}

#[test]
fn the_id_is_the_spans_unless_the_application_gives_one() {
    let id = |give: fn(&RequestHandle)| {
        let tracker = rig().monitor.start();
        give(tracker.handle());
        tracker.finish(Outcome::Failed).record().trace_id.clone()
    };
    exporting(Identity::new(), |_| {
        assert_eq!(id(|it| _ = it.set_trace_id(ID)).as_deref(), Some(ID));
        assert!(id(|it| _ = it.set_trace_id("none")).is_some());
    });
    exporting(EnvFilter::new("info,goodput=off"), |_| {
        assert!(
            tracing::info_span!("server")
                .in_scope(|| id(|_| ()))
                .is_some()
        );
        assert_eq!(id(|_| ()), None);
    });
}

/// Calls a closure at each step of a span, and with the target of each event.
struct Calling<F>(F);

impl<S: Subscriber, F: Fn(Option<&str>) + 'static> Layer<S> for Calling<F> {
    fn on_new_span(&self, _: &span::Attributes<'_>, _: &span::Id, _: Context<'_, S>) {
        self.0(None);
    }

    fn on_record(&self, _: &span::Id, _: &span::Record<'_>, _: Context<'_, S>) {
        self.0(None);
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.0(Some(event.metadata().target()));
    }

    fn on_close(&self, _: span::Id, _: Context<'_, S>) {
        self.0(None);
    }
}

/// A good request, one that hangs in a stage, and a record from elsewhere that misses.
fn play_all(rig: &Rig) {
    rig.complete(&[(1, 10)]);
    let hung = rig.monitor.start();
    drop(hung.handle().add_stage("load", ms(1)).stage("retrieval"));
    let _queue = hung.handle().stage("queue");
    rig.wait(2000);
    rig.monitor.upkeep();
    hung.finish(Outcome::TimedOut);
    let mut record = Record::default();
    record.outcome = Outcome::Failed;
    rig.monitor.submit(record).unwrap();
}

#[test]
fn a_filter_can_keep_only_the_events_of_misses() {
    const ONLY_MISSES: &str = "goodput=warn,goodput[{failed}]=info";
    let targets = |filter: Box<dyn Layer<Registry> + Send + Sync>| {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let kept = Arc::clone(&seen);
        let keep = move |it: Option<&str>| kept.lock().unwrap().extend(it.map(str::to_owned));
        exporting(filter.and_then(Calling(keep)), |_| play_all(&rig()));
        seen.lock().unwrap().join(" ")
    };
    let misses = "goodput::open goodput goodput";
    assert_eq!(
        targets(EnvFilter::new("info").boxed()),
        format!("goodput {misses}")
    );
    assert_eq!(targets(EnvFilter::new(ONLY_MISSES).boxed()), misses);
    assert_eq!(
        targets(ONLY_MISSES.parse::<Targets>().unwrap().boxed()),
        misses
    );
}

#[test]
fn a_subscriber_may_use_the_monitor_or_panic() {
    let rig = rig();
    let monitor = rig.monitor.clone();
    // This takes the lock of every open request, so it would never return under one.
    let look = move |_: Option<&str>| drop(monitor.open_requests());
    exporting(Calling(look), |_| play_all(&rig));
    let fail = |target: Option<&str>| assert!(target.is_none_or(|it| !it.starts_with("goodput")));
    exporting(Calling(fail), |_| play_all(&rig));
    assert_eq!((rig.figures().main.good, rig.figures().main.miss), (2, 4));
}
