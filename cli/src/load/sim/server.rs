//! `sim --listen`: the model behind an OpenAI-compatible endpoint, measured by the library's layer.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::Response;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Extension, Json, Router};
use bytes::Bytes;
use goodput::http::{HttpHandle, MonitorLayer};
use goodput::{Monitor, RequestHandle};
use goodput_tail::AdmissionLayer;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode, Uri};
use rand::rngs::ChaCha8Rng;
use serde_json::json;

use super::chat::{Question, refusal};
use super::real_time::Engine;
use super::{MODEL_NAME, Shape, Simulator};
use crate::analysis::COMMAND;
use crate::load::traffic::{Lengths, Purpose, random};
use crate::load::{self, LoadTestArgs, LogFile};

const REQUEST_ID: &str = "x-request-id";
const MAX_BODY_BYTES: usize = 16 << 20;
const OPEN_FILES: u64 = 1 << 16;

struct Service {
    simulator: Simulator,
    engine: Engine,
    /// The only model served, if the user named one.
    model: Option<String>,
    /// The lengths of answers that have no limit.
    answer_lengths: Lengths,
    /// For the lengths of answers, and of reasoning.
    random: Mutex<[ChaCha8Rng; 2]>,
}

/// Serves until Ctrl-C, then prints what the monitor saw.
pub fn serve(
    address: SocketAddr,
    name: Option<String>,
    simulator: Simulator,
    args: &LoadTestArgs,
) -> anyhow::Result<()> {
    let config = args.config()?;
    load::allow_files(OPEN_FILES);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let listener = runtime.block_on(async { load::listen(address) });
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;

    let command = [(COMMAND, "goodput sim --listen".to_owned())];
    let facts = args.facts(command.into_iter().chain(simulator.settings()));
    let log = args
        .out
        .as_deref()
        .map(|path| LogFile::create(path, &facts))
        .transpose()?;
    let log = Arc::new(Mutex::new(log));
    let sink = Arc::clone(&log);
    let monitor = Monitor::builder(config)
        .on_record(move |settled| {
            if let Some(log) = sink.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
                log.write(settled);
                log.flush();
            }
        })
        .build()?;

    runtime.block_on(async {
        let purposes = [Purpose::OutputLengths, Purpose::Reasoning];
        let routes = routes(
            Service {
                engine: Engine::spawn(simulator.model.clone()),
                simulator,
                model: name,
                answer_lengths: args.traffic.content.output_lengths(),
                random: Mutex::new(purposes.map(|purpose| random(args.traffic.seed, purpose))),
            },
            &monitor,
        )?;
        let stop = load::stop_signal()?;
        eprintln!(
            "Listening on http://{} (/v1/chat/completions, /metrics)",
            listener.local_addr()?
        );
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        tokio::select! {
            served = axum::serve(listener, routes) => served?,
            () = stop => {}
        }
        anyhow::Ok(())
    })?;
    // This settles the requests that are still open.
    drop(runtime);
    let log = log.lock().unwrap_or_else(PoisonError::into_inner).take();
    log.map(|log| log.close(facts)).transpose()?;
    Ok(writeln!(std::io::stdout(), "{}", monitor.snapshot())?)
}

fn routes(service: Service, monitor: &Monitor) -> anyhow::Result<Router> {
    let exporter = Arc::new(goodput::prometheus::install(monitor)?);
    let metrics = async move || {
        (
            [(CONTENT_TYPE, goodput::prometheus::CONTENT_TYPE)],
            exporter.render(),
        )
    };
    let name = service.model.as_deref().unwrap_or(MODEL_NAME);
    let listed = json!({ "id": name, "object": "model", "created": 0, "owned_by": "goodput" });
    let models = Json(json!({ "object": "list", "data": [listed] }));
    let unknown = async |uri: Uri| {
        let message = format!(
            "nothing is served at {}; post to /v1/chat/completions",
            uri.path()
        );
        refusal(StatusCode::NOT_FOUND, message)
    };
    let mut chat = post(chat);
    if let Some(admission) = service.simulator.admission(monitor) {
        chat = chat.route_layer(AdmissionLayer::new(admission));
    }
    Ok(Router::new()
        .route(
            "/v1/chat/completions",
            chat.route_layer(MonitorLayer::new(monitor.clone())),
        )
        .route("/v1/models", get(models))
        .route("/metrics", get(metrics))
        .route("/health", get("ok"))
        .fallback(unknown)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(service)))
}

async fn chat(
    State(service): State<Arc<Service>>,
    Extension(request): Extension<HttpHandle>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let given = headers.get(REQUEST_ID).and_then(|id| id.to_str().ok());
    let id = given.map_or_else(
        || format!("sim-{:016x}", rand::random::<u64>()),
        str::to_owned,
    );
    request.set_id(&id);
    let mut response = match service.answer(&id, &request, &body).await {
        Ok(response) => response,
        Err((status, message)) => refusal(status, message),
    };
    response.headers_mut().extend(
        HeaderValue::try_from(id).map(|id| (http::HeaderName::from_static(REQUEST_ID), id)),
    );
    response
}

impl Service {
    async fn answer(
        &self,
        id: &str,
        request: &RequestHandle,
        body: &[u8],
    ) -> Result<Response, (StatusCode, String)> {
        let invalid = |message| (StatusCode::BAD_REQUEST, message);
        let mut question: Question = serde_json::from_slice(body)
            .map_err(|error| invalid(format!("the body is not a chat request: {error}")))?;
        let model = match (question.model.take(), &self.model) {
            (Some(asked), Some(served)) if asked != *served => {
                let message =
                    format!("the model `{asked}` does not exist; this server has `{served}`");
                return Err((StatusCode::NOT_FOUND, message));
            }
            (asked, served) => asked.or(served.clone()).unwrap_or(MODEL_NAME.into()),
        };
        let shape = self.shape(&question).map_err(invalid)?;
        let job = question.job(shape, self.simulator.model.prefix_cache.is_some());
        let generation = self.engine.generate(job, request.clone());
        Ok(question.answer(id, &model, shape, generation).await)
    }

    /// A word of the prompt is one token, and the answer is as long as it may be.
    fn shape(&self, question: &Question) -> Result<Shape, String> {
        let [answers, reasoning] = &mut *self.random.lock().unwrap_or_else(PoisonError::into_inner);
        let usual = self.answer_lengths.sample(answers);
        let answer = question.limit().unwrap_or(usual.into());
        (self.simulator).shape(question.words().count() as u64, answer, reasoning)
    }
}
