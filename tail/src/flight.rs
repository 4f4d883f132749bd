//! A call under way: where the race, the deadlines and the breaker's trial meet.

use std::task::{Context, Poll};

use goodput::{Outcome, RequestHandle};
use tokio::time::Instant;

use crate::alarm::Alarm;
use crate::attempt::{Attempt, Event, Opening, Reading, Source};
use crate::breaker::Trial;
use crate::hedge::{Primary, Race};
use crate::progress::Progress;
use crate::timeouts::{Expiry, Schedule, Severity};
use crate::{Breaker, Deadline, Error, Hedge, Timeouts};

type Fallback<'a, T, E> = Box<dyn FnOnce() -> Source<'a, T, E> + Send + 'a>;
type Closing<'a, T> = Box<dyn FnOnce(Deadline) -> T + Send + 'a>;
type Item<T, E> = Result<T, Error<E>>;

pub(crate) struct Setup<'a, T, E> {
    pub(crate) request: RequestHandle,
    pub(crate) primary: Primary<'a, T, E>,
    pub(crate) fallback: Option<Fallback<'a, T, E>>,
    pub(crate) closing: Option<Closing<'a, T>>,
    pub(crate) reading: Reading<'a, T, E>,
    pub(crate) hedge: Option<Hedge>,
    pub(crate) timeouts: Timeouts,
    pub(crate) breaker: Option<Breaker>,
}

pub(crate) struct Flight<'a, T, E> {
    phase: Phase<'a, T, E>,
    request: RequestHandle,
    reading: Reading<'a, T, E>,
    /// Gone once an attempt is chosen, so that two attempts' items cannot mix.
    fallback: Option<Fallback<'a, T, E>>,
    closing: Option<Closing<'a, T>>,
    schedule: Schedule,
    progress: Progress,
    /// Present while the breaker awaits a judgement of the primary.
    trial: Option<Trial>,
    alarm: Alarm,
    /// An item has been passed on after the first-answer deadline.
    passed_ttfa: bool,
}

enum Phase<'a, T, E> {
    /// Nothing has been sent, and another attempt could still take over.
    Racing(Race<'a, T, E>),
    Streaming(Attempt<'a, T, E>),
    /// Only the last item, if any, is left.
    Ending(Option<Item<T, E>>),
    Over,
}

impl<'a, T, E> Flight<'a, T, E> {
    pub(crate) fn start(mut setup: Setup<'a, T, E>) -> Self {
        let now = Instant::now();
        let mut flight = Self {
            phase: Phase::Over,
            schedule: Schedule::new(setup.timeouts, now, setup.request.elapsed()),
            progress: Progress::new(&setup.request, now),
            request: setup.request,
            reading: setup.reading,
            fallback: setup.fallback,
            closing: setup.closing,
            trial: None,
            alarm: Alarm::default(),
            passed_ttfa: false,
        };
        if let Some(expiry) = flight.expired(now) {
            flight.expire(expiry, now);
            return flight;
        }
        if let Some(breaker) = setup.breaker {
            flight.trial = breaker.admit(now);
            if flight.trial.is_none() {
                if !flight.fall_back(now) {
                    flight.end_as(Outcome::Rejected, Some(Err(Error::BreakerOpen)));
                }
                return flight;
            }
        }
        let plan = setup.hedge.map(|hedge| hedge.plan(&flight.request));
        flight.phase = if plan.is_some() || flight.fallback.is_some() {
            Phase::Racing(Race::start(setup.primary, plan))
        } else {
            Phase::Streaming(Attempt::new((setup.primary)(0)))
        };
        flight
    }

    pub(crate) fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over)
    }

    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Item<T, E>>> {
        self.progress.follow(&self.request);
        loop {
            // Attempts are polled before the clock is read: what has already come is not late.
            match &mut self.phase {
                Phase::Racing(race) => {
                    if let Poll::Ready((opening, attempt)) =
                        race.poll_winner(&self.request, &self.reading, cx)
                    {
                        self.choose(opening, attempt);
                        continue;
                    }
                }
                Phase::Streaming(attempt) => {
                    if let Poll::Ready(event) = attempt.poll_event(&self.reading, cx) {
                        let backlog = attempt.has_backlog();
                        match self.receive(event, backlog) {
                            Some(item) => return Poll::Ready(Some(Ok(item))),
                            None => continue,
                        }
                    }
                }
                Phase::Ending(last) => {
                    let last = last.take();
                    self.phase = Phase::Over;
                    return Poll::Ready(last);
                }
                Phase::Over => return Poll::Ready(None),
            }
            if self.poll_timers(cx).is_pending() {
                return Poll::Pending;
            }
        }
    }

    fn choose(&mut self, opening: Opening, attempt: Attempt<'a, T, E>) {
        if opening == Opening::Failed && self.fallback.is_some() {
            let now = Instant::now();
            self.blame_primary(now);
            self.fall_back(now);
        } else {
            self.fallback = None;
            self.phase = Phase::Streaming(attempt);
        }
    }

    /// Returns the item to pass on, or ends the call.
    fn receive(&mut self, event: Event<T, E>, backlog: bool) -> Option<T> {
        let now = self.now();
        self.watch_primary(now);
        let item = match event {
            Event::Output(item) => {
                self.progress.output(now);
                if let Some(trial) = &mut self.trial {
                    trial.output(now);
                }
                item
            }
            Event::Other(item) => item,
            // An error in the middle of an answer is not the caller's mistake.
            Event::Invalid(error) if self.progress.outputs == 0 => {
                self.excuse_primary(now);
                self.end_as(Outcome::Invalid, Some(Err(Error::Upstream(error))));
                return None;
            }
            Event::Failed(error) | Event::Invalid(error) => {
                self.blame_primary(now);
                self.phase = Phase::Ending(Some(Err(Error::Upstream(error))));
                return None;
            }
            Event::End => {
                self.phase = Phase::Ending(None);
                return None;
            }
        };
        // An upstream that is always ready never reaches the timers.
        if let Some(expiry) = self.expired(now).filter(|due| due.at < now && !backlog) {
            // Only the tracker can tell whether this item begins the answer, so one is let through.
            let may_be_answer = expiry.deadline == Deadline::Ttfa
                && !std::mem::replace(&mut self.passed_ttfa, true);
            if !may_be_answer {
                self.expire(expiry, now);
                return None;
            }
        }
        self.progress.hand_over(now);
        Some(item)
    }

    /// The time, with the pauses up to it taken into account.
    fn now(&mut self) -> Instant {
        let now = Instant::now();
        self.progress.follow(&self.request);
        now
    }

    /// Acts on whatever is due while the attempts are silent. Ready if the phase needs a new poll.
    fn poll_timers(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let now = self.now();
        self.watch_primary(now);
        let expiry = self.schedule.next(&self.progress);
        if let Some(expiry) = expiry.filter(|expiry| expiry.at <= now) {
            self.expire(expiry, now);
            return Poll::Ready(());
        }
        let mut hedge_due = None;
        if let Phase::Racing(race) = &mut self.phase {
            hedge_due = (race.hedge_after()).and_then(|wait| self.progress.reaches(wait));
            if hedge_due.is_some_and(|due| due <= now) {
                race.start_hedge(&self.request);
                return Poll::Ready(());
            }
        }
        let timers = [expiry.map(|expiry| expiry.at), hedge_due, self.miss_due()];
        if let Some(due) = timers.into_iter().flatten().min() {
            self.alarm.wake_by(due, cx);
        }
        Poll::Pending
    }

    fn expired(&self, now: Instant) -> Option<Expiry> {
        let next = self.schedule.next(&self.progress);
        next.filter(|expiry| expiry.at <= now)
    }

    fn expire(&mut self, expiry: Expiry, now: Instant) {
        if expiry.deadline == Deadline::E2e && self.progress.was_held_up(now) {
            self.excuse_primary(now);
        } else {
            self.blame_primary(now);
        }
        let last = match expiry.severity {
            Severity::Hard => Some(Err(Error::TimedOut(expiry.deadline))),
            Severity::Soft if self.fall_back(now) => return,
            Severity::Soft => self.closing.take().map(|last| Ok(last(expiry.deadline))),
        };
        self.end_as(Outcome::TimedOut, last);
    }

    /// Switches to the fallback, if that is still possible.
    fn fall_back(&mut self, now: Instant) -> bool {
        let Some(fallback) = self.fallback.take() else {
            return false;
        };
        // The primary goes first: it may hold a slot that the fallback needs.
        self.phase = Phase::Over;
        self.progress = Progress::new(&self.request, now);
        self.schedule.restart_for_fallback(now);
        match self.expired(now) {
            Some(expiry) => self.expire(expiry, now),
            None => {
                self.request.set_fallback();
                self.phase = Phase::Streaming(Attempt::new(fallback()));
            }
        }
        true
    }

    fn end_as(&mut self, outcome: Outcome, last: Option<Item<T, E>>) {
        self.request.set_outcome(outcome);
        // Whatever comes last is ours, and must not be timed as a token.
        self.request.end_output();
        self.phase = Phase::Ending(last);
    }

    fn miss_due(&self) -> Option<Instant> {
        self.trial.as_ref()?.miss_due(&self.progress)
    }

    fn watch_primary(&mut self, now: Instant) {
        if self.miss_due().is_some_and(|due| due <= now) {
            self.blame_primary(now);
        }
    }

    fn blame_primary(&mut self, now: Instant) {
        if let Some(trial) = self.trial.take() {
            trial.miss(now);
        }
    }

    fn excuse_primary(&mut self, now: Instant) {
        if let Some(trial) = self.trial.take() {
            trial.void(now);
        }
    }
}

impl<T, E> Drop for Flight<'_, T, E> {
    /// The trial waits until now because the tracker, which wraps the call, settles after its end.
    fn drop(&mut self) {
        if let Some(trial) = self.trial.take() {
            let record = self.request.settled().map(|settled| settled.record());
            trial.conclude(&self.progress, self.is_over(), record);
        }
    }
}
