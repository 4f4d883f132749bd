//! Where the body of an HTTP/1.1 response ends, and its content without the chunks' sizes.

use std::io::{self, ErrorKind};

use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, StatusCode};

/// What the next bytes are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    UntilClosed,
    /// This many bytes, and then the end.
    Counted(u64),
    /// The digits of a chunk's size, with their value so far.
    Size(Option<u64>),
    /// The rest of the line that gave this size.
    AfterSize(u64),
    /// This many bytes of a chunk.
    Chunk(u64),
    AfterChunk,
    Ended,
}

impl Framing {
    pub fn of(status: StatusCode, headers: &HeaderMap) -> io::Result<Self> {
        if matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
            return Ok(Self::Ended);
        }
        if let Some(codings) = headers.get_all(TRANSFER_ENCODING).iter().next_back() {
            let last = codings.as_bytes().rsplit(|&byte| byte == b',').next();
            return Ok(match last.map(<[u8]>::trim_ascii) {
                Some(name) if name.eq_ignore_ascii_case(b"chunked") => Self::Size(None),
                _ => Self::UntilClosed,
            });
        }
        let Some(length) = headers.get(CONTENT_LENGTH) else {
            return Ok(Self::UntilClosed);
        };
        match length.to_str().ok().and_then(|text| text.parse().ok()) {
            Some(0) => Ok(Self::Ended),
            Some(length) => Ok(Self::Counted(length)),
            None => Err(invalid("the response's Content-Length is not a number")),
        }
    }

    /// Appends the content of `bytes`, which may be cut anywhere.
    pub fn decode(&mut self, mut bytes: &[u8], content: &mut Vec<u8>) -> io::Result<()> {
        while let Some(&byte) = bytes.first() {
            let mut used = 1;
            let mut copy = |most: u64| {
                used = most.min(bytes.len() as u64) as usize;
                content.extend_from_slice(&bytes[..used]);
                Some(most - used as u64).filter(|&left| left > 0)
            };
            *self = match (*self, byte) {
                (Self::Ended, _) => break,
                (Self::UntilClosed, _) => copy(u64::MAX).map_or(*self, |_| Self::UntilClosed),
                (Self::Counted(left), _) => copy(left).map_or(Self::Ended, Self::Counted),
                (Self::Chunk(left), _) => copy(left).map_or(Self::AfterChunk, Self::Chunk),
                (Self::Size(Some(0)) | Self::AfterSize(0), b'\n') => Self::Ended,
                (Self::Size(Some(size)) | Self::AfterSize(size), b'\n') => Self::Chunk(size),
                (Self::Size(Some(size)), b'\r' | b';' | b' ' | b'\t')
                | (Self::AfterSize(size), _) => Self::AfterSize(size),
                (Self::Size(size), _) => {
                    let digit = char::from(byte).to_digit(16);
                    let parts = size.unwrap_or(0).checked_mul(16).zip(digit);
                    let (sixteens, digit) = parts.ok_or_else(|| invalid(BROKEN_CHUNK))?;
                    Self::Size(Some(sixteens + u64::from(digit)))
                }
                (Self::AfterChunk, b'\r') => Self::AfterChunk,
                (Self::AfterChunk, b'\n') => Self::Size(None),
                (Self::AfterChunk, _) => return Err(invalid(BROKEN_CHUNK)),
            };
            bytes = &bytes[used..];
        }
        Ok(())
    }
}

const BROKEN_CHUNK: &str = "the response's chunked encoding is broken";

fn invalid(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_content_is_the_same_however_the_bytes_are_cut() {
        let chunked = "2\r\na\n\r\n0A;x=1\r\n0123456789\r\n0\r\ntrailer: 1\r\n\r\n";
        for (start, body, end) in [
            (Framing::Size(None), chunked, Framing::Ended),
            (Framing::Counted(12), "a\n0123456789more", Framing::Ended),
            (Framing::UntilClosed, "a\n0123456789", Framing::UntilClosed),
        ] {
            for size in 1..=body.len() {
                let (mut framing, mut content) = (start, Vec::new());
                for piece in body.as_bytes().chunks(size) {
                    framing.decode(piece, &mut content).unwrap();
                }
                assert_eq!((&content[..], framing), (&b"a\n0123456789"[..], end));
            }
        }
    }

    #[test]
    fn broken_chunks_are_an_error() {
        for body in ["\r\n", "x\r\n", "1\r\nab\r\n", "10000000000000000\r\n"] {
            let decoded = Framing::Size(None).decode(body.as_bytes(), &mut Vec::new());
            assert!(decoded.is_err(), "{body:?}");
        }
    }
}
