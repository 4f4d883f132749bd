//! Numbered lines of bounded length, whichever way they end.

use std::io::{self, BufRead, BufReader, Read};

use super::Sink;
use super::source::Source;

const MAX_LINE_BYTES: usize = 1 << 20;

pub struct Lines {
    source: BufReader<Source>,
    line: Vec<u8>,
    /// Of the latest line, from 1.
    pub number: u64,
    after_carriage_return: bool,
    /// How much of `line` has been given out through `Read`.
    taken: usize,
}

impl Lines {
    pub fn new(source: Source) -> Self {
        Self {
            source: BufReader::with_capacity(256 << 10, source),
            line: Vec::new(),
            number: 0,
            after_carriage_return: false,
            taken: 0,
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
                return Ok(true);
            }
        }
    }

    pub fn skip(&mut self, lines: u64) -> io::Result<()> {
        while self.number < lines && self.advance()? {}
        self.line.clear();
        Ok(())
    }

    pub fn line(&self) -> &[u8] {
        &self.line
    }

    pub fn note_if_cut_short(&self, sink: &mut Sink<'_>) {
        if self.source.get_ref().was_cut_short {
            sink.note(&format!(
                "the gzip stream is cut short after line {}.",
                self.number
            ));
        }
    }
}

/// The same lines, each closed by `\n`.
impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.taken >= self.line.len() {
            self.taken = 0;
            if !self.advance()? {
                return Ok(0);
            }
            self.line.push(b'\n');
        }
        let count = (&self.line[self.taken..]).read(buffer)?;
        self.taken += count;
        Ok(count)
    }
}
