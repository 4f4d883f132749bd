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
use super::output::Output;

const MAX_LEN: usize = 768;
const MAX_HOLES: usize = 24;

/// With what other text in it an event would be read as it was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    #[default]
    AnyText,
    /// Inside think tags, where a `<` may begin the closing one.
    TextWithoutTags,
    None,
}

/// What a parsed event tells about later ones.
#[derive(Debug)]
pub(super) struct Lesson {
    pub(super) output: Output,
    /// The text of a summary whose length counts.
    pub(super) summary: Range<usize>,
    pub(super) likeness: Likeness,
    /// Whether an earlier chunk would now be read otherwise.
    pub(super) changes_state: bool,
}

/// A chunk that was recognised.
#[derive(Debug)]
pub(super) struct Alike<'a> {
    pub(super) event: Event<'a>,
    /// With its framing.
    pub(super) len: usize,
    pub(super) output: Output,
    pub(super) summary_len: usize,
}

/// All of it is inline. Among a thousand streams each pointer to follow is a cache miss, which
/// costs more than the comparison.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Template {
    /// How much of `bytes` is the chunk with its framing; 0 before the first one.
    len: usize,
    hole_count: u8,
    output: Output,
    summary_len: u16,
    name: Range<usize>,
    data: Range<usize>,
    holes: [Hole; MAX_HOLES],
    bytes: [u8; MAX_LEN],
}

impl Default for Template {
    fn default() -> Self {
        let unused = Hole {
            start: 0,
            end: 0,
            filling: Filling::Text,
        };
        Self {
            len: 0,
            hole_count: 0,
            output: Output::None,
            summary_len: 0,
            name: 0..0,
            data: 0..0,
            holes: [unused; MAX_HOLES],
            bytes: [0; MAX_LEN],
        }
    }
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
    TextWithoutTags,
    Summary,
    Number,
    Spaces,
}

impl Template {
    pub(super) fn forget(&mut self) {
        self.len = 0;
    }

    /// Keeps the event if it is a chunk that told nothing else. `document` is its data, already read.
    pub(super) fn learn(&mut self, fields: &Fields<'_>, document: &Document<'_>, lesson: Lesson) {
        if lesson.changes_state {
            self.forget();
        }
        let frame = fields.frame();
        let text = match lesson.likeness {
            Likeness::AnyText => Filling::Text,
            // An event that has a summary too would need a hole of both kinds.
            Likeness::TextWithoutTags if lesson.summary.is_empty() && !may_hold_tag(frame) => {
                Filling::TextWithoutTags
            }
            Likeness::TextWithoutTags | Likeness::None => return,
        };
        let Some((name, data)) = fields.ranges() else {
            return;
        };
        let Some(members) = fields.event().data.strip_suffix(b"}") else {
            return;
        };
        let Some(bytes) = self.bytes.get_mut(..frame.len()) else {
            return;
        };
        bytes.copy_from_slice(frame);

        let values = document
            .unread_values()
            .filter(|(_, range)| !range.is_empty())
            .map(|(kind, range)| match kind {
                Kind::String if range == lesson.summary => (range, Filling::Summary),
                Kind::String => (range, text),
                _ => (range, Filling::Number),
            });
        // Anthropic pads each event before its last brace.
        let spaces = members
            .iter()
            .rev()
            .take_while(|&&byte| byte == b' ')
            .count();
        let padding = (members.len() - spaces..members.len(), Filling::Spaces);
        // A value for which there is no room must repeat exactly.
        self.hole_count = 0;
        for (hole, (range, filling)) in self.holes.iter_mut().zip(values.chain([padding])) {
            *hole = Hole {
                start: (data.start + range.start) as u16,
                end: (data.start + range.end) as u16,
                filling,
            };
            self.hole_count += 1;
        }
        (self.len, self.name, self.data) = (frame.len(), name, data);
        self.output = lesson.output;
        self.summary_len = lesson.summary.len() as u16;
    }

    /// The event at the start of `input`, if it is such a chunk.
    #[inline]
    pub(super) fn recognise<'a>(&self, input: &'a [u8]) -> Option<Alike<'a>> {
        let (len, summary_len) = self.matched_lens(input)?;
        let framing_after_data = self.len - self.data.end;
        let event = Event {
            name: input.get(self.name.clone())?,
            data: input.get(self.data.start..len - framing_after_data)?,
        };
        Some(Alike {
            event,
            len,
            output: self.output,
            summary_len,
        })
    }

    /// The length of the frame, and that of the summary in it.
    fn matched_lens(&self, input: &[u8]) -> Option<(usize, usize)> {
        let bytes = self
            .bytes
            .get(..self.len)
            .filter(|bytes| !bytes.is_empty())?;
        let mut holes = self.holes.get(..self.hole_count.into())?.iter();
        let (mut ours, mut theirs, mut summary_len) = (0, 0, self.summary_len.into());
        loop {
            let same = common_prefix(bytes.get(ours..)?, input.get(theirs..)?);
            let difference = ours + same;
            if difference == bytes.len() {
                return Some((theirs + same, summary_len));
            }
            // A longer value first differs at the byte after the hole.
            let hole = holes.find(|hole| difference <= usize::from(hole.end))?;
            if difference < usize::from(hole.start) {
                return None;
            }
            let start = theirs + usize::from(hole.start).checked_sub(ours)?;
            let text_end = || closing_quote(input, start).filter(|&end| end > start);
            theirs = match hole.filling {
                Filling::Text => text_end()?,
                Filling::TextWithoutTags => {
                    let end = text_end()?;
                    (!may_hold_tag(input.get(start..end)?)).then_some(end)?
                }
                Filling::Summary => {
                    summary_len = text_end()? - start;
                    start + summary_len
                }
                Filling::Number => number_end(input, start)?,
                Filling::Spaces => {
                    start + input.get(start..)?.iter().position(|&byte| byte != b' ')?
                }
            };
            ours = usize::from(hole.end);
        }
    }
}

/// Go writes `<` as `\u003c`.
#[inline]
fn may_hold_tag(text: &[u8]) -> bool {
    text.iter().enumerate().any(|(at, &byte)| {
        byte == b'<' || (byte == b'\\' && text.get(at + 1..at + 5) == Some(b"u003"))
    })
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
