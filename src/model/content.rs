/// What a chunk holds.
///
/// A chunk with any text of the answer is `Text`. Otherwise, a chunk with both an item and reasoning
/// is `Item`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(not(feature = "http"), allow(dead_code, unreachable_pub))]
pub enum Content {
    /// Text of the answer, or a refusal.
    #[default]
    Text,
    /// Reasoning, or a summary of it. The answer has not begun with this chunk.
    Reasoning,
    /// A part of the answer that is not text, such as a tool call or an image.
    Item,
}

/// The bytes of a chunk's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TextBytes {
    pub(crate) all: usize,
    /// Those that are neither reasoning nor a call's framing.
    pub(crate) of_answer: usize,
    pub(crate) packing: Packing,
}

/// What a chunk's text shows of the tokens in it after the first, whatever the tokenizer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Packing {
    /// The least that there are, since no token spans two words.
    pub(crate) further_words: usize,
    /// The most, in halves of a token.
    pub(crate) further_halves: usize,
    pub(crate) has_space: bool,
}

impl Packing {
    /// The first token takes a word in Latin letters, or else a character or two bytes. The rest may
    /// have one for every two bytes, and for every digit, as in Qwen and Gemma. A chunk of numbers
    /// alone may have one for every byte.
    #[inline]
    pub(crate) fn of(text: impl Iterator<Item = u8>) -> Self {
        let mut text = text.peekable();
        let mut has_space = text.next_if_eq(&b' ').is_some();
        let has_word = text.peek().is_some_and(u8::is_ascii_alphabetic);
        // The leading ones of a byte of UTF-8 give the length of the character that it begins.
        let first_halves = match text.peek() {
            Some(byte) if !has_word => byte.leading_ones().max(2) as usize,
            _ => 0,
        };
        while text.next_if(u8::is_ascii_alphabetic).is_some() {}
        while has_word && text.next_if(u8::is_ascii_digit).is_some() {}

        let (mut spaced, mut unspaced, mut halves, mut follows_space) = (0, 0_usize, 0, false);
        let (mut bytes, mut has_digit, mut has_letter) = (usize::from(has_space), false, has_word);
        for byte in text {
            bytes += 1;
            has_digit |= byte.is_ascii_digit();
            has_letter |= byte.is_ascii_alphabetic() || !byte.is_ascii();
            spaced += usize::from(follows_space && byte > b' ');
            // In UTF-8, these begin the characters from U+3000 to U+9FFF.
            unspaced += usize::from(matches!(byte, 0xe3..=0xe9));
            halves += usize::from(byte > b' ') + usize::from(byte.is_ascii_digit());
            follows_space = byte == b' ';
            has_space |= follows_space;
        }
        // A word of Chinese or Japanese may have four characters, but many average fewer than three.
        let further_words = spaced.max(unspaced.saturating_sub(2) / 3);
        let further_halves = match has_digit && !has_letter {
            true => 2 * (bytes - 1),
            false => (halves + spaced).saturating_sub(first_halves),
        };
        Self {
            further_words,
            further_halves: further_halves.max(2 * further_words),
            has_space,
        }
    }

    /// Takes in another part of the same chunk.
    #[cfg(feature = "http")]
    #[inline]
    pub(crate) fn add(&mut self, part: Self) {
        self.further_words += part.further_words;
        self.further_halves += part.further_halves;
        self.has_space |= part.has_space;
    }
}
