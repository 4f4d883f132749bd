//! Tells from the upstream's answer whether it may have refused the question for token counts.
//!
//! After a 400, 413 or 422, or an error status that names the option, the request is sent again as it
//! came. A call in doubt that fails in any other way before its output is sent again too, which counts
//! as a retry. But a 408, 429, 504 or 529, or an answer with `Retry-After`, says that the server is
//! busy, and is passed on.

use std::time::Duration;

use goodput::Outcome;
use goodput::wire::{Reader, Reading};
use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use http_body_util::Either;
use tokio::time::Instant;

use super::asker::{Trial, is_busy};
use super::download::Download;
use super::forward::Reply;

/// An error is short, and a longer body must not hold up other streams.
const MOST_READ: usize = 4 << 10;
/// How long a head may be held back for the text of its error, and for the first output of its stream.
const FOR_ERROR: Duration = Duration::from_millis(100);
const FOR_OUTPUT: Duration = Duration::from_secs(2);

/// A reason to send a request again as it came.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    /// The status finds fault with the body.
    OfBody(StatusCode),
    /// The error speaks of the option.
    Named,
    /// Some failure before any output, where the option is in doubt.
    Possible,
}

impl Refusal {
    /// Any other error is not worth a second generation, or the prompt that caused it.
    pub async fn in_response(response: &mut Response<Reply>, trial: &Trial) -> Option<Self> {
        let status = response.status();
        let is_busy = is_busy(status.as_u16()) || response.headers().contains_key(RETRY_AFTER);
        let is_in_doubt = trial.is_in_doubt();
        let Either::Right(body) = response.body_mut() else {
            return None;
        };
        match status.as_u16() {
            400 | 413 | 422 => Some(Self::OfBody(status)),
            400.. if names_the_option(body).await => Some(Self::Named),
            400.. if is_in_doubt && !is_busy => Some(Self::Possible),
            200 if is_in_doubt && fails_before_output(body).await => Some(Self::Possible),
            _ => None,
        }
    }

    /// Tells the asker what the request got without the question.
    pub fn teach(self, trial: Trial, resent: Option<StatusCode>) {
        let has_helped = resent.is_some_and(|status| status.is_success());
        let is_own_mistake = resent.is_some_and(|it| it.is_client_error() && !is_busy(it.as_u16()));
        match self {
            // A body that was just under the server's limit says nothing of the option.
            Self::OfBody(StatusCode::PAYLOAD_TOO_LARGE) => trial.shows_nothing(),
            Self::OfBody(_) | Self::Named if has_helped => trial.was_refused(),
            _ if is_own_mistake => trial.shows_nothing(),
            Self::Possible if !has_helped => trial.has_failed_both_ways(),
            _ => trial.has_failed(),
        }
    }
}

async fn names_the_option(error: &mut Download) -> bool {
    let text = error
        .peek(Instant::now() + FOR_ERROR)
        .await
        .unwrap_or_default();
    let names: [&[u8]; 2] = [b"stream_options", b"include_usage"];
    (names.iter()).any(|name| memchr::memmem::find(&text, name).is_some())
}

/// A gateway may send its head, a comment and a role before it has heard from its backend.
async fn fails_before_output(body: &mut Download) -> bool {
    // An empty answer that says why it ended, as for a filter, is an answer too.
    let is_output = |reading: &Reading| reading.tokens > 0 || reading.finish.is_some();
    let (mut reader, mut read, mut has_output) = (Reader::new(), 0, false);
    let deadline = Instant::now() + FOR_OUTPUT;
    let outcome = loop {
        let Some(bytes) = body.peek(deadline).await else {
            break reader.end(|_, reading| has_output |= is_output(reading));
        };
        read += bytes.len();
        if bytes.is_empty() || read > MOST_READ {
            return false;
        }
        reader.read(&bytes, |_, reading| has_output |= is_output(reading));
        match reader.outcome() {
            _ if has_output => return false,
            Some(outcome) => break outcome,
            None => {}
        }
    };
    !has_output && !matches!(outcome, Outcome::Unreadable | Outcome::Rejected)
}
