//! The JSON objects of a file, one at a time: one a line, spread over lines, or in an array.

use std::io::{self, BufRead, BufReader};

use super::lines::{Lines, MAX_LINE_BYTES, is_comment};
use super::source::Source;

pub enum Objects {
    OneALine(Lines),
    Spread(Spread),
}

impl Objects {
    /// Whether a file that begins with `head` is JSON from its first byte on.
    pub fn begin(head: &[u8]) -> bool {
        head.trim_ascii_start().starts_with(b"{") || is_array(head)
    }

    /// Whether any line of `head` starts an object, as in a log whose first line was cut.
    pub fn occur_in(head: &[u8]) -> bool {
        let mut lines = head.split(|&byte| byte == b'\n');
        is_array(head) || lines.any(|line| line.trim_ascii_start().starts_with(b"{"))
    }

    pub fn new(source: Source) -> Self {
        let head = source.head().trim_ascii_start();
        let mut lines = head
            .split(|byte| b"\r\n".contains(byte))
            .map(<[u8]>::trim_ascii);
        let is_spread = lines.next() == Some(b"{")
            && lines
                .find(|line| !line.is_empty())
                .is_some_and(|line| line.starts_with(b"\""));
        if is_spread || is_array(head) {
            Self::Spread(Spread {
                source: BufReader::with_capacity(256 << 10, source),
                object: Vec::new(),
                line: 1,
                is_in_array: false,
            })
        } else {
            Self::OneALine(Lines::new(source))
        }
    }

    /// The next object, and the line on which it starts. A line need not hold valid JSON.
    pub fn next(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        match self {
            Self::Spread(spread) => spread.next(),
            Self::OneALine(lines) => {
                while lines.advance()? {
                    if !lines.line().trim_ascii().is_empty() && !is_comment(lines.line()) {
                        return Ok(Some((lines.number, lines.line().trim_ascii())));
                    }
                }
                Ok(None)
            }
        }
    }

    /// The last line, if it has no line break.
    pub fn unclosed_line(&self) -> Option<u64> {
        match self {
            Self::OneALine(lines) if !lines.is_closed => Some(lines.number),
            _ => None,
        }
    }

    /// The last line, if the file is a gzip stream that stopped before its end.
    pub fn cut_short_at(&self) -> Option<u64> {
        match self {
            Self::OneALine(lines) => lines.was_cut_short().then_some(lines.number),
            Self::Spread(spread) => spread.source.get_ref().was_cut_short.then_some(spread.line),
        }
    }
}

fn is_array(head: &[u8]) -> bool {
    let inside = head.trim_ascii_start().strip_prefix(b"[");
    inside.is_some_and(|rest| matches!(rest.trim_ascii_start().first(), Some(b'{' | b']')))
}

/// With no line break to go by, a fault hides where the next object starts. So each is an error.
pub struct Spread {
    source: BufReader<Source>,
    object: Vec<u8>,
    line: u64,
    is_in_array: bool,
}

impl Spread {
    fn next(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        loop {
            match self.byte()? {
                Some(b'{') => break,
                Some(b'[') if !self.is_in_array => self.is_in_array = true,
                Some(b']') if self.is_in_array => self.is_in_array = false,
                Some(byte) if byte == b',' || byte.is_ascii_whitespace() => {}
                Some(_) => return Err(fault(self.line, "this is not the start of a JSON object")),
                None if self.is_in_array => {
                    return Err(fault(self.line, "the JSON array breaks off"));
                }
                None => return Ok(None),
            }
        }
        let first_line = self.line;
        self.object.clear();
        self.object.push(b'{');
        let (mut depth, mut is_in_string, mut is_escaped) = (1_u32, false, false);
        while depth > 0 {
            let Some(byte) = self.byte()? else {
                return Err(fault(
                    first_line,
                    "the JSON object that starts here is never closed",
                ));
            };
            if self.object.len() == MAX_LINE_BYTES {
                return Err(fault(
                    first_line,
                    "the JSON object is longer than the limit of 1 MiB",
                ));
            }
            self.object.push(byte);
            match byte {
                _ if is_escaped => is_escaped = false,
                b'"' => is_in_string = !is_in_string,
                b'\\' => is_escaped = true,
                b'\n' if is_in_string => {
                    return Err(fault(self.line - 1, "a quotation mark is not closed"));
                }
                b'{' if !is_in_string => depth += 1,
                b'}' if !is_in_string => depth -= 1,
                _ => {}
            }
        }
        Ok(Some((first_line, &self.object)))
    }

    fn byte(&mut self) -> io::Result<Option<u8>> {
        let byte = self.source.fill_buf()?.first().copied();
        self.source.consume(usize::from(byte.is_some()));
        self.line += u64::from(byte == Some(b'\n'));
        Ok(byte)
    }
}

fn fault(line: u64, problem: &str) -> io::Error {
    io::Error::other(format!("line {line}: {problem}"))
}
