//! One attempt: a request to an OpenAI-compatible server, read as a stream of whole events.

use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryFutureExt, stream};
use goodput::Outcome;
use goodput::wire::{self, Reader, Reading};

/// A whole server-sent event, so that a stream which is cut short is never cut inside one.
pub struct Event {
    pub bytes: Bytes,
    pub is_output: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the upstream answered {0}")]
    Status(StatusCode, Bytes),
    #[error("the upstream's stream broke: {0}")]
    Stream(String),
    #[error("the connection to the upstream failed")]
    Connection(#[from] reqwest::Error),
}

impl Failure {
    /// Whether any other server would refuse the request too. A bad key counts, or one client could
    /// open the breaker for all.
    pub fn is_the_clients(&self) -> bool {
        use StatusCode as S;
        matches!(self, Self::Status(status, _) if status.is_client_error()
            && ![S::REQUEST_TIMEOUT, S::TOO_MANY_REQUESTS].contains(status))
    }
}

#[derive(Clone)]
pub struct Upstream {
    client: reqwest::Client,
    url: String,
}

impl Upstream {
    pub fn new(client: &reqwest::Client, base: &reqwest::Url) -> Self {
        let base = base.as_str().trim_end_matches('/').trim_end_matches("/v1");
        Self {
            client: client.clone(),
            url: format!("{base}/v1/chat/completions"),
        }
    }

    /// Dropping the stream closes the connection, which tells the server to stop.
    pub fn chat(
        &self,
        headers: HeaderMap,
        body: &serde_json::Value,
    ) -> impl Stream<Item = Result<Event, Failure>> + use<> {
        let sent = self
            .client
            .post(&self.url)
            .headers(headers)
            .json(body)
            .send();
        let opened = async {
            let response = sent.await?;
            match response.status() {
                StatusCode::OK => Ok(events(response)),
                status => Err(Failure::Status(status, response.bytes().await?)),
            }
        };
        opened.try_flatten_stream()
    }
}

/// An error event and a missing end both become an `Err`, so that another attempt can take over.
fn events(response: reqwest::Response) -> impl Stream<Item = Result<Event, Failure>> {
    let reads = stream::unfold(
        (response, Reader::new()),
        |(mut response, mut reader)| async {
            if reader.outcome().is_some() {
                return None;
            }
            let mut events = Vec::new();
            let keep = |event: wire::Event<'_>, reading: &Reading| {
                if reading.error.is_none() {
                    events.push(Ok(Event::new(event.data(), reading.tokens > 0)));
                }
            };
            match response.chunk().await {
                Ok(Some(bytes)) => reader.read(&bytes, keep),
                Ok(None) => drop(reader.end(keep)),
                Err(error) => events.push(Err(error.into())),
            }
            if let Some(outcome) = reader.outcome().filter(|&end| end != Outcome::Completed) {
                let why = reader.error().unwrap_or(outcome.as_str());
                events.push(Err(Failure::Stream(why.to_owned())));
            }
            Some((stream::iter(events), (response, reader)))
        },
    );
    reads.flatten()
}

impl Event {
    fn new(data: &[u8], is_output: bool) -> Self {
        let mut bytes = Vec::new();
        for line in data.split(|&byte| byte == b'\n') {
            bytes.extend([b"data: ", line, b"\n"].concat());
        }
        bytes.push(b'\n');
        Self {
            bytes: bytes.into(),
            is_output,
        }
    }

    /// Ends a partial answer the way that the token limit would, which every client understands.
    pub fn cut_short() -> Self {
        const END: &str = concat!(
            r#"data: {"object":"chat.completion.chunk","#,
            r#""choices":[{"index":0,"delta":{},"finish_reason":"length"}]}"#,
            "\n\ndata: [DONE]\n\n",
        );
        Self {
            bytes: Bytes::from_static(END.as_bytes()),
            is_output: false,
        }
    }
}
