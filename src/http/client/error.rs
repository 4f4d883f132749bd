//! What a client's error means for its request.

use std::any::Any;
use std::error::Error;
use std::{io, iter};

use http::StatusCode;

use crate::http::tap::outcome_of_status;
use crate::{Outcome, RequestHandle};

pub(super) type BoxError = Box<dyn Error + Send + Sync>;

/// The outcome of a call that ended in `error` before it had a response.
pub(super) fn outcome_of_error(request: &RequestHandle, error: &(dyn Error + 'static)) -> Outcome {
    let refused = |error: &io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if causes(error).any(|cause| cause.downcast_ref().is_some_and(refused)) {
        request.note_refused_connection();
    }
    let Some(status) = causes(error).find_map(status_in) else {
        return outcome_of_breakdown(error);
    };
    request.set_status(status.as_u16());
    outcome_of_status(request, status)
        .filter(|&outcome| outcome != Outcome::Completed)
        .unwrap_or(Outcome::Failed)
}

/// Looks inside the error types that clients use. `BoxError` is no `Error`, so no bound fits all.
pub(super) fn as_error(error: &dyn Any) -> Option<&(dyn Error + 'static)> {
    #[cfg(feature = "reqwest-0_13")]
    if let Some(error) = error.downcast_ref::<reqwest::Error>() {
        return Some(error);
    }
    if let Some(error) = error.downcast_ref::<io::Error>() {
        return Some(error);
    }
    Some(&**error.downcast_ref::<BoxError>()?)
}

/// Tells a deadline and load shedding from other failures. All three are misses.
pub(super) fn outcome_of_breakdown(error: &(dyn Error + 'static)) -> Outcome {
    let timed_out = |error: &io::Error| error.kind() == io::ErrorKind::TimedOut;
    if causes(error).any(|cause| cause.downcast_ref().is_some_and(timed_out)) {
        return Outcome::TimedOut;
    }
    // tower, tokio, hyper and reqwest each have their own type for this, and some are private. Only
    // the innermost cause is read, since the outer ones quote URLs.
    let message = causes(error).last().unwrap_or(error).to_string();
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    if says(&["timed out", "timeout", "deadline has elapsed"]) {
        Outcome::TimedOut
    } else if says(&["service overloaded"]) {
        Outcome::Rejected
    } else {
        Outcome::Failed
    }
}

/// The status of a response that a layer further in has turned into an error.
#[cfg_attr(not(feature = "reqwest-0_13"), allow(unused_variables))]
fn status_in(error: &(dyn Error + 'static)) -> Option<StatusCode> {
    #[cfg(feature = "async-openai-0_43")]
    if let Some(async_openai::error::OpenAIError::ApiError(error)) = error.downcast_ref() {
        return Some(error.status_code);
    }
    #[cfg(feature = "reqwest-middleware-0_5")]
    if let Some(error) = error.downcast_ref::<reqwest_middleware::Error>() {
        return error.status();
    }
    #[cfg(feature = "reqwest-0_13")]
    if let Some(error) = error.downcast_ref::<reqwest::Error>() {
        return error.status();
    }
    None
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}
