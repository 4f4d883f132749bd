//! Whether a stream's text is cut into chunks where a tokenizer would cut it.
//!
//! A gateway that smooths a stream sends slices of a few characters. They are shorter than tokens, and
//! so come faster than the engine makes those.

use crate::model::content::Packing;

/// Tokens vary in length. Chunks do not if they keep theirs this many times for each change, and more.
const KEPT_FOR_EACH_CHANGE: i16 = 10;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cuts {
    /// The chunks that were cut as tokens seldom are.
    pub(super) odd: u16,
    evenness: i16,
    last_characters: u8,
    last_initial: u8,
    follows_space: bool,
}

impl Cuts {
    #[inline]
    pub(super) fn note(&mut self, chunk: Packing) {
        let step = match chunk.characters == self.last_characters {
            // A word that is only repeated keeps its length too.
            true => i16::from(chunk.initial != self.last_initial),
            false if self.last_characters == 0 => 0,
            false => -KEPT_FOR_EACH_CHANGE,
        };
        self.evenness = self.evenness.saturating_add(step);
        // Tokens of digits and of punctuation may well be even.
        let is_even = self.evenness >= KEPT_FOR_EACH_CHANGE && chunk.has_letter;
        let is_odd = is_even || chunk.runs_past_word || (self.follows_space && chunk.takes_a_space);
        self.odd = self.odd.saturating_add(is_odd.into());
        (self.last_characters, self.last_initial) = (chunk.characters, chunk.initial);
        self.follows_space = chunk.ends_in_space;
    }
}
