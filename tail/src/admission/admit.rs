use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;
use std::{fmt, thread};

use goodput::{Outcome, RequestHandle, StageGuard, stage};
use tokio::time::Instant;

use super::control::{Reason, Ticket};
use super::shared_controller::SharedController;
use super::{Permit, Refused};
use crate::alarm::Alarm;

/// Nothing tells the controller of a first token or a passed deadline, so those who wait make it look.
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// A request's place in the queue, from [`Admission::admit`](crate::Admission::admit).
///
/// Await it on tokio, [`wait`](Self::wait) for it on a thread, or [`check`](Self::check) it from a
/// loop. Dropping it leaves the queue.
///
/// # Panics
///
/// Like any tokio timer, when it is awaited outside a tokio runtime with time enabled and has to wait.
#[must_use = "dropping it leaves the queue"]
pub struct Admit {
    controller: Arc<SharedController>,
    request: RequestHandle,
    /// Gone once the answer has been given.
    place: Option<(Ticket, StageGuard)>,
    alarm: Alarm,
}

impl Admit {
    pub(super) fn new(
        controller: Arc<SharedController>,
        request: &RequestHandle,
        ticket: Option<Ticket>,
    ) -> Self {
        Self {
            place: ticket.map(|ticket| (ticket, request.stage(stage::QUEUE))),
            controller,
            request: request.clone(),
            alarm: Alarm::default(),
        }
    }

    /// Gives the permit or the refusal if the request has been decided. It does not wait, and needs
    /// no runtime.
    ///
    /// It is for a decode loop, which checks its waiting requests before each step. The decision is
    /// given only once, and later calls return `Pending`.
    pub fn check(&mut self) -> Poll<Result<Permit, Refused>> {
        self.answer(None)
    }

    /// Blocks the thread until the request is admitted or refused. It needs no runtime.
    ///
    /// # Errors
    ///
    /// If the request is refused, or if [`check`](Self::check) has already given the decision.
    pub fn wait(mut self) -> Result<Permit, Refused> {
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        while self.place.is_some() {
            if let Poll::Ready(answer) = self.answer(Some(&waker)) {
                return answer;
            }
            thread::park_timeout(LOOK_EVERY);
        }
        Err(Refused::new(Reason::Expired, None))
    }

    fn answer(&mut self, waker: Option<&Waker>) -> Poll<Result<Permit, Refused>> {
        let Some((ticket, _)) = self.place else {
            return Poll::Pending;
        };
        let answer = ready!(self.controller.poll(ticket, waker));
        self.place = None;
        if answer.is_err() {
            self.request.set_outcome(Outcome::Rejected);
        }
        let permit = |stream| Permit::new(Arc::clone(&self.controller), &self.request, stream);
        Poll::Ready(answer.map(permit))
    }
}

impl Future for Admit {
    type Output = Result<Permit, Refused>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = self.answer(Some(cx.waker()));
        if self.place.is_some() {
            self.alarm.wake_by(Instant::now() + LOOK_EVERY, cx);
        }
        answer
    }
}

impl Drop for Admit {
    fn drop(&mut self) {
        if let Some((ticket, _)) = self.place.take() {
            self.controller.leave(ticket);
        }
    }
}

impl fmt::Debug for Admit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admit")
            .field("request", &self.request)
            .field("answered", &self.place.is_none())
            .finish_non_exhaustive()
    }
}

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
