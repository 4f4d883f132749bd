//! What some requests asked of a server, in sum.

use std::array;

use goodput::Record;

use super::row::turn_of;

/// Each array is in the order of `NAMES`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    pub(super) sums: [f64; 3],
    squares: [f64; 3],
    conversations: f64,
}

impl Work {
    pub(super) const NAMES: [&str; 3] = ["arrivals", "prompt tokens", "output tokens"];

    pub(super) fn add(&mut self, record: &Record) {
        let amounts = [Some(1), record.input_tokens, record.output_tokens];
        let sums = amounts.map(|it| it.unwrap_or(0) as f64);
        *self = self.with(&Self {
            sums,
            squares: sums.map(|it| it * it),
            conversations: turn_of(record).is_none_or(|turn| turn <= 1).into(),
        });
    }

    pub(super) fn with(self, other: &Self) -> Self {
        Self {
            sums: array::from_fn(|it| self.sums[it] + other.sums[it]),
            squares: array::from_fn(|it| self.squares[it] + other.squares[it]),
            conversations: self.conversations + other.conversations,
        }
    }

    pub(super) fn requests(&self) -> f64 {
        self.sums[0]
    }

    /// The standard error of a sum, if conversations begin at random.
    pub(super) fn error(&self, place: usize) -> f64 {
        (self.squares[place] * self.requests() / self.conversations.max(1.0)).sqrt()
    }
}
