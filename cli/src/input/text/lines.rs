//! Numbered lines of bounded length, whichever way they end.

use std::io::{self, BufRead, BufReader};

use super::source::Source;

pub const MAX_LINE_BYTES: usize = 1 << 20;

pub struct Lines {
    source: BufReader<Source>,
    line: Vec<u8>,
    /// Of the latest line, from 1.
    pub number: u64,
    after_carriage_return: bool,
    /// Whether the latest line had a line break after it.
    pub is_closed: bool,
}

impl Lines {
    pub fn new(source: Source) -> Self {
        Self {
            source: BufReader::with_capacity(256 << 10, source),
            line: Vec::new(),
            number: 0,
            after_carriage_return: false,
            is_closed: true,
        }
    }

    /// Moves to the next line, if there is one.
    pub fn advance(&mut self) -> io::Result<bool> {
        self.line.clear();
        if self.after_carriage_return && self.source.fill_buf()?.starts_with(b"\n") {
            self.source.consume(1);
        }
        loop {
            let buffer = self.source.fill_buf()?;
            if buffer.is_empty() && self.line.is_empty() {
                return Ok(false);
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            if self.line.len() + length > MAX_LINE_BYTES {
                let problem = format!("line {} is longer than the limit of 1 MiB", self.number + 1);
                return Err(io::Error::other(problem));
            }
            self.line.extend_from_slice(&buffer[..length]);
            self.after_carriage_return = buffer.get(length) == Some(&b'\r');
            let is_last = buffer.is_empty();
            self.source.consume(length + usize::from(end.is_some()));
            if end.is_some() || is_last {
                self.number += 1;
                self.is_closed = !is_last;
                return Ok(true);
            }
        }
    }

    pub fn line(&self) -> &[u8] {
        // Files that were joined with `cat` keep marks that the decoder does not look for.
        let unmarked = self.line.strip_prefix("\u{feff}".as_bytes());
        unmarked.unwrap_or(&self.line)
    }

    /// Whether the file is a gzip stream that stopped before its end.
    pub fn was_cut_short(&self) -> bool {
        self.source.get_ref().was_cut_short
    }

    /// Whether it stopped in the middle of the latest line.
    pub fn is_line_cut_short(&self) -> bool {
        !self.is_closed && self.was_cut_short()
    }
}

/// A comment, or the fence around text that was copied from Markdown.
pub fn is_comment(line: &[u8]) -> bool {
    let marks: [&[u8]; 3] = [b"# ", b"//", b"```"];
    marks
        .iter()
        .any(|mark| line.trim_ascii_start().starts_with(mark))
}
