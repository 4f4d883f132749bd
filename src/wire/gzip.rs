//! Inflates a gzip body as it arrives, a bounded piece at a time.

use std::io::{self, Write};

use flate2::write::GzDecoder;

use super::ReadError;

/// The first byte of every gzip stream, and of no text.
pub(super) const MAGIC: u8 = 0x1f;
const SECOND_BYTE: u8 = 0x8b;
/// Real streams inflate by up to some tens. Past this, a few bytes could buy seconds of our time.
pub(super) const MAX_RATIO: usize = 100;

#[derive(Debug)]
pub(super) struct Gunzip {
    member: GzDecoder<Vec<u8>>,
    bytes_in: usize,
    is_in_padding: bool,
}

impl Gunzip {
    pub(super) fn new() -> Self {
        Self {
            member: GzDecoder::new(Vec::new()),
            bytes_in: 0,
            is_in_padding: false,
        }
    }

    /// Consumes some of `input`, and returns the text that this gives: some tens of KiB at most.
    /// If the data is corrupt, the text is what came before the fault.
    pub(super) fn inflate(&mut self, input: &mut &[u8]) -> (&[u8], Result<(), ReadError>) {
        let second_byte = 1usize
            .checked_sub(self.bytes_in)
            .and_then(|at| input.get(at));
        if second_byte.is_some_and(|&byte| byte != SECOND_BYTE) {
            return (&[], Err(ReadError::UnknownSyntax));
        }
        self.member.get_mut().clear();
        let result = self.consume(input).map_err(|_| {
            // The decoder hands over what it has inflated when it is next written to.
            let _ = self.member.write(&[]);
            ReadError::BrokenGzip
        });
        (self.member.get_ref(), result)
    }

    /// The most text that the input so far may have given, beyond one event's worth.
    pub(super) fn allowance(&self) -> usize {
        self.bytes_in.saturating_mul(MAX_RATIO)
    }

    /// Checks the last member, if all of it has come. Nothing may be inflated after this.
    pub(super) fn check_end(&mut self) -> Result<(), ReadError> {
        // A decoder takes no more once it has its member's checksum.
        if matches!(self.member.write(&[0]), Ok(0)) {
            self.member
                .try_finish()
                .map_err(|_| ReadError::BrokenGzip)?;
        }
        Ok(())
    }

    fn consume(&mut self, input: &mut &[u8]) -> io::Result<()> {
        if self.is_in_padding {
            *input = &[];
            return Ok(());
        }
        let consumed = self.member.write(input)?;
        self.member.flush()?;
        self.bytes_in = self.bytes_in.saturating_add(consumed);
        *input = input.get(consumed..).unwrap_or_default();
        if consumed == 0 && self.member.get_ref().is_empty() {
            self.member.try_finish()?;
            // As the gzip command does, ignore what follows a member unless it is another one.
            if input.first() == Some(&MAGIC) {
                self.member = GzDecoder::new(Vec::new());
            } else {
                self.is_in_padding = true;
            }
        }
        Ok(())
    }
}
