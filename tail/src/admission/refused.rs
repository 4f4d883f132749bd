use std::time::Duration;

use super::control::Reason;

/// The error for a request that admission refused, because it could not be served in time. Answer
/// the request with a 429 and `Retry-After`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the server is overloaded: {cause}")]
pub struct Refused {
    cause: Cause,
    retry_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Cause {
    #[error("its queue is too long for the request to be on time")]
    Full,
    #[error("the request waited as long as it could")]
    Expired,
    #[error("the request was already late when it asked for admission")]
    Late,
}

impl Cause {
    pub(super) const ALL: [Self; 3] = [Self::Full, Self::Expired, Self::Late];

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Expired => "expired",
            Self::Late => "late",
        }
    }
}

impl From<Reason> for Cause {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Full => Self::Full,
            Reason::Expired => Self::Expired,
        }
    }
}

impl Refused {
    /// Everyone who is in the queue now will have left it within one `first_token` limit.
    pub(super) fn new(cause: Cause, first_token: Option<f64>) -> Self {
        let seconds = first_token.unwrap_or(f64::INFINITY).ceil().clamp(1.0, 10.0);
        Self {
            cause,
            retry_after: Duration::from_secs(seconds as u64),
        }
    }

    pub(super) fn cause(&self) -> Cause {
        self.cause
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
