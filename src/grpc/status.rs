//! What a gRPC status or deadline means for a request.

use std::error::Error;
use std::time::Duration;

use tonic::metadata::MetadataMap;
use tonic::{Code, Status, TimeoutExpired};

/// The HTTP status that stands for `status`, so that one vocabulary serves both protocols.
pub(super) fn http_status(status: &Status) -> u16 {
    // Only a status that tonic has made here, from an error of the transport, has a source.
    let is_local = status.source().is_some();
    match status.code() {
        // tonic reports its own timeouts, on either side, as cancellations.
        Code::Cancelled if status.message() == TimeoutExpired(()).to_string() => 504,
        Code::Cancelled | Code::Unavailable if is_local => 502,
        Code::OutOfRange if is_answer_too_large(status) => 502,
        Code::InvalidArgument | Code::OutOfRange => 400,
        Code::Unauthenticated => 401,
        Code::PermissionDenied => 403,
        Code::NotFound => 404,
        Code::AlreadyExists => 409,
        Code::ResourceExhausted => 429,
        Code::Cancelled => 499,
        Code::Unimplemented => 501,
        Code::Unavailable => 503,
        Code::DeadlineExceeded => 504,
        // Google's APIs give the last two a 4xx, but both speak of the server's state, and a 4xx
        // would leave the SLO. `Ok` in an error is no evidence of an answer.
        Code::Ok
        | Code::Unknown
        | Code::Internal
        | Code::DataLoss
        | Code::Aborted
        | Code::FailedPrecondition => 500,
    }
}

/// tonic says the same of a request that its server cannot take, but that comes with headers.
fn is_answer_too_large(status: &Status) -> bool {
    status.message().contains("message length too large") && status.metadata().is_empty()
}

/// The `grpc-timeout` header: up to eight digits and a unit.
pub(super) fn timeout(metadata: &MetadataMap) -> Option<Duration> {
    let text = metadata.get("grpc-timeout")?.to_str().ok()?;
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}
