//! Checks one event's JSON and indexes it, without copying or decoding anything.
//!
//! Typed deserialisation fits badly here. Servers change a field's type in mid-stream and write
//! `NaN` for a log probability.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use super::lex::{closing_quote, number_end, skip_whitespace};

pub(super) const MAX_DEPTH: usize = 128;
/// Three bytes of text can make a value, whose place in the index takes 24.
pub(super) const MAX_VALUES: usize = 1 << 20;

/// An index that grew past this for one huge event is not kept for the next.
const MAX_SPARE_NODES: usize = 4096;

thread_local! {
    /// One index a thread rather than one a stream: it is only needed during a call.
    static SPARE_NODES: Cell<Vec<Node>> = const { Cell::new(Vec::new()) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Malformed,
    TooDeep,
    TooManyValues,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    Bool(bool),
    Number,
    String,
    Array,
    Object,
}

/// A range of the text. Events are limited to less than 4 GiB.
#[derive(Clone, Copy, Debug, Default)]
struct Span(u32, u32);

impl Span {
    fn new(start: usize, end: usize) -> Self {
        Self(start as u32, end as u32)
    }

    fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

/// One value. Those inside it follow it directly.
#[derive(Debug)]
struct Node {
    key: Span,
    /// A number's digits, or what is between a string's quotes or a container's brackets.
    content: Span,
    descendants: u32,
    kind: Kind,
}

#[derive(Debug)]
pub(super) struct Document<'a> {
    text: &'a [u8],
    nodes: Vec<Node>,
}

impl<'a> Document<'a> {
    pub(super) fn parse(text: &'a [u8]) -> Result<Self, Fault> {
        let nodes = SPARE_NODES.try_with(Cell::take).unwrap_or_default();
        let mut document = Self { text, nodes };
        let end = document.value(Span::default(), skip_whitespace(text, 0), 0)?;
        if skip_whitespace(text, end) == text.len() {
            Ok(document)
        } else {
            Err(Fault::Malformed)
        }
    }

    pub(super) fn root(&self) -> Json<'_> {
        Json {
            text: self.text,
            nodes: &self.nodes,
        }
    }

    /// Indexes the value that starts at `at`, and returns its end.
    #[inline(always)]
    fn value(&mut self, key: Span, at: usize, depth: usize) -> Result<usize, Fault> {
        let (kind, content, end) = match self.text.get(at..).unwrap_or_default() {
            [b'"', ..] => {
                let quote = closing_quote(self.text, at + 1).ok_or(Fault::Malformed)?;
                (Kind::String, Span::new(at + 1, quote), quote + 1)
            }
            [b'{', ..] => return self.container(Kind::Object, key, at, depth),
            [b'[', ..] => return self.container(Kind::Array, key, at, depth),
            [b'n', b'u', b'l', b'l', ..] => (Kind::Null, Span::default(), at + 4),
            [b't', b'r', b'u', b'e', ..] => (Kind::Bool(true), Span::default(), at + 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Kind::Bool(false), Span::default(), at + 5),
            _ => {
                let end = number_end(self.text, at).ok_or(Fault::Malformed)?;
                // No dialect reads a list of numbers, and an embedding holds millions.
                if depth > 0 && key.1 == 0 {
                    return Ok(end);
                }
                (Kind::Number, Span::new(at, end), end)
            }
        };
        self.push(kind, key, content);
        Ok(end)
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, key: Span, content: Span) {
        self.nodes.push(Node {
            key,
            content,
            descendants: 0,
            kind,
        });
    }

    fn container(
        &mut self,
        kind: Kind,
        key: Span,
        open: usize,
        depth: usize,
    ) -> Result<usize, Fault> {
        if depth == MAX_DEPTH {
            return Err(Fault::TooDeep);
        }
        let text = self.text;
        let close = if kind == Kind::Object { b'}' } else { b']' };
        let index = self.nodes.len();
        self.push(kind, key, Span::default());
        let mut at = skip_whitespace(text, open + 1);
        if text.get(at) == Some(&close) {
            return Ok(at + 1);
        }
        loop {
            let mut key = Span::default();
            if kind == Kind::Object {
                let start = after(b'"', text, at)?;
                let quote = closing_quote(text, start).ok_or(Fault::Malformed)?;
                key = Span::new(start, quote);
                at = skip_whitespace(text, after(b':', text, quote + 1)?);
            }
            if self.nodes.len() >= MAX_VALUES {
                return Err(Fault::TooManyValues);
            }
            at = self.value(key, at, depth + 1)?;
            match after(b',', text, at) {
                Ok(next) => at = skip_whitespace(text, next),
                Err(_) => break,
            }
        }
        let descendants = (self.nodes.len() - index - 1) as u32;
        if let Some(node) = self.nodes.get_mut(index) {
            (node.descendants, node.content) = (descendants, Span::new(open + 1, at));
        }
        after(close, text, at)
    }
}

/// The position after `expected`, which only whitespace may precede.
#[inline(always)]
fn after(expected: u8, text: &[u8], at: usize) -> Result<usize, Fault> {
    if text.get(at) == Some(&expected) {
        return Ok(at + 1);
    }
    let at = skip_whitespace(text, at);
    if text.get(at) == Some(&expected) {
        Ok(at + 1)
    } else {
        Err(Fault::Malformed)
    }
}

impl Drop for Document<'_> {
    fn drop(&mut self) {
        let mut nodes = std::mem::take(&mut self.nodes);
        if nodes.capacity() <= MAX_SPARE_NODES {
            nodes.clear();
            let _ = SPARE_NODES.try_with(|spare| spare.set(nodes));
        }
    }
}

/// A value in a [`Document`], or a missing one. Asking for the wrong type gives nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Json<'a> {
    text: &'a [u8],
    nodes: &'a [Node],
}

impl<'a> Json<'a> {
    #[inline]
    pub(super) fn kind(self) -> Option<Kind> {
        self.nodes.first().map(|node| node.kind)
    }

    #[inline]
    pub(super) fn is(self, kind: Kind) -> bool {
        self.kind() == Some(kind)
    }

    /// Neither missing nor null.
    #[inline]
    pub(super) fn is_set(self) -> bool {
        self.kind().is_some_and(|kind| kind != Kind::Null)
    }

    /// An array or object with something in it.
    #[inline]
    pub(super) fn has_children(self) -> bool {
        self.nodes.len() > 1
    }

    /// A string that is not empty.
    #[inline]
    pub(super) fn has_text(self) -> bool {
        matches!(self.nodes.first(), Some(Node { kind: Kind::String, content, .. }) if content.0 < content.1)
    }

    /// A string, array or object that is not empty.
    #[inline]
    pub(super) fn is_filled(self) -> bool {
        !self.is(Kind::Number) && !self.range().is_empty()
    }

    /// The length of an array that holds only numbers, or else 0.
    pub(super) fn numbers(self) -> u64 {
        match self.text.get(self.range()) {
            Some(list @ [_, ..]) if self.is(Kind::Array) && !self.has_children() => {
                memchr::memchr_iter(b',', list).count() as u64 + 1
            }
            _ => 0,
        }
    }

    /// Where its content is in the text.
    #[inline]
    fn range(self) -> Range<usize> {
        self.nodes.first().map_or(0..0, |node| node.content.range())
    }

    #[inline]
    pub(super) fn get(self, key: &str) -> Self {
        self.members()
            .find(|(name, _)| *name == key.as_bytes())
            .map_or_else(Self::default, |(_, value)| value)
    }

    #[inline]
    pub(super) fn members(self) -> impl Iterator<Item = (&'a [u8], Self)> {
        self.children(Kind::Object)
    }

    #[inline]
    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        self.children(Kind::Array).map(|(_, item)| item)
    }

    #[inline]
    fn children(self, kind: Kind) -> impl Iterator<Item = (&'a [u8], Self)> {
        let mut rest = match self.nodes {
            [parent, rest @ ..] if parent.kind == kind => rest,
            _ => &[],
        };
        std::iter::from_fn(move || {
            let child = rest.first()?;
            let nodes;
            (nodes, rest) = rest.split_at_checked(child.descendants as usize + 1)?;
            Some((
                self.text.get(child.key.range())?,
                Self {
                    text: self.text,
                    nodes,
                },
            ))
        })
    }

    #[inline]
    pub(super) fn bool(self) -> Option<bool> {
        match self.kind()? {
            Kind::Bool(value) => Some(value),
            _ => None,
        }
    }

    /// What stands between its quotes or brackets.
    pub(super) fn written(self) -> &'a [u8] {
        self.text.get(self.range()).unwrap_or_default()
    }

    /// A string as it is written, with its escapes. Empty for anything else.
    #[inline]
    pub(super) fn word(self) -> &'a [u8] {
        self.content(Kind::String).unwrap_or_default()
    }

    /// A string that is not empty, decoded. It is a name or a message, so a few KiB of it are enough.
    pub(super) fn string(self) -> Option<String> {
        const MAX_BYTES: usize = 8 << 10;
        let written = self.content(Kind::String).filter(|text| !text.is_empty())?;
        Some(unescape(written.get(..MAX_BYTES).unwrap_or(written)).into_owned())
    }

    /// A whole number that is not negative, also when it is written as `12.0` or `"12"`.
    pub(super) fn count(self) -> Option<u64> {
        let written = self
            .content(Kind::Number)
            .or_else(|| self.content(Kind::String))?;
        let digits = written.strip_suffix(b".0").unwrap_or(written);
        digits.first()?;
        digits.iter().try_fold(0u64, |count, &digit| {
            count
                .checked_mul(10)?
                .checked_add(char::from(digit).to_digit(10)?.into())
        })
    }

    pub(super) fn number(self) -> Option<f64> {
        text_of(self.content(Kind::Number)?).parse().ok()
    }

    #[inline]
    fn content(self, kind: Kind) -> Option<&'a [u8]> {
        let node = self.nodes.first().filter(|node| node.kind == kind)?;
        self.text.get(node.content.range())
    }
}

/// As [`String::from_utf8_lossy`], which is slow for text that is valid.
pub(super) fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Decodes what stands between a string's quotes. Half a surrogate pair stays as it is written.
pub(super) fn unescape(written: &[u8]) -> Cow<'_, str> {
    let text = text_of(written);
    if !written.contains(&b'\\') {
        return text;
    }
    serde_json::from_str(&format!("\"{text}\"")).map_or(text, Cow::Owned)
}
