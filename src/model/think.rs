//! Tells reasoning from the answer in text that marks it with tags.

const OPENING: &[u8] = b"<think>";
const CLOSING: &[u8] = b"</think>";

/// Follows a model's raw text, and says which pieces of it are reasoning.
///
/// Text inside a leading `<think>`…`</think>` is reasoning, however the tags are split. The answer
/// begins with the first other character that is not white space. The splitter keeps no text.
///
/// ```
/// use goodput::{Monitor, Outcome, Preset, Slo, ThinkSplitter};
///
/// let monitor = Monitor::new(Slo::preset(Preset::Reasoning).build()?)?;
/// let mut tracker = monitor.start();
/// let mut splitter = ThinkSplitter::new();
/// for piece in ["<think>", "2 + 2", "</th", "ink>\n", "It is", " 4."] {
///     if splitter.is_reasoning(piece) {
///         tracker.reasoning(1);
///     } else {
///         tracker.tokens(1);
///     }
/// }
/// tracker.end(Outcome::Completed);
/// let settled = tracker.handle().settled();
/// assert_eq!(settled.and_then(|it| it.record().answer_chunks), Some(2));
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ThinkSplitter(Place);

/// Where the text has got to. A number is how many bytes of the awaited tag have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    BeforeOpening(u8),
    Inside(u8),
    AfterClosing,
    Answer,
}

impl ThinkSplitter {
    /// A splitter for a model that writes both tags, or neither of them.
    pub const fn new() -> Self {
        Self(Place::BeforeOpening(0))
    }

    /// Says whether the chat template writes `<think>` itself, so that the model writes only
    /// `</think>`. Call it before the first piece of text.
    pub const fn starts_in_reasoning(self, starts: bool) -> Self {
        if starts {
            Self(Place::Inside(0))
        } else {
            Self::new()
        }
    }

    /// Takes the next piece of text, and says whether that piece is reasoning.
    ///
    /// A piece that holds both reasoning and the start of the answer is part of the answer. Leading
    /// white space counts as reasoning, because it gives a reader nothing to read. So does text
    /// that may be the start of `<think>`.
    pub fn is_reasoning(&mut self, piece: &str) -> bool {
        self.0.advance(piece.bytes());
        self.0 != Place::Answer
    }
}

impl Default for ThinkSplitter {
    fn default() -> Self {
        Self::new()
    }
}

impl Place {
    /// Stops taking bytes once the answer has begun.
    pub(crate) fn advance(&mut self, mut text: impl Iterator<Item = u8>) {
        while *self != Self::Answer
            && let Some(byte) = text.next()
        {
            *self = self.after(byte);
        }
    }

    fn after(self, byte: u8) -> Self {
        let rest_of = |tag: &'static [u8], seen: u8| tag.get(seen.into()..).unwrap_or_default();
        match self {
            Self::BeforeOpening(0) | Self::AfterClosing if byte.is_ascii_whitespace() => self,
            Self::BeforeOpening(seen) => match rest_of(OPENING, seen) {
                [last] if *last == byte => Self::Inside(0),
                [next, ..] if *next == byte => Self::BeforeOpening(seen + 1),
                _ => Self::Answer,
            },
            Self::Inside(seen) => match rest_of(CLOSING, seen) {
                [last] if *last == byte => Self::AfterClosing,
                [next, ..] if *next == byte => Self::Inside(seen + 1),
                _ => Self::Inside((byte == b'<').into()),
            },
            Self::AfterClosing | Self::Answer => Self::Answer,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ThinkSplitter;

    /// The answer begins at `|`, which is not part of the text.
    fn check_every_split(fresh: ThinkSplitter, marked: &str) {
        let text = marked.replace('|', "");
        let answer_at = marked.find('|').unwrap_or(text.len());
        for second in 0..=text.len() {
            for first in 0..=second {
                let mut splitter = fresh.clone();
                for (start, end) in [(0, first), (first, second), (second, text.len())] {
                    let is_reasoning = splitter.is_reasoning(&text[start..end]);
                    assert_eq!(is_reasoning, end <= answer_at, "{marked:?} up to {end}");
                }
            }
        }
    }

    #[test]
    fn the_answer_begins_at_the_same_byte_however_the_text_is_split() {
        for marked in [
            "|Hello <think>a</think>",
            "<think>a</think>|b",
            " \n<think>a < b </thin <</think> \n|<think>c",
            "<think></think>|.",
            "<think>never closed",
            "<think>a</think>\n",
            "<t|able>",
            "<think|ing>a</thinking>",
            "<|/think>a",
        ] {
            check_every_split(ThinkSplitter::new(), marked);
        }
    }

    #[test]
    fn a_template_may_have_written_the_opening_tag() {
        for marked in ["So</think>\n|a", "<think>So</think>|a", "never closed"] {
            check_every_split(ThinkSplitter::new().starts_in_reasoning(true), marked);
        }
    }
}
