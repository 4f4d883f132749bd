//! Whether a stream's text is cut into chunks where a tokenizer would cut it.
//!
//! A gateway that smooths a stream sends slices of a few characters. They are shorter than tokens, and
//! so come faster than the engine makes those.

use crate::model::content::{Packing, begins_unspaced};

/// No tokenizer with words of the language gives so many different single characters in a row.
const SPELT_OUT_FROM: u8 = 10;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cuts {
    /// The chunks that began where a token seldom does.
    pub(super) odd: u16,
    last_byte: u8,
    /// How often a single character has followed a different one, since the last longer chunk.
    spelt: u8,
}

impl Cuts {
    #[inline]
    pub(super) fn note(&mut self, chunk: Packing) {
        self.spelt = match chunk.is_one_character {
            true => (self.spelt).saturating_add((chunk.last_byte != self.last_byte).into()),
            false => 0,
        };
        let is_letter = chunk.first_byte.is_ascii_alphabetic() || !chunk.first_byte.is_ascii();
        // A token takes the space before its word with it.
        let lost_its_space = self.last_byte == b' ' && !begins_unspaced(chunk.first_byte);
        let is_odd = is_letter && (lost_its_space || self.spelt >= SPELT_OUT_FROM);
        self.odd = self.odd.saturating_add(is_odd.into());
        self.last_byte = chunk.last_byte;
    }
}
