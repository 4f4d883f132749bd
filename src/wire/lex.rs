//! Finds where JSON's strings, numbers and whitespace end.

const ONES: u64 = u64::from_le_bytes([1; 8]);

#[inline(always)]
pub(super) fn skip_whitespace(text: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\n' | b'\r') = text.get(at) {
        at += 1;
    }
    at
}

/// The quote that closes the string whose content starts at `at`. `None` if there is none, or if a
/// control character or a bad escape comes first.
#[inline(always)]
pub(super) fn closing_quote(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = plain_text_end(text, at);
        match *text.get(at)? {
            b'"' => return Some(at),
            b'\\' => at = escape_end(text, at)?,
            _ => return None,
        }
    }
}

fn escape_end(text: &[u8], backslash: usize) -> Option<usize> {
    match text.get(backslash + 1..)? {
        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(backslash + 2),
        [b'u', code @ ..] => code
            .get(..4)?
            .iter()
            .all(u8::is_ascii_hexdigit)
            .then_some(backslash + 6),
        _ => None,
    }
}

/// The bytes of a valid string with its escapes undone, as far as they stand for ASCII.
pub(super) fn ascii_of(mut written: &[u8]) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || take_ascii(&mut written))
}

/// Takes the first item of [`ascii_of`] off the text.
#[inline]
pub(super) fn take_ascii(written: &mut &[u8]) -> Option<u8> {
    let byte = *written.split_off_first()?;
    if byte != b'\\' {
        return Some(byte);
    }
    Some(match *written.split_off_first()? {
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'u' => {
            let code = str::from_utf8(written.split_off(..4)?).ok()?;
            u8::from_str_radix(code, 16).unwrap_or(u8::MAX)
        }
        itself => itself,
    })
}

/// The next quote, backslash or control character, looked for eight bytes at a time.
#[inline(always)]
fn plain_text_end(text: &[u8], mut at: usize) -> usize {
    // Sets the top bit of the first byte that is below `limit`, and of none before it.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    while let Some(bytes) = text.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*bytes);
        // Flipping bit 1 moves the quote to 0x20 and keeps the control characters below it.
        let found = below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * u64::from(b'\\')), 1);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while text
        .get(at)
        .is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..b' '))
    {
        at += 1;
    }
    at
}

/// The end of the number at `at`. Python's `NaN` and `Infinity` are numbers too.
#[inline]
pub(super) fn number_end(text: &[u8], mut at: usize) -> Option<usize> {
    at += usize::from(text.get(at) == Some(&b'-'));
    at = match text.get(at..)? {
        [b'0', ..] => at + 1,
        [b'N', b'a', b'N', ..] => return Some(at + 3),
        rest @ [b'I', ..] => return rest.starts_with(b"Infinity").then_some(at + 8),
        _ => digits_end(text, at)?,
    };
    if text.get(at) == Some(&b'.') {
        at = digits_end(text, at + 1)?;
    }
    if let Some(b'e' | b'E') = text.get(at) {
        let sign = usize::from(matches!(text.get(at + 1), Some(b'+' | b'-')));
        at = digits_end(text, at + 1 + sign)?;
    }
    Some(at)
}

#[inline]
fn digits_end(text: &[u8], at: usize) -> Option<usize> {
    let digits = text
        .get(at..)?
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    (digits > 0).then_some(at + digits)
}

/// The length of the escape that begins `written`, and its character or one of the same kind and length.
#[inline]
fn escape(written: &[u8]) -> (usize, char) {
    let code = || u32::from_str_radix(str::from_utf8(written.get(2..6)?).ok()?, 16).ok();
    match written.get(1) {
        // Each half of a surrogate pair stands for two of its four bytes.
        Some(b'u') => (6, code().and_then(char::from_u32).unwrap_or('é')),
        Some(b'a'..=b'z') => (2, '\n'),
        _ => (2, '?'),
    }
}

/// The text that stands between a JSON string's quotes, with a stand-in for each [`escape`].
#[inline]
pub(super) fn unescaped_shape(mut written: &[u8]) -> impl Iterator<Item = u8> {
    let (mut stand_in, mut left) = ([0; 4], 0..0);
    std::iter::from_fn(move || {
        if left.is_empty() {
            if written.first() != Some(&b'\\') {
                return written.split_off_first().copied();
            }
            let (len, character) = escape(written);
            written = written.get(len..).unwrap_or_default();
            left = 0..character.encode_utf8(&mut stand_in).len();
        }
        stand_in.get(left.next()?).copied()
    })
}

/// The length in UTF-8 of the text that stands between a JSON string's quotes.
#[inline]
pub(super) fn unescaped_len(mut written: &[u8]) -> usize {
    let mut len = 0;
    while let Some(at) = memchr::memchr(b'\\', written) {
        let (escape_len, stand_in) = escape(written.get(at..).unwrap_or_default());
        len += at + stand_in.len_utf8();
        written = written.get(at + escape_len..).unwrap_or_default();
    }
    len + written.len()
}
