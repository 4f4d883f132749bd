//! Puts rows that are roughly in order into order, in bounded memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::fields::Entry;

/// A log is in order of ending, so a request stands as many rows late as ended while it ran.
/// This is enough for 1,000 requests a second, of which the longest takes four minutes.
pub const MAX_ROWS: usize = 250_000;
const MAX_PREFIX_IDS: usize = 4_000_000;

/// The fields are in the order in which rows are compared.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Waiting {
    time: u64,
    /// Rows of the same time keep the order of the file.
    sequence: u64,
    pub line: u64,
    pub entry: Entry,
}

pub struct Window {
    rows: BinaryHeap<Reverse<Waiting>>,
    max_rows: usize,
    prefix_ids: usize,
    pushed: u64,
}

impl Window {
    pub fn new(max_rows: usize) -> Self {
        Self {
            rows: BinaryHeap::new(),
            max_rows,
            prefix_ids: 0,
            pushed: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= self.max_rows || self.prefix_ids >= MAX_PREFIX_IDS
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn push(&mut self, entry: Entry, line: u64) {
        self.prefix_ids += entry.prefix_ids.len();
        self.pushed += 1;
        self.rows.push(Reverse(Waiting {
            time: entry.time,
            sequence: self.pushed,
            line,
            entry,
        }));
    }

    pub fn pop_earliest(&mut self) -> Option<Waiting> {
        let Reverse(earliest) = self.rows.pop()?;
        self.prefix_ids -= earliest.entry.prefix_ids.len();
        Some(earliest)
    }
}
