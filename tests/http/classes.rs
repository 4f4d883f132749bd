//! Labels from a request, and the class of a call that generates nothing.

use std::convert::Infallible;

use futures_util::FutureExt;
use goodput::http::{HttpHandle, Measure, RequestBody, Route};
use goodput::{Config, Grade, Outcome, Settled};
use http::{Request, Response};
use http_body_util::BodyExt;
use tower::{Layer, Service, service_fn};

use crate::reading::WHOLE;
use crate::rig::{Rig, post};

const VECTORS: &str = r#"{"object":"list","data":[{"object":"embedding","index":0,"embedding":[0.1]}],"usage":{"prompt_tokens":7}}"#;

fn rig(measure: Measure) -> Rig {
    let config = r#"
        default_class = "chat"
        class.chat.ttft = "1s"
        class.batch.e2e = "1m"
        class.search = { ttft = "1ms", e2e = "5s" }
        label.tenant.max_values = 8
        label.zone.max_values = 8
    "#;
    let mut rig = Rig::with(Config::from_toml(config).unwrap());
    let measure = measure.non_streamed_class("batch");
    rig.layer = rig.layer.classify(move |_| measure.clone());
    rig
}

/// The handler takes 2 s. It gives no response if `status` is `None`.
fn call(
    rig: &Rig,
    request: Request<String>,
    status: Option<u16>,
    answer: &str,
    annotate: impl Fn(&HttpHandle),
) -> Settled {
    let handler = async |request: Request<RequestBody<String>>| {
        annotate(request.extensions().get().unwrap());
        request.into_body().collect().await.unwrap();
        rig.at(2000);
        rig.monitor.upkeep();
        let response = Response::builder().status(status.ok_or("no response")?);
        Ok::<_, &str>(response.body(answer.to_owned()).unwrap())
    };
    let future = rig.layer.layer(service_fn(&handler)).call(request);
    if let Ok(response) = future.now_or_never().unwrap() {
        let read: Result<_, Infallible> = response.into_body().collect().now_or_never().unwrap();
        read.unwrap();
    }
    rig.only_record();
    rig.settled().remove(0)
}

fn asking(path: &str) -> Request<String> {
    post(path, r#"{"model":"m"}"#.to_owned())
}

#[test]
fn labels_come_from_classify_and_then_from_the_handler() {
    let labels_of = |measure: Measure, annotate: fn(&HttpHandle)| {
        let request = asking("/v1/completions");
        let done = call(&rig(measure), request, Some(200), WHOLE, annotate);
        ["tenant", "zone"].map(|name| done.record().label(name).unwrap_or("-").to_owned())
    };
    let tenant = |value| Measure::default().label("tenant", value);
    let both = || tenant("red").label("zone", String::from("z"));
    assert_eq!(labels_of(Measure::default(), |_| {}), ["-", "-"]);
    assert_eq!(labels_of(tenant(""), |_| {}), ["-", "-"]);
    assert_eq!(labels_of(both(), |_| {}), ["red", "z"]);
    let own = |request: &HttpHandle| _ = request.set_label("tenant", "own");
    assert_eq!(labels_of(both(), own), ["own", "z"]);
}

#[test]
fn an_embedding_is_judged_in_its_class_or_else_in_one_of_its_own() {
    let table = [
        (Some(200), VECTORS, Outcome::Completed, Grade::Good),
        (Some(200), "", Outcome::CutOff, Grade::Miss),
        (Some(503), "", Outcome::Rejected, Grade::Miss),
        (None, "", Outcome::Failed, Grade::Miss),
    ];
    for (status, answer, outcome, grade) in table {
        for (measure, class, grade) in [
            (
                Measure::default().embedding_class("search"),
                "search",
                grade,
            ),
            (Measure::default(), "embedding", grade),
        ] {
            let rig = rig(measure);
            let done = call(&rig, asking("/v1/embeddings"), status, answer, |_| {});
            let record = done.record();
            assert_eq!(
                (
                    record.outcome,
                    done.verdict().grade(),
                    record.class.as_deref()
                ),
                (outcome, grade, Some(class))
            );
            assert_eq!(
                (record.generates, record.streamed),
                (Some(false), Some(false))
            );
            let chat = &rig.monitor.snapshot().classes["chat"].main;
            assert_eq!((chat.good, chat.miss), (0, 0));
        }
    }
}

#[test]
fn on_an_unknown_path_the_response_or_the_handler_shows_an_embedding() {
    let named = || rig(Measure::default().embedding_class("search"));
    let by_handler = |request: &HttpHandle| _ = request.set_generates_nothing(Some("search"));
    let plain = || rig(Measure::default());
    for done in [
        call(&named(), asking("/own"), Some(200), VECTORS, |_| {}),
        call(&plain(), asking("/own"), Some(200), VECTORS, by_handler),
        call(
            &plain(),
            asking("/v1/embeddings"),
            Some(200),
            VECTORS,
            by_handler,
        ),
    ] {
        let record = done.record();
        assert_eq!(
            (
                done.verdict().grade(),
                record.class.as_deref(),
                record.input_tokens
            ),
            (Grade::Good, Some("search"), Some(7))
        );
    }
    let done = call(&plain(), asking("/own"), Some(200), VECTORS, |_| {});
    assert_eq!(done.record().class.as_deref(), Some("embedding"));
}

#[test]
fn paths_are_known_by_their_ends() {
    let table = [
        (
            Route::Generation,
            "/v1/chat/completions/ /openai/v1/responses /v1/messages /api/generate /v2/chat \
             /generate_stream /v1beta/models/g:streamGenerateContent /model/embedded/converse \
             /model/nova%3A0/invoke /model/nova:0/invoke-with-response-stream",
        ),
        (
            Route::Embedding,
            "/v1/embeddings /api/embed /v2/rerank /v1beta/models/g:batchEmbedContents \
             /model/amazon.titan-embed-text-v2:0/invoke /v1/p/models/text-embedding-005:predict",
        ),
        (
            Route::Other,
            "/ * /health /v1/models /v1/messages/count_tokens /v1/models/g:countTokens \
             /v1/models/imagen:predict /embeddings/list",
        ),
    ];
    for (route, paths) in table {
        for path in paths.split(' ') {
            assert_eq!(Route::of(path), route, "{path}");
        }
    }
}

#[test]
fn by_route_measures_only_a_post_to_a_known_path() {
    let mut rig = Rig::new();
    rig.layer = rig.layer.classify(Measure::by_route);
    for (method, path) in [
        ("POST", "/v1/messages"),
        ("OPTIONS", "/v1/chat/completions"),
        ("POST", "/tokenize"),
        ("GET", "/health"),
        ("POST", "/v1/rerank"),
    ] {
        let request = Request::builder().method(method).uri(path).body(());
        let handler = service_fn(async |_| Err::<Response<String>, _>("down"));
        drop(rig.layer.layer(handler).call(request.unwrap()));
    }
    let settled = rig.settled();
    let routes = settled
        .iter()
        .filter_map(|done| done.record().route.as_deref());
    assert_eq!(routes.collect::<Vec<_>>(), ["/v1/messages", "/v1/rerank"]);
}
