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
    /// Not bytes, but its [`further_words`].
    pub(crate) further_words: usize,
    pub(crate) has_space: bool,
}

/// The words of a text after its first. No token spans two words, so each shows one more token,
/// whatever the tokenizer and however long the words are.
#[inline]
pub(crate) fn further_words(text: &[u8]) -> usize {
    let pairs = text.windows(2).skip(1);
    let spaced = pairs.filter(|it| it[0] == b' ' && it[1] > b' ').count();
    // In UTF-8, these begin the characters from U+3000 to U+9FFF.
    let unspaced = text.iter().filter(|it| matches!(it, 0xe3..=0xe9)).count();
    spaced.max(further_unspaced_words(unspaced))
}

/// Chinese and Japanese have no spaces. One word may have four characters, but many average fewer
/// than three.
#[inline]
pub(crate) fn further_unspaced_words(characters: usize) -> usize {
    characters.saturating_sub(2) / 3
}
