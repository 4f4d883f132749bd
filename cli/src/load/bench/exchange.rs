//! One request, from sending it to settling it.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use goodput::http::track_response;
use goodput::wire::ReadOptions;
use goodput::{Class, Objective, Outcome, RequestHandle, Slo, Tracker};
use http::header::LOCATION;
use http::{Method, StatusCode};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep_until, timeout};

use super::body::Body;
use super::endpoint::Endpoint;
use super::resend;
use super::transcript::Transcript;

const REQUEST_ID: &str = "x-request-id";
/// How long the rest of a settled response is read, so that its connection can be used again.
const DRAIN: Duration = Duration::from_millis(100);
/// How long, and how much, of an error's body is read for its message.
const ERROR_TIMEOUT: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(120);
/// A larger token cap only says that there is none.
const MOST_TOKENS: u64 = 1 << 20;
const ERROR_BYTES: usize = 64 << 10;

/// What all requests share.
pub struct Requester {
    pub endpoint: Endpoint,
    pub client: reqwest::Client,
    /// One that opens a connection for each request, if `client` does not.
    pub fresh_client: Option<reqwest::Client>,
    /// `None` unless the user has set it.
    pub timeout: Option<Duration>,
    pub reading: ReadOptions,
    /// Turns true at Ctrl-C.
    pub stopped: watch::Receiver<bool>,
}

/// Why a request did not complete.
#[derive(Debug)]
pub struct Trouble {
    pub outcome: Outcome,
    pub status: Option<u16>,
    /// The user stopped the run, so the server is not to blame.
    pub is_interruption: bool,
    /// In the server's own words, if it gave any. It may quote a prompt, so it is for the terminal.
    pub message: String,
}

impl Requester {
    /// Sends a request that was due at `arrival`. The tracker is settled when this returns.
    pub async fn exchange(
        &self,
        tracker: Tracker,
        arrival: Instant,
        id: &str,
        body: Body,
        transcript: Option<&mut Transcript>,
    ) -> Option<Trouble> {
        let handle = tracker.handle().clone();
        handle.set_streamed(body.is_streamed);
        let (endpoint, timeout) = (&self.endpoint, self.timeout_for(&handle, &body));
        let mut request = endpoint.request(&self.client, Method::POST, &endpoint.url);
        if !endpoint.headers.contains_key(REQUEST_ID) {
            request = request.header(REQUEST_ID, id);
        }
        // As a task of its own, it spares each token the polling of a timer and of a channel.
        let mut halt = tokio::spawn(self.halt(arrival + timeout));
        let said = self
            .measure(tracker, request.body(body.bytes), &mut halt, transcript)
            .await;
        halt.abort();
        let record = handle.settled()?.record();
        let message = match record.outcome {
            Outcome::Completed => return None,
            _ if !said.is_empty() => said,
            Outcome::TimedOut => format!("not finished within --timeout {timeout:?}"),
            Outcome::CutOff => "the response ended before the answer did".into(),
            _ => "no message".into(),
        };
        let status = record.status.filter(|status| !(200..300).contains(status));
        let mut message = endpoint.secrets.quote(&message);
        if let Some(advice) = status.and_then(|status| endpoint.advice_for(status)) {
            message += &format!(" ({advice})");
        }
        Some(Trouble {
            outcome: record.outcome,
            status,
            is_interruption: record.outcome == Outcome::Cancelled && self.is_stopped(),
            message,
        })
    }

    pub fn is_stopped(&self) -> bool {
        *self.stopped.borrow()
    }

    /// For a request that has no limits.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(TIMEOUT)
    }

    /// The default never ends an answer that is keeping to its limits.
    fn timeout_for(&self, request: &RequestHandle, body: &Body) -> Duration {
        let slo = request.config().class(request.class()).map(Class::slo);
        let reading = |slo: &Slo| slo.limit(Objective::ReaderWait).map(|_| slo.reading_pace());
        let pace = slo.and_then(|slo| slo.limit(Objective::Tpot).max(reading(slo)));
        let tokens = body.max_tokens.filter(|_| body.is_streamed).unwrap_or(0);
        let decoding = pace.unwrap_or_default() * tokens.min(MOST_TOKENS) as u32;
        let allowed = request.longest_wait() + decoding;
        self.timeout.unwrap_or(allowed.max(TIMEOUT))
    }

    /// Resolves when the request must be given up, with the outcome that it then has.
    pub fn halt(&self, deadline: Instant) -> impl Future<Output = Outcome> + use<> {
        let mut stopped = self.stopped.clone();
        async move {
            tokio::select! {
                () = sleep_until(deadline.into()) => Outcome::TimedOut,
                Ok(_) = stopped.wait_for(|&stopped| stopped) => Outcome::Cancelled,
            }
        }
    }

    /// Gives what the server or the connection said went wrong, if anything.
    async fn measure(
        &self,
        mut tracker: Tracker,
        request: reqwest::RequestBuilder,
        halt: &mut JoinHandle<Outcome>,
        mut transcript: Option<&mut Transcript>,
    ) -> String {
        let fresh_client = self.fresh_client.as_ref();
        let sent = tokio::select! {
            // Boxed, so that what only sending needs is not kept while the answer is read.
            sent = Box::pin(resend::send(request, fresh_client, tracker.handle())) => {
                sent.map_err(|error| (Outcome::Failed, causes(error)))
            }
            outcome = &mut *halt => Err((outcome.unwrap_or(Outcome::Dropped), String::new())),
        };
        let mut response = match sent {
            Ok(response) => response,
            Err((outcome, said)) => {
                tracker.end(outcome);
                return said;
            }
        };
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let mut body = track_response(tracker, status, &headers, response.bytes_stream())
            .read_options(self.reading.clone());
        if let Some(location) = headers.get(LOCATION).filter(|_| status.is_redirection()) {
            return format!("moved to {}", String::from_utf8_lossy(location.as_bytes()));
        }
        if !status.is_success() {
            let text = read_rest(&mut body, ERROR_TIMEOUT).await;
            return body
                .error()
                .map_or_else(|| String::from_utf8_lossy(&text).into(), Into::into);
        }
        while !body.tracker().is_settled() {
            tokio::select! {
                biased;
                outcome = &mut *halt => {
                    body.tracker_mut().end(outcome.unwrap_or(Outcome::Dropped));
                    return String::new();
                }
                piece = body.next() => match piece {
                    Some(Ok(bytes)) => transcript.iter_mut().for_each(|kept| kept.read(&bytes)),
                    Some(Err(error)) => return causes(error),
                    None => break,
                },
            }
        }
        let said = body.error().unwrap_or_default().to_owned();
        read_rest(&mut body, DRAIN).await;
        said
    }
}

async fn read_rest(
    body: &mut (impl Stream<Item = reqwest::Result<Bytes>> + Unpin),
    limit: Duration,
) -> Vec<u8> {
    let mut rest = Vec::new();
    let reading = async {
        while let Some(Ok(bytes)) = body.next().await {
            rest.extend_from_slice(&bytes);
            if rest.len() > ERROR_BYTES {
                break;
            }
        }
    };
    let _ = timeout(limit, reading).await;
    rest
}

/// An error and its causes, without the URL, which may hold a secret.
pub fn causes(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::from(error.without_url()))
}

/// Without its message, so that it can be saved.
impl std::fmt::Display for Trouble {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self
            .status
            .and_then(|status| StatusCode::from_u16(status).ok())
        {
            Some(status) => write!(f, "{status}"),
            None => write!(f, "{}", self.outcome),
        }
    }
}
