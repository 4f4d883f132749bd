use super::record::LONGEST_MEAN_TOKEN;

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
    /// About how many there is room for, in halves of a token.
    pub(crate) further_halves: usize,
    /// It has a space, and more than spaces.
    pub(crate) has_space: bool,
    pub(crate) is_one_character: bool,
    pub(crate) first_byte: u8,
    pub(crate) last_byte: u8,
}

impl Packing {
    /// A lone word in Latin letters is one token, unless it is long. Other text has room for a token in
    /// every two small letters of a word, and in every other byte, as a small vocabulary spells it.
    #[inline]
    pub(crate) fn of(text: impl Iterator<Item = u8>) -> Self {
        let (mut spaced, mut unspaced, mut halves, mut letters) = (0, 0_usize, 0_usize, 0_usize);
        let (mut has_space, mut is_one_word) = (false, true);
        let (mut previous, mut has_begun) = (u8::MAX, false);
        let (mut characters, mut first_byte) = (0_usize, None);
        for byte in text {
            first_byte.get_or_insert(byte);
            characters += usize::from(!matches!(byte, 0x80..=0xbf));
            let follows_space = previous == b' ';
            let goes_on = byte.is_ascii_lowercase() && previous.is_ascii_alphabetic();
            halves += match byte {
                _ if goes_on => 1,
                _ if follows_space && byte.is_ascii_alphabetic() => 0,
                ..=b' ' if previous <= b' ' => 0,
                _ => 2,
            };
            is_one_word &= goes_on
                || byte == b' '
                || (!has_begun && byte.is_ascii_alphabetic())
                || (has_begun && byte.is_ascii_digit() && !follows_space);
            letters += usize::from(byte.is_ascii_alphabetic());
            // Tokenizers split there too. An apostrophe may stay with its word.
            let ends_word = previous.is_ascii_alphanumeric()
                && byte.is_ascii_punctuation()
                && !b"'_".contains(&byte);
            spaced += usize::from(ends_word || (has_begun && follows_space && byte > b' '));
            unspaced += usize::from(begins_unspaced(byte));
            has_space |= byte == b' ';
            has_begun |= byte != b' ';
            previous = byte;
        }
        // A word of Chinese or Japanese may have four characters, but many average fewer than three.
        let further_words = spaced.max(unspaced.saturating_sub(2) / 3);
        Self {
            further_words,
            further_halves: match is_one_word {
                true => letters.saturating_sub(LONGEST_MEAN_TOKEN as usize),
                false => halves.saturating_sub(2),
            },
            has_space: has_space && has_begun,
            is_one_character: characters == 1,
            first_byte: first_byte.unwrap_or(0),
            last_byte: previous,
        }
    }

    /// Takes in another part of the same chunk.
    #[cfg(feature = "http")]
    #[inline]
    pub(crate) fn add(&mut self, part: Self) {
        self.further_words += part.further_words;
        self.further_halves += part.further_halves;
        self.has_space |= part.has_space;
        if self.first_byte == 0 {
            (self.first_byte, self.last_byte) = (part.first_byte, part.last_byte);
            self.is_one_character = part.is_one_character;
        }
    }
}

/// Whether it begins a character from U+3000 to U+9FFF: Chinese and Japanese, which have no spaces.
#[inline]
pub(crate) fn begins_unspaced(byte: u8) -> bool {
    matches!(byte, 0xe3..=0xe9)
}
