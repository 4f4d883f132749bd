//! How the producer of a channel says that the answer is whole.

use std::sync::{Arc, Mutex};

use crate::support::lock::lock;
use crate::{Outcome, Tracker};

/// The producer's word that an answer is whole, from [`Tracked::until_vouched`].
///
/// If it is dropped without [`vouch`](Self::vouch), as in a panic or an early return, the request is
/// [`Outcome::CutOff`].
///
/// [`Tracked::until_vouched`]: super::Tracked::until_vouched
#[derive(Debug)]
#[must_use = "give it to the producer; dropping it makes the request `cut_off`"]
pub struct Voucher {
    meeting: Meeting,
    outcome: Outcome,
}

impl Voucher {
    pub(super) fn new(meeting: Meeting) -> Self {
        let outcome = Outcome::CutOff;
        Self { meeting, outcome }
    }

    /// Says that every token has been sent. It may come before or after the sender is dropped.
    pub fn vouch(mut self) {
        self.outcome = Outcome::Completed;
    }
}

impl Drop for Voucher {
    fn drop(&mut self) {
        self.meeting.arrive(Arrived::Producer(self.outcome));
    }
}

/// Where the source's end and the producer's word wait for each other. The later one settles.
#[derive(Debug, Clone, Default)]
pub(super) struct Meeting(Arc<Mutex<Option<Arrived>>>);

#[derive(Debug)]
pub(super) enum Arrived {
    Producer(Outcome),
    SourceEnd(Box<Tracker>),
}

impl Meeting {
    pub(super) fn has_lost_producer(&self) -> bool {
        matches!(*lock(&self.0), Some(Arrived::Producer(Outcome::CutOff)))
    }

    pub(super) fn arrive(&self, own: Arrived) {
        let mut waiting = lock(&self.0);
        let Some(other) = waiting.take() else {
            *waiting = Some(own);
            return;
        };
        drop(waiting);
        if let (Arrived::Producer(outcome), Arrived::SourceEnd(mut tracker))
        | (Arrived::SourceEnd(mut tracker), Arrived::Producer(outcome)) = (own, other)
        {
            tracker.close_at_end(outcome);
        }
    }
}
