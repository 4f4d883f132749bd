//! Inflates a gzip body as it arrives, a bounded piece at a time.

use std::io::Write;

use flate2::write::MultiGzDecoder;

use super::Unreadable;

/// The first byte of every gzip stream, and of no text.
pub(super) const MAGIC: u8 = 0x1f;

#[derive(Debug)]
pub(super) struct Gunzip(MultiGzDecoder<Vec<u8>>);

impl Gunzip {
    pub(super) fn new() -> Self {
        Self(MultiGzDecoder::new(Vec::new()))
    }

    /// Consumes some of `input`, and returns the text that this gives: some tens of KiB at most.
    pub(super) fn inflate(&mut self, input: &mut &[u8]) -> Result<&[u8], Unreadable> {
        self.0.get_mut().clear();
        let consumed = self.0.write(input).map_err(|_| Unreadable::BrokenGzip)?;
        self.0.flush().map_err(|_| Unreadable::BrokenGzip)?;
        if consumed == 0 && self.0.get_ref().is_empty() {
            return Err(Unreadable::BrokenGzip);
        }
        *input = input.get(consumed..).unwrap_or_default();
        Ok(self.0.get_ref())
    }
}
