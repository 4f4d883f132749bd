use std::time::Duration;

use futures_core::Stream;
use tonic::{Request, Response, Status};

use super::CallStream;
use super::status::{http_status, timeout};
use crate::{Outcome, RequestHandle, Tracker};

/// The peer's timer starts before a handler does, so a deadline can strike a little early here: by
/// up to a tenth of its length, and by no more than this.
const MAX_DEADLINE_SKEW: Duration = Duration::from_millis(100);

/// One server-streaming call, on the server or on the client.
///
/// If the call, its future or its stream is dropped before the answer is whole, the request is
/// [`Outcome::Cancelled`]. If that happens at the call's deadline, it is [`Outcome::TimedOut`].
///
#[cfg_attr(not(doctest), doc = include_str!("samples/call.md"))]
#[derive(Debug)]
#[must_use = "dropping it settles its request as `cancelled`, which is a miss"]
pub struct Call {
    pub(super) tracker: Tracker,
    timeout: Option<Duration>,
    at_unmarked_end: Outcome,
    /// Stays set after a panic in the stream, which may be caught long before this is dropped.
    pub(super) is_polling: bool,
    pub(super) has_message: bool,
}

impl Call {
    /// Takes over `tracker`, and reads the deadline and the `traceparent` that `request` carries.
    ///
    /// The deadline is the header `grpc-timeout`. `Call` never enforces it, and tonic does so only
    /// until the stream begins.
    pub fn new<T>(tracker: Tracker, request: &Request<T>) -> Self {
        let traceparents = request.metadata().get_all("traceparent");
        tracker.handle().suggest_trace(traceparents);
        Self {
            tracker,
            timeout: timeout(request.metadata()),
            at_unmarked_end: Outcome::CutOff,
            is_polling: false,
            has_message: false,
        }
    }

    /// Declares a deadline that the request does not carry, such as tonic's `Server::timeout` or
    /// your own timer that drops the call.
    ///
    /// This does not end the call. It only lets a drop at that time be recorded as `timed_out`. If
    /// there are several deadlines, the shortest counts.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(self.timeout.map_or(timeout, |known| known.min(timeout)));
        self
    }

    /// Says that no message marks the end of the answer, so that the status `OK` completes it.
    pub fn without_end_marker(mut self) -> Self {
        self.at_unmarked_end = Outcome::Completed;
        self
    }

    /// The request's handle, to add its class, model or stages. Clone it to keep it.
    pub fn handle(&self) -> &RequestHandle {
        self.tracker.handle()
    }

    /// Awaits `response`, and shows each message of its stream to `observe`, which tells the
    /// tracker of tokens, usage and the finish reason.
    ///
    /// tonic sends `OK` whenever a handler's stream ends, even if the engine behind it has died. So
    /// a stream that ends with no [`Tracker::finish_reason`] is [`Outcome::CutOff`], unless the call
    /// is [`without_end_marker`](Self::without_end_marker).
    ///
    /// # Errors
    ///
    /// If `response` gives a status. The request is settled with the outcome of that status, and
    /// the status is returned unchanged.
    pub async fn track<S, T, F>(
        mut self,
        response: impl Future<Output = Result<Response<S>, Status>>,
        observe: F,
    ) -> Result<Response<CallStream<S, F>>, Status>
    where
        S: Stream<Item = Result<T, Status>>,
        F: FnMut(&T, &mut Tracker),
    {
        let response = response.await.inspect_err(|status| self.fail(status))?;
        Ok(response.map(|messages| CallStream::new(self, messages, observe)))
    }

    pub(super) fn fail(&mut self, status: &Status) {
        let (request, http_status) = (self.tracker.handle(), http_status(status));
        request.set_status(http_status);
        request.set_attribute("grpc_code", &format!("{:?}", status.code()));
        let outcome = match request.config().vocabulary().outcome_of(http_status) {
            Some(Outcome::Cancelled) if self.is_at_deadline() => Outcome::TimedOut,
            // An answer that has begun and then breaks is no mistake of the caller's.
            Some(Outcome::Invalid | Outcome::Unreadable) if self.has_message => Outcome::Failed,
            outcome => outcome.unwrap_or(Outcome::Failed),
        };
        self.tracker.end(outcome);
    }

    pub(super) fn end_of_stream(&mut self) {
        self.tracker.close_at_end(self.at_unmarked_end);
    }

    fn is_at_deadline(&self) -> bool {
        self.timeout.is_some_and(|timeout| {
            self.handle().elapsed() >= timeout - (timeout / 10).min(MAX_DEADLINE_SKEW)
        })
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.tracker.is_settled() {
            return;
        }
        let unfinished = if self.is_at_deadline() {
            Outcome::TimedOut
        } else {
            Outcome::Cancelled
        };
        self.tracker.close_on_drop(unfinished, self.is_polling);
    }
}
