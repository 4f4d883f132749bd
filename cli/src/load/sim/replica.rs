//! One continuous-batching engine. Pure: time is passed in, as a distance from the start.

use std::collections::VecDeque;
use std::time::Duration;

use super::model::Model;
use crate::load::Shape;

/// Whoever waits for an answer.
pub trait Listener {
    /// The prompt has been read, after this long in the queue and this long in prefill. The first
    /// token follows at once.
    fn prefilled(&mut self, queue: Duration, prefill: Duration);

    fn token(&mut self);

    /// The last token has been given.
    fn done(self);

    /// Whether nobody waits any longer, so that the slot can be freed.
    fn has_left(&self) -> bool {
        false
    }
}

#[derive(Debug)]
struct Sequence<L> {
    listener: L,
    /// The tokens still to read and to write.
    left: Shape,
    arrived: Duration,
    admitted: Duration,
    decoding: bool,
}

#[derive(Debug)]
pub struct Replica<L> {
    waiting: VecDeque<Sequence<L>>,
    batch: Vec<Sequence<L>>,
}

impl<L: Listener> Replica<L> {
    pub fn new() -> Self {
        Self {
            waiting: VecDeque::new(),
            batch: Vec::new(),
        }
    }

    pub fn open_requests(&self) -> usize {
        self.waiting.len() + self.batch.len()
    }

    pub fn enqueue(&mut self, now: Duration, shape: Shape, listener: L) {
        self.waiting.push_back(Sequence {
            listener,
            left: shape,
            arrived: now,
            admitted: now,
            decoding: false,
        });
    }

    /// Fills the batch, first come first served, and gives the length of the step, if there is
    /// any work. A request leaves the queue when there is both a slot and prefill budget for it.
    pub fn begin_step(&mut self, now: Duration, model: &Model) -> Option<Duration> {
        self.batch.retain(|sequence| !sequence.listener.has_left());
        let budget = model.prefill_budget();
        let (mut decoding, mut prefill) = (0, 0);
        for sequence in &mut self.batch {
            decoding += u32::from(sequence.decoding);
            prefill += sequence.read_prompt(budget - prefill);
        }
        while prefill < budget && self.batch.len() < model.cap as usize {
            let Some(mut sequence) = self.waiting.pop_front() else {
                break;
            };
            if !sequence.listener.has_left() {
                sequence.admitted = now;
                prefill += sequence.read_prompt(budget - prefill);
                self.batch.push(sequence);
            }
        }
        (!self.batch.is_empty()).then(|| model.step(decoding, prefill))
    }

    /// Gives a token to every sequence whose prompt has been read, and counts those that ended.
    pub fn end_step(&mut self, now: Duration) -> usize {
        self.batch
            .extract_if(.., |sequence| sequence.write_token(now))
            .map(|sequence| sequence.listener.done())
            .count()
    }
}

impl<L: Listener> Sequence<L> {
    fn read_prompt(&mut self, budget: u32) -> u32 {
        let read = self.left.prompt.min(budget);
        self.left.prompt -= read;
        read
    }

    /// Returns whether the answer is now whole.
    fn write_token(&mut self, now: Duration) -> bool {
        if self.left.prompt > 0 {
            return false;
        }
        if !self.decoding {
            self.decoding = true;
            self.listener
                .prefilled(self.admitted - self.arrived, now - self.admitted);
        }
        self.listener.token();
        self.left.output = self.left.output.saturating_sub(1);
        self.left.output == 0
    }
}
