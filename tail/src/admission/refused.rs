use std::time::Duration;

use super::control::Reason;

/// The error for a request that admission refused, because it could not be served in time. Answer
/// the request with a 429 and `Retry-After`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the server is overloaded: {}", reason.explanation())]
pub struct Refused {
    reason: Reason,
    retry_after: Duration,
}

impl Reason {
    pub(super) const ALL: [Self; 3] = [Self::Full, Self::Expired, Self::Late];

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Expired => "expired",
            Self::Late => "late",
        }
    }

    fn explanation(self) -> &'static str {
        match self {
            Self::Full => "its queue is too long for the request to be on time",
            Self::Expired => "the request waited as long as it could",
            Self::Late => "the request was already late when it asked for admission",
        }
    }
}

impl Refused {
    /// Unless a limit is in doubt, everyone who is in the queue now will have left it within one
    /// `first_token` limit.
    pub(super) fn new(reason: Reason, first_token: Option<f64>) -> Self {
        let seconds = first_token.unwrap_or(f64::INFINITY).ceil().clamp(1.0, 10.0);
        Self {
            reason,
            retry_after: Duration::from_secs(seconds as u64),
        }
    }

    pub(super) fn reason(&self) -> Reason {
        self.reason
    }

    /// How long the client should wait before it tries again: whole seconds, from 1 to 10.
    #[must_use]
    pub fn retry_after(&self) -> Duration {
        self.retry_after
    }

    /// A 429 with `Retry-After`, and an error in the JSON shape that OpenAI's and Anthropic's
    /// clients read.
    #[cfg(feature = "http")]
    #[must_use]
    pub fn response<B: From<&'static str>>(&self) -> http::Response<B> {
        use http::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};

        const BODY: &str = concat!(
            r#"{"type":"error","error":{"type":"rate_limit_error","code":"overloaded","#,
            r#""message":"The server is overloaded and could not answer in time. Try again later."}}"#,
        );
        let mut response = http::Response::new(BODY.into());
        *response.status_mut() = http::StatusCode::TOO_MANY_REQUESTS;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(RETRY_AFTER, self.retry_after.as_secs().into());
        response
    }
}
