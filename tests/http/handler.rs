//! What the layer learns from the request, and what a handler can add.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::FutureExt;
use goodput::http::{HttpHandle, Measure, RequestBody};
use goodput::{Class, Config, Outcome, Record, Slo};
use http::{Request, Response};
use http_body_util::BodyExt;
use tower::{Layer, Service, service_fn};

use crate::reading::{DONE, STOP, WHOLE, text};
use crate::rig::{Answering, Rig, Source, ms, post};

fn rig() -> Rig {
    let class = || Class::new(Slo::builder().ttft(Duration::from_secs(1)).build().unwrap());
    let config = ["other", "chat", "batch", "premium"]
        .iter()
        .fold(Config::builder(), |config, name| {
            config.class(*name, class())
        });
    let mut rig = Rig::with(config.default_class("other").build().unwrap());
    rig.layer = rig.layer.classify(|request| match request.uri.path() {
        "/health" => Measure::skip(),
        _ => Measure::class("chat")
            .non_streamed_class("batch")
            .model_class("deep", "premium"),
    });
    rig
}

/// Sends a request to a handler that answers at once, and gives the test what the handler got.
fn open(
    rig: &Rig,
    path: &str,
    handler: impl Fn(&HttpHandle),
) -> (Source, RequestBody<Source>, Answering) {
    let (upload, source) = (Source::default(), Source::default());
    let received = std::cell::Cell::new(None);
    let inner = service_fn(|request: Request<RequestBody<Source>>| {
        request.extensions().get().into_iter().for_each(&handler);
        received.set(Some(request.into_body()));
        std::future::ready(Ok::<_, Infallible>(Response::new(source.clone())))
    });
    let body = rig
        .layer
        .layer(inner)
        .call(post(path, upload.clone()))
        .now_or_never()
        .unwrap()
        .unwrap()
        .into_body();
    (upload, received.take().unwrap(), Answering { source, body })
}

/// The record of a request whose body comes byte by byte, checked against one in a single piece.
fn record_of(path: &str, body: &str, handler: impl Fn(&HttpHandle)) -> Record {
    let [mut whole, split] = [body.len(), 1].map(|size| {
        let rig = rig();
        let (upload, mut received, mut response) = open(&rig, path, &handler);
        body.as_bytes()
            .chunks(size)
            .for_each(|piece| upload.pass_through(&mut received, piece));
        // A body that does not prove the request to have been streamed.
        response.pass(WHOLE.replacen('{', r#"{"model":"served","#, 1));
        response.close();
        rig.only_record()
    });
    whole.started_at = split.started_at;
    assert_eq!(whole, split);
    split
}

#[test]
fn the_model_stream_and_cap_come_from_the_request() {
    let decoys = r#""messages":[{"model":"no","content":"\"model\":\"no\",\\","max_tokens":1}],"metadata":{"model":"no","stream":false,"max_output_tokens":2}"#;
    let table = [
        (
            "/v1/chat/completions",
            format!(r#"{{{decoys},"model":"org\/m","stream":true,"max_tokens":64}}"#),
            "org/m",
            "chat",
            Some(64),
        ),
        (
            "/v1/chat/completions",
            "\u{feff}{ \"max_completion_tokens\" : 9 ,\r\n \"model\" : \"m\" }".into(),
            "m",
            "batch",
            Some(9),
        ),
        (
            "/v1/responses",
            r#"{"stream":false,"max_output_tokens":16,"model":"m"}"#.into(),
            "m",
            "batch",
            Some(16),
        ),
        (
            "/v1/completions",
            r#"{"model":null,"stream":true,"max_tokens":null}"#.into(),
            "served",
            "chat",
            None,
        ),
        (
            "/completion",
            r#"{"n_predict":-1,"stream":true}"#.into(),
            "served",
            "chat",
            None,
        ),
        (
            "/api/chat",
            r#"{"model":"m","options":{"stop":["a"],"num_predict":5}}"#.into(),
            "m",
            "chat",
            Some(5),
        ),
        (
            "/api/chat",
            r#"{"model":"m","stream":false}"#.into(),
            "m",
            "batch",
            None,
        ),
        (
            "/generate_stream",
            r#"{"parameters":{"max_new_tokens":7}}"#.into(),
            "served",
            "chat",
            Some(7),
        ),
        (
            "/v1beta/models/g:streamGenerateContent",
            r#"{"generationConfig":{"maxOutputTokens":8}}"#.into(),
            "g",
            "chat",
            Some(8),
        ),
        (
            "/v1beta/models/g:generateContent",
            "{}".into(),
            "g",
            "batch",
            None,
        ),
        (
            "/model/us.nova%3A0%2/converse-stream",
            r#"{"inferenceConfig":{"maxTokens":6}}"#.into(),
            "us.nova:0%2",
            "chat",
            Some(6),
        ),
        (
            "/model/deep/converse-stream",
            "{}".into(),
            "deep",
            "premium",
            None,
        ),
        ("/model/deep/converse", "{}".into(), "deep", "batch", None),
        ("/model/list/all", "{}".into(), "served", "batch", None),
        (
            "/generate",
            r#"{"sampling_params":{"max_new_tokens":4},"stream":true,"model":"deep"}"#.into(),
            "deep",
            "premium",
            Some(4),
        ),
        (
            "/upload",
            r#"--form {"model":"no"}"#.into(),
            "served",
            "chat",
            None,
        ),
    ];
    for (path, body, model, class, cap) in table {
        let record = record_of(&format!("{path}?key=secret"), &body, |_| {});
        let found = (
            record.model.as_deref(),
            record.class.as_deref(),
            record.target_tokens,
            record.route.as_deref(),
        );
        assert_eq!(found, (Some(model), Some(class), cap, Some(path)), "{body}");
    }
}

/// The record of a request whose handler reads `body` and then answers so.
async fn answered(path: &str, body: &str, response: Response<String>) -> Record {
    let (rig, response) = (rig(), std::cell::Cell::new(Some(response)));
    let handler = async |request: Request<RequestBody<String>>| {
        request.into_body().collect().await?;
        Ok::<_, Infallible>(response.take().unwrap())
    };
    let call = rig
        .layer
        .layer(service_fn(&handler))
        .call(post(path, body.to_owned()));
    call.await.unwrap().into_body().collect().await.unwrap();
    rig.only_record()
}

#[tokio::test]
async fn a_request_that_fails_is_streamed_only_if_it_asked_to_be() {
    let table = [
        ("/v1/chat/completions", r#"{"model":"m"}"#, false, "batch"),
        ("/v1/chat/completions", r#"{"stream":null}"#, false, "batch"),
        ("/v1/chat/completions", r#"{"stream":true}"#, true, "chat"),
        ("/api/chat", r#"{"model":"m"}"#, true, "chat"),
        ("/api/chat", r#"{"stream":false}"#, false, "batch"),
    ];
    for (path, body, is_streamed, class) in table {
        let response = Response::builder().status(500).body(String::new());
        let record = answered(path, body, response.unwrap()).await;
        assert_eq!(
            (record.streamed, record.class.as_deref()),
            (Some(is_streamed), Some(class)),
            "{path} {body}"
        );
    }
}

#[tokio::test]
async fn a_stream_that_was_not_foreseen_gets_the_limits_of_a_stream() {
    for (body, class) in [
        ("{}", "chat"),
        (r#"{"stream":"true","model":"deep"}"#, "premium"),
        (r#"{"stream":false}"#, "batch"),
    ] {
        let record = answered("/own", body, Response::new(text("a") + DONE)).await;
        assert_eq!(
            (record.streamed, record.class.as_deref()),
            (Some(true), Some(class))
        );
    }
}

#[tokio::test]
async fn an_empty_success_is_cut_off_if_the_request_was_for_a_model() {
    for (path, body, outcome) in [
        ("/v1/messages", "{}", Outcome::CutOff),
        ("/v1/messages", "", Outcome::Unreadable),
        ("/own", r#"{"model":"m"}"#, Outcome::CutOff),
        ("/own", "{}", Outcome::Unreadable),
    ] {
        assert_eq!(
            answered(path, body, Response::default()).await.outcome,
            outcome
        );
    }
}

#[tokio::test]
async fn a_taken_tracker_is_streamed_and_an_error_status_still_decides() {
    for (status, outcome) in [(200, Outcome::Completed), (504, Outcome::TimedOut)] {
        let (rig, taken) = (rig(), std::cell::Cell::new(None));
        let handler = async |request: Request<RequestBody<String>>| {
            let handle: HttpHandle = request.extensions().get().cloned().unwrap();
            request.into_body().collect().await.unwrap();
            taken.set(handle.take_tracker());
            Response::builder().status(status).body(String::new())
        };
        let call = rig
            .layer
            .layer(service_fn(&handler))
            .call(post("/own", "{}".to_owned()));
        call.await.unwrap();
        let record = taken
            .take()
            .unwrap()
            .finish(Outcome::Completed)
            .record()
            .clone();
        assert_eq!((record.outcome, record.streamed), (outcome, Some(true)));
    }
}

#[test]
fn an_early_miss_has_the_model_while_the_request_is_still_arriving() {
    let rig = rig();
    let (upload, mut received, response) = open(&rig, "/", |_| {});
    upload.pass_through(&mut received, r#"{"model":"big","messages":["#);
    rig.at(1500);
    rig.monitor.upkeep();
    assert_eq!(rig.monitor.snapshot().classes["chat"].main.miss, 1);
    drop(response);
    assert_eq!(rig.only_record().model.as_deref(), Some("big"));
}

#[test]
fn what_the_handler_sets_wins() {
    let record = record_of("/", r#"{"model":"alias"}"#, |request| {
        request
            .set_class("premium")
            .set_model("real")
            .add_retry()
            .add_stage("queue", Duration::from_millis(5));
    });
    assert_eq!(
        (record.class.as_deref(), record.model.as_deref()),
        (Some("premium"), Some("real"))
    );
    assert_eq!((record.retries, record.stages.len()), (1, 1));
}

#[test]
fn a_skipped_request_has_no_handle_and_no_record() {
    let rig = rig();
    let (upload, mut received, mut response) = open(&rig, "/health", |_| panic!("a handle"));
    upload.pass_through(&mut received, "{}");
    response.pass("ok");
    response.close();
    assert!(rig.settled().is_empty());
}

#[test]
fn a_handler_that_takes_the_tracker_is_the_only_one_to_count() {
    let rig = rig();
    let taken = std::cell::RefCell::new(None);
    let (_, _, mut response) = open(&rig, "/", |request| {
        taken.replace(request.take_tracker());
        assert!(request.take_tracker().is_none());
    });
    response.pass(text("a") + DONE);
    response.close();
    assert!(rig.settled().is_empty());

    let mut tracker = taken.take().unwrap();
    rig.at(40);
    tracker.tokens(3);
    tracker.end(Outcome::Completed);
    let record = rig.only_record();
    assert_eq!(
        (record.output_tokens, record.ttft, record.status),
        (Some(3), ms(40), Some(200))
    );
}

#[tokio::test]
async fn an_answer_is_not_whole_before_the_choices_that_were_asked_for() {
    let rig = rig();
    let handler = async |request: Request<RequestBody<String>>| {
        BodyExt::collect(request.into_body()).await?;
        Ok::<_, Infallible>(Response::new(text("a") + STOP))
    };
    let response = rig
        .layer
        .layer(service_fn(handler))
        .call(post("/", r#"{"n":2}"#.to_owned()))
        .await
        .unwrap();
    BodyExt::collect(response.into_body()).await.unwrap();
    assert_eq!(rig.only_record().outcome, Outcome::CutOff);
}

#[test]
fn a_hang_up_is_a_cancellation_even_if_the_handler_holds_the_tracker() {
    let rig = rig();
    let handler = async |request: Request<RequestBody<()>>| {
        let handle: &HttpHandle = request.extensions().get().unwrap();
        let _held = (handle.take_tracker().unwrap(), handle.stage("queue"));
        std::future::pending::<Result<Response<String>, Infallible>>().await
    };
    let future = rig.layer.layer(service_fn(handler)).call(post("/", ()));
    assert!(future.now_or_never().is_none());
    let record = rig.only_record();
    assert_eq!(
        (record.outcome, record.stages.len()),
        (Outcome::Cancelled, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_handler_says_what_a_drop_of_its_tracker_means() {
    for (meaning, outcome) in [
        (None, Outcome::Dropped),
        (Some(Outcome::TimedOut), Outcome::TimedOut),
    ] {
        let rig = rig();
        let handler = move |request: Request<RequestBody<()>>| async move {
            let handle: &HttpHandle = request.extensions().get().unwrap();
            let mut tracker = handle.take_tracker().unwrap();
            meaning
                .into_iter()
                .for_each(|outcome| tracker.set_drop_outcome(outcome));
            std::future::pending::<Response<String>>().await
        };
        let limited = service_fn(move |request| async move {
            tokio::time::timeout(Duration::from_secs(1), handler(request)).await
        });
        rig.layer
            .layer(limited)
            .call(post("/", ()))
            .await
            .unwrap_err();
        assert_eq!(rig.only_record().outcome, outcome);
    }
}

#[test]
fn waiting_for_the_inner_service_to_be_ready_counts() {
    let rig = rig();
    let handler = async |_| {
        rig.at(800 * (1 + rig.settled().len() as u64));
        Ok::<_, Infallible>(Response::new(text("a") + DONE))
    };
    let mut limited = tower::limit::ConcurrencyLimit::new(service_fn(handler), 1);
    let mut service = rig.layer.layer(limited.clone());
    tower::ServiceExt::ready(&mut limited)
        .now_or_never()
        .unwrap()
        .unwrap();

    let mut futures = [(); 2].map(|()| {
        let ready = tower::ServiceExt::<Request<()>>::ready(&mut service);
        Box::pin(ready.now_or_never().unwrap().unwrap().call(post("/", ())))
    });
    assert!(
        futures
            .iter_mut()
            .all(|future| future.now_or_never().is_none())
    );
    assert_eq!(rig.monitor.open_requests().len(), 2);

    drop(limited);
    for future in futures {
        let body = future.now_or_never().unwrap().unwrap().into_body();
        BodyExt::collect(body).now_or_never().unwrap().unwrap();
    }
    let waits: Vec<_> = rig
        .settled()
        .iter()
        .map(|done| done.record().ttft)
        .collect();
    assert_eq!(waits, [ms(800), ms(1600)]);
}
