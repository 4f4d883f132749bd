use std::task::{Context, Poll};
use std::time::Duration;

use goodput::RequestHandle;

use super::Plan;
use crate::attempt::{Attempt, Opening, Reading, Source};

/// Starts the attempt with the given number.
pub(crate) type Primary<'a, T, E> = Box<dyn FnMut(usize) -> Source<'a, T, E> + Send + 'a>;

/// The primary's attempts, until one of them is chosen. Dropping the race drops the rest.
pub(crate) struct Race<'a, T, E> {
    primary: Primary<'a, T, E>,
    plan: Option<Plan>,
    first: Option<Attempt<'a, T, E>>,
    hedge: Option<Attempt<'a, T, E>>,
    /// What stands if no running attempt does better.
    ended: Option<(Opening, Attempt<'a, T, E>)>,
}

impl<'a, T, E> Race<'a, T, E> {
    pub(crate) fn start(mut primary: Primary<'a, T, E>, plan: Option<Plan>) -> Self {
        Self {
            first: Some(Attempt::new(primary(0))),
            primary,
            plan,
            hedge: None,
            ended: None,
        }
    }

    pub(crate) fn hedge_after(&self) -> Option<Duration> {
        self.plan.as_ref()?.wait
    }

    /// Starts the hedge, if the budget allows. There is no second chance: by then it would be late.
    pub(crate) fn start_hedge(&mut self, request: &RequestHandle) {
        self.hedge = self.second_attempt();
        if self.hedge.is_some() {
            request.add_hedge();
        }
    }

    /// Waits for an attempt to produce output, or for all of them to end without any.
    pub(crate) fn poll_winner(
        &mut self,
        request: &RequestHandle,
        reading: &Reading<'a, T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<(Opening, Attempt<'a, T, E>)> {
        loop {
            for (lane, is_hedge) in [(&mut self.first, false), (&mut self.hedge, true)] {
                let Some((opening, attempt)) = poll_lane(lane, reading, cx) else {
                    continue;
                };
                if opening.is_decisive() {
                    if is_hedge && opening == Opening::Output {
                        request.set_hedge_won();
                    }
                    return Poll::Ready((opening, attempt));
                }
                // An empty answer is still better than an error.
                if !matches!(self.ended, Some((Opening::Empty, _))) {
                    self.ended = Some((opening, attempt));
                }
            }
            if self.first.is_some() || self.hedge.is_some() {
                return Poll::Pending;
            }
            if matches!(self.ended, Some((Opening::Failed, _))) {
                self.first = self.second_attempt();
            }
            if self.first.is_none() {
                return self.ended.take().map_or(Poll::Pending, Poll::Ready);
            }
            request.add_retry();
        }
    }

    fn second_attempt(&mut self) -> Option<Attempt<'a, T, E>> {
        let affordable = self.plan.take()?.ticket.redeem();
        affordable.then(|| Attempt::new((self.primary)(1)))
    }
}

/// Takes the attempt out of its lane once its opening is known.
fn poll_lane<'a, T, E>(
    lane: &mut Option<Attempt<'a, T, E>>,
    reading: &Reading<'a, T, E>,
    cx: &mut Context<'_>,
) -> Option<(Opening, Attempt<'a, T, E>)> {
    match lane.as_mut()?.poll_opening(reading, cx) {
        Poll::Ready(opening) => Some((opening, lane.take()?)),
        Poll::Pending => None,
    }
}
