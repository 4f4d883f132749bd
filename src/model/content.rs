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
    /// A Latin one, or any character beyond ASCII.
    pub(crate) has_letter: bool,
    /// It has letters, and none of Chinese or Japanese, where a token seldom has over two.
    pub(crate) is_spelled: bool,
    pub(crate) characters: u8,
    /// The last byte of its first character.
    pub(crate) initial: u8,
    /// A tokenizer would have joined it to a space before it: it is indentation, or begins a word.
    pub(crate) takes_a_space: bool,
    pub(crate) ends_in_space: bool,
    /// A space or punctuation ends a word before the chunk ends.
    pub(crate) runs_past_word: bool,
}

impl Packing {
    /// A lone word in Latin letters is one token, unless it is long. Other text has room for a token in
    /// every two small letters of a word, and in every other byte, as a small vocabulary spells it.
    #[inline]
    pub(crate) fn of(text: impl Iterator<Item = u8>) -> Self {
        let (mut spaced, mut unspaced, mut halves, mut letters) = (0, 0_usize, 0_usize, 0_usize);
        let (mut has_space, mut is_one_word) = (false, true);
        let (mut previous, mut has_begun) = (u8::MAX, false);
        let (mut bytes, mut characters, mut lead, mut initial) = (0, 0_usize, 0, 0);
        for byte in text {
            characters += usize::from(!matches!(byte, 0x80..=0xbf));
            lead = if bytes == 0 { byte } else { lead };
            initial = if characters == 1 { byte } else { initial };
            bytes += 1;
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
            // These begin the characters from U+3000 to U+9FFF.
            unspaced += usize::from(matches!(byte, 0xe3..=0xe9));
            has_space |= byte == b' ';
            has_begun |= byte != b' ';
            previous = byte;
        }
        // A word of Chinese or Japanese may have four characters, but many average fewer than three.
        let further_words = spaced.max(unspaced.saturating_sub(2) / 3);
        // From U+2000 on come signs and the scripts of East Asia, whose tokens often stand alone.
        let begins_word = lead.is_ascii_alphabetic() || matches!(lead, 0xc3..=0xe1);
        let has_letter = letters > 0 || bytes > characters;
        Self {
            further_words,
            further_halves: match is_one_word {
                true => letters.saturating_sub(LONGEST_MEAN_TOKEN as usize),
                false => halves.saturating_sub(2),
            },
            has_space: has_space && has_begun,
            has_letter,
            is_spelled: has_letter && unspaced == 0,
            characters: u8::try_from(characters).unwrap_or(u8::MAX),
            initial,
            takes_a_space: begins_word || (!has_begun && characters > 1),
            ends_in_space: previous == b' ',
            runs_past_word: spaced > 0,
        }
    }

    /// Takes in another part of the same chunk.
    #[cfg(feature = "http")]
    #[inline]
    pub(crate) fn add(&mut self, part: Self) {
        let first = if self.characters == 0 { part } else { *self };
        *self = Self {
            further_words: self.further_words + part.further_words,
            further_halves: self.further_halves + part.further_halves,
            has_space: self.has_space || part.has_space,
            ..first
        };
    }
}
