//! Trace ids, as W3C Trace Context writes them.

use std::sync::Arc;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct TraceId {
    pub(crate) digits: Arc<str>,
    /// False if the caller has said that it does not record the trace.
    pub(crate) is_sampled: bool,
}

impl TraceId {
    pub(crate) fn new(digits: &str) -> Option<Self> {
        is_id(digits, 32).then(|| Self {
            digits: digits.into(),
            is_sampled: true,
        })
    }

    pub(crate) fn of_traceparent(value: &str) -> Option<Self> {
        let mut fields = value.trim_matches([' ', '\t']).split('-');
        let (version, trace) = (fields.next()?, fields.next()?);
        let (parent, flags) = (fields.next()?, fields.next()?);
        // A later version may add fields.
        let has_ended = version != "00" || fields.next().is_none();
        let is_version = is_hex(version, 2) && version != "ff";
        if !(is_version && is_id(parent, 16) && is_hex(flags, 2) && has_ended) {
            return None;
        }
        Some(Self {
            is_sampled: u8::from_str_radix(flags, 16).ok()? & 1 == 1,
            ..Self::new(trace)?
        })
    }
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length
        && text
            .bytes()
            .all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
}

pub(super) fn is_id(text: &str, length: usize) -> bool {
    is_hex(text, length) && text.bytes().any(|digit| digit != b'0')
}
