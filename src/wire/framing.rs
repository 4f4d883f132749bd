//! Cuts a body into events: server-sent events, or JSON values in a row or in an array.

use std::borrow::Cow;

use memchr::{memchr2, memchr2_iter};

use super::json::MAX_DEPTH;
use super::{Event, ReadError};

const BOM: &[u8] = "\u{feff}".as_bytes();

/// Text that has no colon this early is not a server-sent event.
const MAX_FIELD_NAME: usize = 32;

/// How a web page may begin. A model's own text may begin with other tags.
const PAGE_TAGS: [&str; 5] = ["<!", "<?xml", "<html", "<head", "<body"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Syntax {
    #[default]
    ServerSentEvents,
    /// One object, or one a line.
    Objects,
    Array,
    EventStream,
}

impl Syntax {
    /// Judges a body by its first bytes, from which it removes a byte-order mark and whitespace.
    /// `None` asks for more.
    pub(super) fn detect(opening: &mut &[u8]) -> Result<Option<Self>, ReadError> {
        *opening = opening.trim_ascii_start();
        while let Some(rest) = opening.strip_prefix(BOM) {
            *opening = rest.trim_ascii_start();
        }
        match *opening {
            [b'{', ..] => return Ok(Some(Self::Objects)),
            [b'[', rest @ ..] => {
                *opening = rest;
                return Ok(Some(Self::Array));
            }
            // The top byte of a length below 32 MiB.
            [0 | 1, ..] => match super::event_stream::opens(opening) {
                None => return Ok(None),
                Some(true) => return Ok(Some(Self::EventStream)),
                Some(false) => {}
            },
            [b'<', ..] => {
                let agrees = |tag: &&str| {
                    tag.bytes()
                        .zip(*opening)
                        .all(|(a, b)| a.eq_ignore_ascii_case(b))
                };
                match PAGE_TAGS.into_iter().find(agrees) {
                    Some(tag) if opening.len() < tag.len() => return Ok(None),
                    Some(_) => return Err(ReadError::Page),
                    None => {}
                }
            }
            _ if BOM.starts_with(opening) => return Ok(None),
            _ => {}
        }
        let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        match opening
            .iter()
            .take(MAX_FIELD_NAME)
            .find(|byte| !in_name(byte))
        {
            Some(b':' | b'\r' | b'\n') => Ok(Some(Self::ServerSentEvents)),
            None if opening.len() < MAX_FIELD_NAME => Ok(None),
            _ => Err(ReadError::UnknownSyntax),
        }
    }

    /// Whether a body that stopped after these undecided bytes could have become readable.
    pub(super) fn could_begin_with(opening: &[u8]) -> bool {
        if matches!(opening, [0] | [0, 0, ..]) {
            return true;
        }
        [BOM, b"data", b"event", b"id", b"retry", b"error"]
            .iter()
            .any(|start| start.starts_with(opening))
    }

    /// Skips what stands between two events.
    #[inline]
    pub(super) fn skip_separators(self, mut bytes: &[u8]) -> &[u8] {
        while let [byte, rest @ ..] = bytes {
            match (byte, self) {
                (b'\n' | b'\r', Self::ServerSentEvents)
                | (b'\n' | b'\r' | b' ' | b'\t' | 0, Self::Objects | Self::Array)
                | (b',' | b']', Self::Array) => bytes = rest,
                _ => break,
            }
        }
        bytes
    }
}

/// The position after the blank line that closes a server-sent event. `before` is the byte that
/// came before `bytes`. The LF of a closing CRLF is left over, as a separator.
pub(super) fn blank_line_end(before: Option<u8>, bytes: &[u8]) -> Option<usize> {
    let is_blank_line = |first: Option<&u8>, second: Option<&u8>| {
        matches!(
            (first, second),
            (Some(b'\n'), Some(b'\n' | b'\r')) | (Some(b'\r'), Some(b'\r'))
        )
    };
    if is_blank_line(before.as_ref(), bytes.first()) {
        return Some(1);
    }
    memchr2_iter(b'\n', b'\r', bytes)
        .find(|&at| is_blank_line(bytes.get(at), bytes.get(at + 1)))
        .map(|at| at + 2)
}

/// Finds the end of a JSON object or array that arrives in pieces.
#[derive(Debug, Default)]
pub(super) struct ObjectScanner {
    depth: u8,
    string: Option<StringScanner>,
}

impl ObjectScanner {
    pub(super) fn end(&mut self, bytes: &[u8]) -> Result<Option<usize>, ReadError> {
        let mut rest = bytes;
        loop {
            if let Some(string) = &mut self.string {
                let Some(after) = string.skip(rest) else {
                    return Ok(None);
                };
                (rest, self.string) = (after, None);
            }
            let Some((&byte, after)) = rest.split_first() else {
                return Ok(None);
            };
            rest = after;
            match (byte, usize::from(self.depth)) {
                (b'{' | b'[', MAX_DEPTH) => return Err(ReadError::TooDeep),
                (b'{' | b'[', _) => self.depth += 1,
                (_, 0) => return Err(ReadError::UnknownSyntax),
                (b'"', _) => self.string = Some(StringScanner::default()),
                (b'}' | b']', depth) => {
                    self.depth -= 1;
                    if depth == 1 {
                        return Ok(Some(bytes.len() - rest.len()));
                    }
                }
                _ => {}
            }
        }
    }
}

/// Finds the end of a JSON string that arrives in pieces.
#[derive(Clone, Debug, Default)]
pub(super) struct StringScanner {
    after_backslash: bool,
}

impl StringScanner {
    /// What follows the closing quote, if that is in `bytes`.
    pub(super) fn skip<'a>(&mut self, mut bytes: &'a [u8]) -> Option<&'a [u8]> {
        loop {
            if self.after_backslash {
                bytes = bytes.get(1..)?;
                self.after_backslash = false;
            }
            let (found, rest) = bytes.get(memchr2(b'"', b'\\', bytes)?..)?.split_first()?;
            if *found == b'"' {
                return Some(rest);
            }
            (bytes, self.after_backslash) = (rest, true);
        }
    }
}

/// The server-sent event at the start of `bytes` and the length of its frame, found in one pass, if
/// all of it is there and it is written as most servers write one.
#[inline]
pub(super) fn usual_event(bytes: &[u8]) -> Option<(Event<'_>, usize)> {
    let (name, rest) = split_field(b"event: ", bytes).unwrap_or((&[], bytes));
    let (data, rest) = split_field(b"data: ", rest)?;
    let rest = rest.strip_prefix(b"\n")?;
    Some((Event { name, data }, bytes.len() - rest.len()))
}

/// The value of a first line that starts with `field` and ends with LF, and the bytes after it.
#[inline]
fn split_field<'a>(field: &[u8], bytes: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let rest = bytes.strip_prefix(field)?;
    let (value, rest) = rest.split_at_checked(memchr2(b'\n', b'\r', rest)?)?;
    Some((value, rest.strip_prefix(b"\n")?))
}

/// The fields of one frame, which is an event together with its framing.
#[derive(Debug)]
pub(super) struct Fields<'a> {
    frame: &'a [u8],
    name: &'a [u8],
    data: Option<Cow<'a, [u8]>>,
    has_known_field: bool,
}

impl<'a> Fields<'a> {
    pub(super) fn parse(syntax: Syntax, frame: &'a [u8]) -> Self {
        let mut fields = Self {
            frame,
            name: &[],
            data: None,
            has_known_field: false,
        };
        // Gemini breaks off a stream of events with a bare JSON error.
        if syntax != Syntax::ServerSentEvents || frame.starts_with(b"{") {
            fields.add_data(frame);
            return fields;
        }
        let mut start = 0;
        for end in memchr2_iter(b'\n', b'\r', frame).chain([frame.len()]) {
            if let Some(line @ [_, ..]) = frame.get(start..end) {
                fields.add_line(line);
            }
            start = end + 1;
        }
        fields
    }

    fn add_line(&mut self, line: &'a [u8]) {
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let field = parts.next().unwrap_or_default();
        let value = parts.next().unwrap_or_default();
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"data" => self.add_data(value),
            b"event" => self.name = value,
            // Older builds of llama.cpp put an error in a field of this name.
            b"error" => {
                self.name = field;
                self.add_data(value);
            }
            b"" | b"id" | b"retry" => {}
            _ => return,
        }
        self.has_known_field = true;
    }

    fn add_data(&mut self, line: &'a [u8]) {
        match self.data.as_mut().map(Cow::to_mut) {
            Some(data) => {
                data.push(b'\n');
                data.extend_from_slice(line);
            }
            None => self.data = Some(Cow::Borrowed(line)),
        }
    }

    /// Text that is neither a field of the standard nor the beginning of one.
    pub(super) fn is_foreign(&self) -> bool {
        !self.has_known_field && !Syntax::could_begin_with(self.frame)
    }

    /// Without data there is no event.
    pub(super) fn event(&self) -> Option<Event<'_>> {
        Some(Event {
            name: self.name,
            data: self.data.as_deref()?,
        })
    }
}
