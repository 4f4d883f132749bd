//! A request's body that has a content coding.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use ruzstd::decoding::StreamingDecoder;

use crate::support::users_code::contained;
use crate::wire::{Buffer, ReadOptions, USUAL_EVENT_SIZE};

/// The most of a body that is kept, and the most of its text that is read.
const MOST_BYTES: usize = USUAL_EVENT_SIZE;
const PIECE_BYTES: usize = 16 << 10;

/// Keeps the body until it has ended. A decoder for each open upload would take megabytes.
#[derive(Debug)]
pub(super) struct Compressed {
    coding: Box<[u8]>,
    bytes: Buffer,
    options: ReadOptions,
}

impl Compressed {
    /// `None` for a plain body.
    pub(super) fn of(headers: &HeaderMap, options: &ReadOptions) -> Option<Self> {
        let coding = headers
            .get(CONTENT_ENCODING)?
            .as_bytes()
            .to_ascii_lowercase();
        (!matches!(&*coding, b"" | b"identity")).then(|| Self {
            coding: coding.into(),
            bytes: options.buffer(),
            options: options.clone(),
        })
    }

    /// Says whether there was room.
    pub(super) fn keep(&mut self, bytes: &[u8]) -> bool {
        self.bytes.len() + bytes.len() <= MOST_BYTES && self.bytes.try_extend(bytes)
    }

    /// Shows `read` the text, as far as it can be had.
    pub(super) fn inflate(self, mut read: impl FnMut(&[u8])) {
        // The decoder of Zstandard does not promise never to panic.
        contained(|| {
            let Some(decoder) = self.decoder() else {
                return;
            };
            let (mut text, mut piece) = (decoder.take(MOST_BYTES as u64), vec![0; PIECE_BYTES]);
            while let Ok(length @ 1..) = text.read(&mut piece) {
                read(piece.get(..length).unwrap_or_default());
            }
        });
    }

    fn decoder(&self) -> Option<Box<dyn Read + '_>> {
        let bytes = &*self.bytes;
        Some(match &*self.coding {
            b"gzip" | b"x-gzip" => Box::new(MultiGzDecoder::new(bytes)),
            b"deflate" => Box::new(ZlibDecoder::new(bytes)),
            b"zstd" => {
                Box::new(StreamingDecoder::new_with_max_window_size(bytes, MOST_BYTES as u64).ok()?)
            }
            _ => return None,
        })
    }
}

/// A client's retry clones a body before any of it is sent, so a clone starts empty.
impl Clone for Compressed {
    fn clone(&self) -> Self {
        Self {
            coding: self.coding.clone(),
            bytes: self.options.buffer(),
            options: self.options.clone(),
        }
    }
}
