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
    /// Those that only continue a letter, in text that seems longer than a token.
    pub(crate) wide: usize,
}
