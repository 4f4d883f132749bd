//! Recognises a chunk by its likeness to the one before.
//!
//! Most events repeat the previous one except for the text, a counter or some padding. A reading
//! rests only on an event's structure, on which strings are empty and on the values that the
//! dialect asked for. So bytes that differ from a parsed chunk only inside its other values, and
//! are valid there, are a chunk too, and need neither framing nor parsing.

use std::ops::Range;

use super::Event;
use super::framing::Fields;
use super::json::{Document, Kind};
use super::lex::{closing_quote, number_end};

/// Bounds what an open stream holds on to.
const MAX_LEN: usize = 2048;

#[derive(Debug, Default)]
pub(super) struct Template {
    /// The chunk with its framing; empty before the first one.
    bytes: Vec<u8>,
    holes: Vec<Hole>,
    name: Range<usize>,
    data: Range<usize>,
}

/// A part of the template that may differ.
#[derive(Clone, Copy, Debug)]
struct Hole {
    start: u16,
    end: u16,
    filling: Filling,
}

#[derive(Clone, Copy, Debug)]
enum Filling {
    Text,
    Number,
    Spaces,
}

impl Template {
    /// Keeps `frame`, a chunk that told nothing else. `document` is its data, already read.
    pub(super) fn learn(&mut self, frame: &[u8], fields: &Fields<'_>, document: &Document<'_>) {
        let Some((name, data)) = fields.ranges() else {
            return;
        };
        let Some(members) = fields.event().data.strip_suffix(b"}") else {
            return;
        };
        if frame.len() > MAX_LEN {
            return;
        }
        let hole = |range: Range<usize>, filling| Hole {
            start: (data.start + range.start) as u16,
            end: (data.start + range.end) as u16,
            filling,
        };
        self.holes.clear();
        self.holes.reserve(16);
        for (kind, range) in document
            .unread_values()
            .filter(|(_, range)| !range.is_empty())
        {
            let filling = if kind == Kind::String {
                Filling::Text
            } else {
                Filling::Number
            };
            self.holes.push(hole(range, filling));
        }
        // Anthropic pads each event before its last brace.
        let padding = members
            .iter()
            .rev()
            .take_while(|&&byte| byte == b' ')
            .count();
        self.holes.push(hole(
            members.len() - padding..members.len(),
            Filling::Spaces,
        ));
        self.bytes.clear();
        self.bytes.extend_from_slice(frame);
        (self.name, self.data) = (name, data);
    }

    /// The event at the start of `input` and its length with framing, if it is such a chunk.
    #[inline]
    pub(super) fn recognise<'a>(&self, input: &'a [u8]) -> Option<(Event<'a>, usize)> {
        let len = self.matched_len(input)?;
        let framing_after_data = self.bytes.len() - self.data.end;
        let event = Event {
            name: input.get(self.name.clone())?,
            data: input.get(self.data.start..len - framing_after_data)?,
        };
        Some((event, len))
    }

    fn matched_len(&self, input: &[u8]) -> Option<usize> {
        if self.bytes.is_empty() {
            return None;
        }
        let mut holes = self.holes.iter();
        let (mut ours, mut theirs) = (0, 0);
        loop {
            let same = common_prefix(self.bytes.get(ours..)?, input.get(theirs..)?);
            let difference = ours + same;
            if difference == self.bytes.len() {
                return Some(theirs + same);
            }
            // A longer value first differs at the byte after the hole.
            let hole = holes.find(|hole| difference <= usize::from(hole.end))?;
            if difference < usize::from(hole.start) {
                return None;
            }
            let start = theirs + usize::from(hole.start).checked_sub(ours)?;
            theirs = match hole.filling {
                Filling::Text => closing_quote(input, start).filter(|&end| end > start)?,
                Filling::Number => number_end(input, start)?,
                Filling::Spaces => {
                    start + input.get(start..)?.iter().position(|&byte| byte != b' ')?
                }
            };
            ours = usize::from(hole.end);
        }
    }
}

#[inline]
fn common_prefix(left: &[u8], right: &[u8]) -> usize {
    let mut same = 0;
    for (left, right) in left.as_chunks().0.iter().zip(right.as_chunks().0) {
        let difference = u128::from_le_bytes(*left) ^ u128::from_le_bytes(*right);
        if difference != 0 {
            return same + difference.trailing_zeros() as usize / 8;
        }
        same += 16;
    }
    let tails = left.iter().skip(same).zip(right.iter().skip(same));
    same + tails.take_while(|(left, right)| left == right).count()
}
