//! `ClientLayer` around hyper, reqwest, reqwest-middleware and async-openai.

use std::io;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use goodput::http::{ClientLayer, ClientRequestBody, HttpHandle, Measure};
use goodput::{Outcome, Record};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, Full, StreamBody};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use crate::rig::{Rig, ms};
use crate::stacks::{Stack, request, reqwest_client};
use crate::upstream::{serve, streamed_answer, whole_answer};
use crate::{closed_port, pass_the_deadline, wait_until};

fn rig() -> (Rig, ClientLayer) {
    let rig = Rig::toml(
        r#"
        default_class = "chat"
        class.chat.ttft = "500ms"
        class.whole.e2e = "1m"
        "#,
    );
    let layer = ClientLayer::new(rig.monitor.clone())
        .classify(|_| Measure::default().non_streamed_class("whole"));
    (rig, layer)
}

/// async-openai reads in a task of its own, which may settle a little after the caller is done.
async fn only_record(rig: &Rig) -> Record {
    wait_until(|| rig.monitor.open_requests().is_empty()).await;
    let [only] = rig.settled().try_into().expect("exactly one record");
    only.record().clone()
}

async fn record_of(stack: Stack, model: &str, is_streamed: bool) -> Record {
    let (rig, layer) = rig();
    let upstream = serve(&rig.clock).await;
    let call = stack.chat(layer, upstream.address, request(model, is_streamed));
    if let Ok(pieces) = call.await {
        pieces.count().await;
    }
    only_record(&rig).await
}

#[tokio::test]
async fn an_answer_has_its_model_class_times_and_counts() {
    for stack in Stack::ALL {
        for (is_streamed, class, chunks) in [(true, "chat", 2), (false, "whole", 1)] {
            let record = record_of(stack, "asked", is_streamed).await;
            assert_eq!(
                (record.outcome, record.streamed, record.ttft, record.retries),
                (Outcome::Completed, Some(is_streamed), Some(ms(100)), 0),
                "{stack:?}"
            );
            let names = [&record.model, &record.class, &record.route];
            assert_eq!(
                names.map(|name| name.as_deref().unwrap()),
                ["asked", class, "/v1/chat/completions"]
            );
            let counts = [
                record.input_tokens,
                record.output_tokens,
                record.target_tokens,
            ];
            assert_eq!((counts, record.chunks), ([5, 3, 7].map(Some), Some(chunks)));
        }
    }
}

#[tokio::test]
async fn statuses_a_cut_and_a_deadline_before_the_head() {
    let table = [
        ("busy", Outcome::Rejected, Some(429)),
        ("wrong", Outcome::Invalid, Some(400)),
        ("cut", Outcome::CutOff, Some(200)),
        ("hang", Outcome::TimedOut, None),
    ];
    for stack in Stack::ALL {
        for (model, outcome, status) in table {
            let record = record_of(stack, model, true).await;
            assert_eq!(
                (record.outcome, record.status),
                (outcome, status),
                "{stack:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_call_that_cannot_connect_fails_with_its_model_and_class() {
    let (_socket, address) = closed_port();
    for stack in Stack::ALL {
        let (rig, layer) = rig();
        let result = stack.chat(layer, address, request("timeout", false)).await;
        if let Ok(mut pieces) = result {
            pieces.next().await.unwrap().unwrap_err();
        }
        let record = only_record(&rig).await;
        assert_eq!(
            (record.outcome, record.streamed, record.model, record.class),
            (
                Outcome::Failed,
                Some(false),
                Some("timeout".into()),
                Some("whole".into())
            ),
            "{stack:?}"
        );
    }
}

#[tokio::test]
async fn a_reset_a_deadline_and_leaving_in_mid_stream() {
    let table = [
        ("reset", Outcome::Failed),
        ("stall", Outcome::TimedOut),
        ("stall", Outcome::Cancelled),
    ];
    for stack in Stack::ALL {
        for (model, outcome) in table {
            // tower's deadline ends at the response's head.
            if (stack, outcome) == (Stack::Hyper, Outcome::TimedOut) {
                continue;
            }
            let (rig, layer) = rig();
            let upstream = serve(&rig.clock).await;
            let call = stack.chat(layer, upstream.address, request(model, true));
            let mut pieces = call.await.unwrap();
            pieces.next().await.unwrap().unwrap();
            if outcome != Outcome::Cancelled {
                upstream.reset.notify_one();
                if outcome == Outcome::TimedOut {
                    pass_the_deadline().await;
                }
                pieces.next().await.unwrap().unwrap_err();
            }
            drop(pieces);
            let record = only_record(&rig).await;
            assert_eq!(
                (record.outcome, record.chunks),
                (outcome, Some(1)),
                "{stack:?}"
            );
        }
    }
}

#[tokio::test]
async fn outside_a_retry_layer_a_call_is_one_request_timed_from_its_first_attempt() {
    for stack in Stack::ALL {
        let record = record_of(stack, "flaky", true).await;
        // Nothing can ride on a `reqwest::Request` to the retry policy.
        let retries = u32::from(stack != Stack::Reqwest);
        assert_eq!(
            (record.outcome, record.ttft, record.retries),
            (Outcome::Completed, Some(ms(900)), retries),
            "{stack:?}"
        );
    }
}

#[tokio::test]
async fn inside_a_retry_layer_each_attempt_is_a_request() {
    let (rig, layer) = rig();
    let address = serve(&rig.clock).await.address;
    let once = ExponentialBackoff::builder().retry_bounds(ms(0), ms(0));
    let retry = RetryTransientMiddleware::new_with_policy(once.build_with_max_retries(1));
    let client = reqwest_middleware::ClientBuilder::new(reqwest_client());
    let client = client.with(retry).with(layer).build();
    let call = client.post(format!("http://{address}/v1/chat/completions"));
    let response = call.json(&request("flaky", true)).send().await.unwrap();
    response.bytes().await.unwrap();

    let attempts = rig.settled();
    let attempts = attempts
        .iter()
        .map(|done| (done.record().outcome, done.record().ttft));
    assert_eq!(
        attempts.collect::<Vec<_>>(),
        [
            (Outcome::Rejected, None),
            (Outcome::Completed, Some(ms(100)))
        ]
    );
}

#[tokio::test]
async fn a_reqwest_response_is_as_it_was_and_holds_the_verdict() {
    let (rig, layer) = rig();
    let address = serve(&rig.clock).await.address;
    let client = reqwest_middleware::ClientBuilder::new(reqwest_client());
    let client = client.with(layer).build();
    let url = format!("http://{address}/v1/chat/completions?key=secret");
    for (is_streamed, answer) in [(true, streamed_answer()), (false, whole_answer())] {
        let halves = request("asked", is_streamed).to_string().into_bytes();
        let halves: Vec<_> = halves
            .chunks(9)
            .map(|half| io::Result::Ok(half.to_vec()))
            .collect();
        let call = client.post(&url).header("content-type", "application/json");
        let call = call.body(reqwest::Body::wrap_stream(stream::iter(halves)));
        let response = call.send().await.unwrap();
        assert_eq!(
            (
                response.url().as_str(),
                response.remote_addr(),
                response.content_length()
            ),
            (url.as_str(), Some(address), Some(answer.len() as u64))
        );
        let handle = response.extensions().get::<HttpHandle>().unwrap().clone();
        assert_eq!(response.text().await.unwrap(), answer);
        let done = handle.settled().unwrap();
        assert!(done.verdict().is_good());
        assert_eq!(done.record().model.as_deref(), Some("asked"));
        assert_eq!(done.record().route.as_deref(), Some("/v1/chat/completions"));
    }

    let models = client.get(format!("http://{address}/v1/models"));
    assert_eq!(models.send().await.unwrap().text().await.unwrap(), "[]");
    assert_eq!(rig.settled().len(), 2, "a GET is not measured");
}

#[tokio::test]
async fn classify_sees_the_url_and_a_calls_own_extensions() {
    let (rig, layer) = rig();
    let address = serve(&rig.clock).await.address;
    let layer = layer.classify(move |request| {
        assert_eq!(request.uri.port_u16(), Some(address.port()));
        (request.extensions.get().cloned()).unwrap_or_else(Measure::skip)
    });
    let client = reqwest_middleware::ClientBuilder::new(reqwest_client());
    let client = client.with(layer).build();
    let call = || {
        let call = client.post(format!("http://{address}/v1/chat/completions"));
        call.json(&request("asked", true))
    };
    for call in [call(), call().with_extension(Measure::class("whole"))] {
        call.send().await.unwrap().bytes().await.unwrap();
    }
    assert_eq!(only_record(&rig).await.class.as_deref(), Some("whole"));
}

fn post<B>(body: B) -> http::Request<B> {
    http::Request::post("/v1/completions").body(body).unwrap()
}

#[tokio::test]
async fn by_default_only_calls_to_a_model_are_measured() {
    let (rig, _) = rig();
    let fails = service_fn(async |_: http::Request<ClientRequestBody<Full<Bytes>>>| {
        http::Response::builder()
            .status(500)
            .body(Full::<Bytes>::default())
    });
    let mut client = tower::Layer::layer(&ClientLayer::new(rig.monitor.clone()), fails);
    for path in ["/v1/files", "/v1/messages/count_tokens", "/v1/messages"] {
        let request = http::Request::post(path).body(Full::default()).unwrap();
        tower::Service::call(&mut client, request).await.unwrap();
    }
    let record = only_record(&rig).await;
    assert_eq!(record.route.as_deref(), Some("/v1/messages"));
}

#[tokio::test]
async fn a_requests_body_reaches_the_client_unchanged_with_its_length() {
    async fn check<B>(body: B, text: &'static str, length: Option<u64>) -> Record
    where
        B: Body<Data = Bytes, Error: Send + std::fmt::Debug> + Send + Unpin + 'static,
    {
        let (rig, layer) = rig();
        let client = service_fn(
            move |request: http::Request<ClientRequestBody<B>>| async move {
                let body = request.into_body();
                assert_eq!(
                    (body.size_hint().exact(), body.is_end_stream()),
                    (length, text.is_empty())
                );
                assert_eq!(body.collect().await.unwrap().to_bytes(), text);
                io::Result::Ok(http::Response::new(streamed_answer()))
            },
        );
        let response = layer.layer(client).oneshot(post(body)).await.unwrap();
        response.into_body().collect().await.unwrap();
        only_record(&rig).await
    }
    let text = r#"{"model":"asked"}"#;
    let frames = [&text[..12], &text[12..]].map(|half| io::Result::Ok(Frame::data(half.into())));
    let records = [
        check(Full::from(text).boxed(), text, Some(17)).await,
        check(StreamBody::new(stream::iter(frames)), text, None).await,
        check(Full::from(""), "", Some(0)).await,
    ];
    assert_eq!(
        records.map(|record| record.model.unwrap().to_string()),
        ["asked", "asked", "served"]
    );
}

#[tokio::test]
async fn shedding_leaving_before_the_head_and_a_bodys_own_deadline() {
    let (rig, layer) = rig();
    let never = service_fn(|_| std::future::pending::<io::Result<http::Response<String>>>());
    let stack = ServiceBuilder::new().layer(layer.clone()).load_shed();
    let mut client = stack.concurrency_limit(1).service(never);
    let mut first = client.call(post(String::new()));
    assert!((&mut first).now_or_never().is_none());
    let shed = client.call(post(String::new())).await.unwrap_err();
    assert!(shed.is::<tower::load_shed::error::Overloaded>());
    drop(first);

    let late = service_fn(async |_| {
        let frames = [io::Result::<Frame<Bytes>>::Err(
            io::ErrorKind::TimedOut.into(),
        )];
        io::Result::Ok(http::Response::new(StreamBody::new(stream::iter(frames))))
    });
    let response = layer
        .layer(late)
        .oneshot(post(String::new()))
        .await
        .unwrap();
    response.into_body().collect().await.unwrap_err();

    let outcomes: Vec<_> = rig
        .settled()
        .iter()
        .map(|done| done.record().outcome)
        .collect();
    assert_eq!(
        outcomes,
        [Outcome::Rejected, Outcome::Cancelled, Outcome::TimedOut]
    );
}

#[tokio::test]
async fn a_call_has_the_trace_that_it_passes_on() {
    const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let (rig, layer) = rig();
    let request = reqwest_client().post("http://127.0.0.1/v1/chat/completions");
    let request = request.header("TraceParent", TRACEPARENT).build().unwrap();
    let client = layer.layer(service_fn(|request: reqwest::Request| {
        assert_eq!(request.headers()["traceparent"], TRACEPARENT);
        std::future::ready(Err::<reqwest::Response, _>(io::Error::other("not sent")))
    }));
    client.oneshot(request).await.unwrap_err();
    assert_eq!(
        rig.only().record().trace_id.as_deref(),
        Some(&TRACEPARENT[3..35])
    );
}
