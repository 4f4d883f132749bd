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
    /// The first token takes a word in Latin letters, or else one character. The rest may have one for
    /// every two bytes of letters, and for each digit or sign, as in Qwen and Gemma.
    #[inline]
    pub(crate) fn of(text: impl Iterator<Item = u8>) -> Self {
        let mut text = text.peekable();
        let mut has_space = text.next_if_eq(&b' ').is_some();
        let has_word = text.peek().is_some_and(u8::is_ascii_alphabetic);
        let first_halves = match text.peek() {
            // Those tokenizers keep a space apart from a number.
            Some(byte) if has_word || (has_space && byte.is_ascii_digit()) => 0,
            // In UTF-8, the leading ones of a character's first byte are its length.
            byte => byte.map_or(0, |it| it.leading_ones().max(2) as usize),
        };
        while text.next_if(u8::is_ascii_alphabetic).is_some() {}
        while has_word && text.next_if(u8::is_ascii_digit).is_some() {}

        let (mut spaced, mut unspaced, mut halves, mut follows_space) = (0, 0_usize, 0, false);
        for byte in text {
            spaced += usize::from(follows_space && byte > b' ');
            // These begin the characters from U+3000 to U+9FFF.
            unspaced += usize::from(matches!(byte, 0xe3..=0xe9));
            halves += match byte {
                ..=b' ' => 0,
                b'a'..=b'z' | b'A'..=b'Z' | 0x80.. => 1 + usize::from(follows_space),
                b'0'..=b'9' if follows_space => 4,
                _ => 2,
            };
            follows_space = byte == b' ';
            has_space |= follows_space;
        }
        // A word of Chinese or Japanese may have four characters, but many average fewer than three.
        let further_words = spaced.max(unspaced.saturating_sub(2) / 3);
        Self {
            further_words,
            further_halves: halves.saturating_sub(first_halves).max(2 * further_words),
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
