//! The state of each choice of an answer, and what their finish reasons come to.

use crate::Finish;
use crate::model::think::Place;

/// Choices past this share the last one's state.
const MAX_CHOICES: u64 = 1024;

/// One `T` for each choice. Nearly every answer has one choice, which then needs no allocation.
#[derive(Debug, Default)]
pub(super) struct PerChoice<T> {
    first: T,
    others: Vec<T>,
}

impl<T: Default> PerChoice<T> {
    #[inline]
    pub(super) fn get_mut(&mut self, index: u64) -> &mut T {
        let Some(other) = (index.min(MAX_CHOICES - 1) as usize).checked_sub(1) else {
            return &mut self.first;
        };
        if self.others.len() <= other {
            self.others.resize_with(other + 1, T::default);
        }
        self.others.get_mut(other).unwrap_or(&mut self.first)
    }

    fn iter(&self) -> impl Iterator<Item = &T> {
        std::iter::once(&self.first).chain(&self.others)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Unseen,
    Open,
    Finished(Option<Finish>),
}

#[derive(Debug, Default)]
struct Choice {
    state: State,
    /// Where its text stands among think tags, once it has any text.
    place: Option<Place>,
    tokens: u32,
}

#[derive(Debug, Default)]
pub(super) struct Choices {
    each: PerChoice<Choice>,
    tokens: u64,
    seen: u16,
    finished: u16,
    expected: u16,
}

impl Choices {
    pub(super) fn expect(&mut self, choices: u64) {
        self.expected = choices.min(MAX_CHOICES) as u16;
    }

    #[inline]
    pub(super) fn open(&mut self, index: u64) {
        let state = &mut self.each.get_mut(index).state;
        if *state == State::Unseen {
            *state = State::Open;
            self.seen += 1;
        }
    }

    /// Takes back the choice's finish reason, if it has one.
    pub(super) fn reopen(&mut self, index: u64) {
        self.open(index);
        let before = std::mem::replace(&mut self.each.get_mut(index).state, State::Open);
        self.finished -= u16::from(before != State::Open);
    }

    /// A later reason for the same choice replaces an earlier one.
    pub(super) fn finish(&mut self, index: u64, finish: Option<Finish>) {
        self.reopen(index);
        self.each.get_mut(index).state = State::Finished(finish);
        self.finished += 1;
    }

    pub(super) fn place(&mut self, index: u64) -> &mut Option<Place> {
        &mut self.each.get_mut(index).place
    }

    /// Notes one choice's running count of tokens, and returns the total of all choices.
    pub(super) fn total_with(&mut self, index: u64, tokens: u64) -> u64 {
        let tokens = u32::try_from(tokens).unwrap_or(u32::MAX);
        let before = std::mem::replace(&mut self.each.get_mut(index).tokens, tokens);
        self.tokens = self.tokens - u64::from(before) + u64::from(tokens);
        self.tokens
    }

    pub(super) fn seen(&self) -> u64 {
        self.seen.into()
    }

    pub(super) fn any_finished(&self) -> bool {
        self.finished > 0
    }

    pub(super) fn all_finished(&self) -> bool {
        self.finished >= self.seen.max(self.expected).max(1)
    }

    /// The worst finish of any choice. One that gave no reason is worse than one that stopped.
    pub(super) fn worst_finish(&self) -> Option<Finish> {
        let finishes = self.each.iter().filter_map(|choice| match choice.state {
            State::Unseen => None,
            State::Open => Some(None),
            State::Finished(finish) => Some(finish),
        });
        finishes.max_by_key(|&finish| severity(finish)).flatten()
    }
}

pub(super) fn severity(finish: Option<Finish>) -> u8 {
    match finish {
        Some(Finish::Stop) => 0,
        None => 1,
        Some(Finish::Other) => 2,
        Some(Finish::Length) => 3,
        Some(Finish::Filtered) => 4,
    }
}
