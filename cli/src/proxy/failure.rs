//! Why the proxy ends a request itself, and what the client and the record are then told.

use std::{fmt, io};

use bytes::Bytes;
use goodput::Outcome;
use http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use serde_json::json;

#[derive(Debug)]
pub enum Failure {
    /// `CONNECT`, or a target that is no path.
    NotForwardable,
    TooManyConnections,
    UploadStalled,
    /// The client left in mid-upload, or its chunks are malformed.
    UploadBroke,
    Unreachable(io::Error),
    ConnectTimeout,
    UpstreamBroke(hyper::Error),
    UnaskedUpgrade,
    FirstByteTimeout,
    SilenceTimeout,
}

/// In a response's extensions, says that a direct client would have got no connection.
#[derive(Clone, Copy, Debug)]
pub struct UpstreamIsDown;

impl Failure {
    /// The proxy knows what happened, whatever the config makes of the upstream's statuses.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::NotForwardable => Outcome::Invalid,
            Self::TooManyConnections => Outcome::Rejected,
            Self::UploadBroke => Outcome::Cancelled,
            Self::Unreachable(_) | Self::UpstreamBroke(_) | Self::UnaskedUpgrade => Outcome::Failed,
            Self::UploadStalled
            | Self::ConnectTimeout
            | Self::FirstByteTimeout
            | Self::SilenceTimeout => Outcome::TimedOut,
        }
    }

    fn status_and_code(&self) -> (StatusCode, &'static str) {
        match self {
            Self::NotForwardable | Self::UploadBroke => (StatusCode::BAD_REQUEST, "bad_request"),
            Self::UploadStalled => (StatusCode::REQUEST_TIMEOUT, "client_timeout"),
            Self::TooManyConnections => (StatusCode::SERVICE_UNAVAILABLE, "too_many_connections"),
            Self::Unreachable(_) => (StatusCode::BAD_GATEWAY, "upstream_unreachable"),
            Self::UpstreamBroke(_) | Self::UnaskedUpgrade => {
                (StatusCode::BAD_GATEWAY, "upstream_failed")
            }
            Self::ConnectTimeout => (StatusCode::GATEWAY_TIMEOUT, "connect_timeout"),
            Self::FirstByteTimeout => (StatusCode::GATEWAY_TIMEOUT, "first_byte_timeout"),
            Self::SilenceTimeout => (StatusCode::GATEWAY_TIMEOUT, "silence_timeout"),
        }
    }

    /// A word for programs, in the error's body and in the record.
    pub fn code(&self) -> &'static str {
        self.status_and_code().1
    }

    /// The option that sets the limit which was reached.
    pub fn option(&self) -> Option<&'static str> {
        match self {
            Self::TooManyConnections => Some("--max-connections"),
            Self::ConnectTimeout => Some("--connect-timeout"),
            Self::FirstByteTimeout => Some("--first-byte-timeout"),
            Self::SilenceTimeout => Some("--silence-timeout"),
            _ => None,
        }
    }

    /// An error in the shape that the OpenAI and Anthropic SDKs both read.
    pub fn response(&self) -> Response<Full<Bytes>> {
        let (status, code) = self.status_and_code();
        let error = json!({ "message": self.to_string(), "type": "proxy_error", "code": code });
        let mut response = Response::new(json!({ "error": error }).to_string().into());
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if status.is_client_error() {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if matches!(self, Self::TooManyConnections) {
            headers.insert(RETRY_AFTER, 1.into());
        }
        if matches!(self, Self::Unreachable(_) | Self::ConnectTimeout) {
            response.extensions_mut().insert(UpstreamIsDown);
        }
        response
    }
}

/// It goes to the client and to standard error, so it holds nothing of the request or the answer.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotForwardable => "only a request for a path can be forwarded",
            Self::TooManyConnections => "the proxy has as many connections as it may",
            Self::UploadStalled => "the rest of the request's body did not come in time",
            Self::UploadBroke => "the request's body could not be read",
            Self::UnaskedUpgrade => "the upstream switched to a protocol that was not asked for",
            Self::ConnectTimeout => "the upstream did not accept a connection in time",
            Self::FirstByteTimeout => "the upstream did not begin its answer in time",
            Self::SilenceTimeout => "the upstream was silent for too long",
            Self::Unreachable(cause) => return write!(f, "cannot reach the upstream: {cause}"),
            Self::UpstreamBroke(cause) => {
                return write!(f, "the connection to the upstream broke: {cause}");
            }
        })
    }
}

impl std::error::Error for Failure {}

/// An error of the upstream's connection, whose cause may be the client's upload.
impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Self {
        let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref());
        match cause {
            Some(Self::UploadStalled) => Self::UploadStalled,
            Some(Self::UploadBroke) => Self::UploadBroke,
            _ => Self::UpstreamBroke(error),
        }
    }
}
