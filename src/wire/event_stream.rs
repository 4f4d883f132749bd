//! The binary framing of AWS, `application/vnd.amazon.eventstream`.
//!
//! A frame is a prelude (its total length, the length of its headers, and a checksum of those two),
//! the headers, a payload, and a checksum of all that. Numbers are big-endian.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::errors::message_or_text;
use super::json::{Document, unescape};
use super::{Event, ReadError};

const PRELUDE_LEN: usize = 12;
const CHECKSUM_LEN: usize = 4;
const STRING: u8 = 7;

type Prelude = [u8; PRELUDE_LEN];

/// Whether a body that opens so is in this framing. `None` asks for more.
pub(super) fn opens(opening: &[u8]) -> Option<bool> {
    let prelude: &Prelude = opening.first_chunk()?;
    Some(without_checksum(prelude).is_some())
}

/// Where in `bytes` the frame that began with `held` ends. A length that is corrupt or past the
/// limit is refused as soon as it is known.
pub(super) fn frame_end(
    held: &[u8],
    bytes: &[u8],
    max_len: usize,
) -> Result<Option<usize>, ReadError> {
    let available = held.len() + bytes.len();
    if available < PRELUDE_LEN {
        return Ok(None);
    }
    let mut prelude = Prelude::default();
    for (slot, &byte) in prelude.iter_mut().zip(held.iter().chain(bytes)) {
        *slot = byte;
    }
    let (total, _) = lengths(&prelude).ok_or(ReadError::BrokenFrame)?;
    if total > max_len {
        return Err(ReadError::TooLarge(max_len));
    }
    Ok(total.checked_sub(held.len()).filter(|_| total <= available))
}

/// The length of the frame and that of its headers, if they are sound.
fn lengths(prelude: &Prelude) -> Option<(usize, usize)> {
    let ([total, headers], _) = without_checksum(prelude)?.as_chunks() else {
        return None;
    };
    let [total, headers] = [total, headers].map(|len| u32::from_be_bytes(*len) as usize);
    (headers <= total.checked_sub(PRELUDE_LEN + CHECKSUM_LEN)?).then_some((total, headers))
}

fn without_checksum(bytes: &[u8]) -> Option<&[u8]> {
    let (covered, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(covered) == u32::from_be_bytes(*checksum)).then_some(covered)
}

/// One frame, checked and unwrapped.
#[derive(Debug)]
pub(super) struct Message<'a> {
    /// The type of the event or of the exception.
    name: &'a [u8],
    data: Cow<'a, [u8]>,
    pub(super) error: Option<String>,
}

impl<'a> Message<'a> {
    pub(super) fn parse(frame: &'a [u8]) -> Result<Self, ReadError> {
        Self::try_parse(frame).ok_or(ReadError::BrokenFrame)
    }

    fn try_parse(frame: &'a [u8]) -> Option<Self> {
        let (prelude, rest) = without_checksum(frame)?.split_first_chunk()?;
        let (mut headers, payload) = rest.split_at_checked(lengths(prelude)?.1)?;
        let (mut name, mut error_text, mut is_error) = (&[][..], payload, false);
        while !headers.is_empty() {
            match take_header(&mut headers)? {
                (b":message-type", STRING, kind) => is_error = kind != b"event",
                (b":event-type" | b":exception-type" | b":error-code", STRING, kind) => name = kind,
                (b":error-message", STRING, text) => error_text = text,
                _ => {}
            }
        }
        let error = is_error.then(|| {
            let document = Document::parse(payload).ok();
            let json = document.as_ref().map(Document::root).unwrap_or_default();
            message_or_text(json, error_text)
        });
        let data = match name {
            b"chunk" => Cow::Owned(models_own_event(payload)?),
            _ => Cow::Borrowed(payload),
        };
        Some(Self { name, data, error })
    }

    pub(super) fn event(&self) -> Event<'_> {
        Event {
            name: self.name,
            data: &self.data,
        }
    }
}

/// A header's name, type and value.
fn take_header<'a>(headers: &mut &'a [u8]) -> Option<(&'a [u8], u8, &'a [u8])> {
    let name_len = *headers.split_off_first()?;
    let name = headers.split_off(..usize::from(name_len))?;
    let kind = *headers.split_off_first()?;
    let len = match kind {
        0 | 1 => 0,
        2 => 1,
        3 => 2,
        4 => 4,
        5 | 8 => 8,
        6 | STRING => u16::from_be_bytes(*headers.split_off(..2)?.first_chunk()?).into(),
        9 => 16,
        _ => return None,
    };
    Some((name, kind, headers.split_off(..len)?))
}

/// `InvokeModelWithResponseStream` wraps each of the model's events in base64.
fn models_own_event(payload: &[u8]) -> Option<Vec<u8>> {
    let document = Document::parse(payload).ok()?;
    let encoded = unescape(document.root().get("bytes").word());
    STANDARD.decode(encoded.as_bytes()).ok()
}
