//! Tells from the upstream's answer whether it may have refused the question for token counts.

use goodput::Outcome;
use goodput::wire::Reader;
use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use http_body_util::Either;

use super::asker::Trial;
use super::forward::Reply;

/// An error is short, and a longer body must not hold up other streams.
const MOST_READ: usize = 4 << 10;

/// A reason to send a request again as it came.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    /// The status finds fault with the body.
    OfBody(StatusCode),
    /// The error speaks of the option.
    Named,
    /// Some failure before any output, by a model that has never taken the option.
    Possible,
}

impl Refusal {
    /// Any other error is not worth a second generation, or the prompt that caused it.
    pub async fn in_response(response: &mut Response<Reply>, trial: &Trial) -> Option<Self> {
        let status = response.status();
        let asks_for_pause = response.headers().contains_key(RETRY_AFTER);
        let Either::Right(body) = response.body_mut() else {
            return None;
        };
        match status.as_u16() {
            400 | 413 | 422 => Some(Self::OfBody(status)),
            // These speak of load or of time.
            408 | 429 | 504 | 529 => None,
            400.. if asks_for_pause => None,
            400.. if body.peek().await.is_some_and(names_the_option) => Some(Self::Named),
            400.. => trial.is_unproven().then_some(Self::Possible),
            200 if trial.is_unproven() && body.peek().await.is_none_or(is_only_an_error) => {
                Some(Self::Possible)
            }
            _ => None,
        }
    }

    /// Tells the asker what the request got without the question.
    pub fn teach(self, trial: Trial, resent: Option<StatusCode>) {
        let has_helped = resent.is_some_and(|status| status.is_success());
        match self {
            // A body that was just under the server's limit says nothing of the option.
            Self::OfBody(StatusCode::PAYLOAD_TOO_LARGE) => trial.shows_nothing(),
            Self::OfBody(_) | Self::Named if has_helped => trial.was_refused(),
            Self::OfBody(first) if resent == Some(first) => trial.shows_nothing(),
            _ => trial.has_failed(),
        }
    }
}

fn names_the_option(error: &[u8]) -> bool {
    let names: [&[u8]; 2] = [b"stream_options", b"include_usage"];
    (names.iter()).any(|name| memchr::memmem::find(error, name).is_some())
}

fn is_only_an_error(body: &[u8]) -> bool {
    let (mut reader, mut tokens) = (Reader::new(), 0);
    let start = body.get(..MOST_READ).unwrap_or(body);
    reader.read(start, |_, reading| tokens += reading.tokens);
    tokens == 0 && matches!(reader.outcome(), Some(Outcome::Failed | Outcome::Invalid))
}
