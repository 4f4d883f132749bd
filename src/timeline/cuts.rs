//! Whether a stream's text is cut into chunks where a tokenizer would cut it.
//!
//! A gateway that smooths a stream sends slices of a few characters. They are shorter than tokens, and
//! so come faster than the engine makes those.

use crate::model::content::Packing;

/// Tokens vary in length. Chunks do not if they keep theirs this many times for each change, and more.
const KEPT_FOR_EACH_CHANGE: i16 = 10;

/// An answer's longest tokens are rare. Its longest chunks are not if they are this many, and this share.
const COMMON: (u16, f64) = (8, 0.1);

/// They must also begin in this many ways, or they are a few words that the answer repeats.
const INITIALS: u32 = 4;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cuts {
    odd: u16,
    /// How many of the spelled chunks have `most_characters`.
    longest: u16,
    /// A bit for the `initial` of each, modulo 16.
    longest_initials: u16,
    most_characters: u8,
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
        if chunk.is_spelled && chunk.characters > self.most_characters {
            (self.most_characters, self.longest, self.longest_initials) = (chunk.characters, 0, 0);
        }
        if chunk.is_spelled && chunk.characters == self.most_characters {
            self.longest = self.longest.saturating_add(1);
            self.longest_initials |= 1 << (chunk.initial % 16);
        }
        // Tokens of digits and of punctuation may well be even.
        let is_even = self.evenness >= KEPT_FOR_EACH_CHANGE && chunk.has_letter;
        let is_odd = is_even || chunk.runs_past_word || (self.follows_space && chunk.takes_a_space);
        self.odd = self.odd.saturating_add(is_odd.into());
        (self.last_characters, self.last_initial) = (chunk.characters, chunk.initial);
        self.follows_space = chunk.ends_in_space;
    }

    /// How many of so many `chunks` were cut as tokens seldom are.
    pub(super) fn odd(&self, chunks: u64) -> f64 {
        let (least, share) = COMMON;
        let longest = f64::from(self.longest);
        let is_capped = self.longest >= least
            && longest > share * chunks as f64
            && self.longest_initials.count_ones() >= INITIALS;
        f64::from(self.odd) + if is_capped { longest } else { 0.0 }
    }
}
