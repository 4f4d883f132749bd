//! Tells reasoning from the answer in text that marks it with tags.

/// What opens and what closes reasoning. The first pair is the one that a chat template may begin.
const TAGS: [[&[u8]; 2]; 8] = [
    [b"<think>", b"</think>"],
    [b"<thinking>", b"</thinking>"],
    [b"<thought>", b"</thought>"],
    [b"<reasoning>", b"</reasoning>"],
    [b"<seed:think>", b"</seed:think>"],
    [b"[THINK]", b"[/THINK]"],
    [b"<|channel>thought", b"<channel|>"],
    [b"<|channel|>analysis", b"<|end|>"],
];
#[cfg(feature = "http")]
pub(crate) const THINK_TAGS: [&[u8]; 2] = TAGS[0];

/// Follows a model's raw text, and says which pieces of it are reasoning.
///
/// Text inside a leading `<think>`…`</think>` is reasoning, however the tags are split. So is text
/// inside `<thinking>`, `<thought>`, `<reasoning>`, `<seed:think>` or `[THINK]`, and in the reasoning channel of Gemma or gpt-oss.
/// The answer begins with the first other character that is not white space. The splitter keeps no
/// text.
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

/// Where the text has got to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    BeforeOpening(Awaited),
    Inside(Awaited),
    AfterClosing,
    Answer,
}

/// A tag of one of the pairs, and how many of its bytes have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Awaited {
    pair: u8,
    seen: u8,
}

impl ThinkSplitter {
    /// A splitter for a model that writes both tags, or neither of them.
    pub const fn new() -> Self {
        Self(Place::START)
    }

    /// Says whether the chat template writes `<think>` itself, so that the model writes only
    /// `</think>`. Call it before the first piece of text.
    pub const fn starts_in_reasoning(self, starts: bool) -> Self {
        if starts {
            Self(Place::IN_THINK)
        } else {
            Self::new()
        }
    }

    /// Takes the next piece of text, and says whether that piece is reasoning.
    ///
    /// A piece that holds both reasoning and the start of the answer is part of the answer. Leading
    /// white space counts as reasoning, because it gives a reader nothing to read. So does text
    /// that may be the start of a tag.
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
    pub(crate) const START: Self = Self::BeforeOpening(Awaited { pair: 0, seen: 0 });
    pub(crate) const IN_THINK: Self = Self::Inside(Awaited { pair: 0, seen: 0 });

    /// Stops taking bytes once the answer has begun.
    pub(crate) fn advance(&mut self, mut text: impl Iterator<Item = u8>) {
        while *self != Self::Answer
            && let Some(byte) = text.next()
        {
            *self = self.after(byte);
        }
    }

    fn after(self, byte: u8) -> Self {
        let after = match self {
            Self::START | Self::AfterClosing if byte.is_ascii_whitespace() => Some(self),
            Self::BeforeOpening(awaited) => awaited.opening_after(byte),
            Self::Inside(awaited) => awaited.closing_after(byte),
            Self::AfterClosing | Self::Answer => None,
        };
        after.unwrap_or(Self::Answer)
    }
}

impl Awaited {
    /// Several opening tags begin alike, so the pair may change.
    fn opening_after(self, byte: u8) -> Option<Place> {
        let [opening, _] = TAGS.get(usize::from(self.pair))?;
        let so_far = opening.get(..self.seen.into())?;
        (0..).zip(TAGS).find_map(|(pair, [opening, _])| {
            let awaiting = |seen| Self { pair, seen };
            match opening.strip_prefix(so_far)?.strip_prefix(&[byte])? {
                [] => Some(Place::Inside(awaiting(0))),
                _ => Some(Place::BeforeOpening(awaiting(self.seen + 1))),
            }
        })
    }

    fn closing_after(self, byte: u8) -> Option<Place> {
        let [_, closing] = TAGS.get(usize::from(self.pair))?;
        let seen = match closing.get(self.seen.into()..)? {
            [last] if *last == byte => return Some(Place::AfterClosing),
            [next, ..] if *next == byte => self.seen + 1,
            _ => closing.starts_with(&[byte]).into(),
        };
        Some(Place::Inside(Self { seen, ..self }))
    }
}

#[cfg(test)]
mod tests {
    use super::ThinkSplitter;

    /// The answer begins at `^`, which is not part of the text.
    fn check_every_split(fresh: ThinkSplitter, marked: &str) {
        let text = marked.replace('^', "");
        let answer_at = marked.find('^').unwrap_or(text.len());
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
            "^Hello <think>a</think>",
            "<think>a</think>^b",
            " \n<think>a < b </thin <</think> \n^<think>c",
            "<think></think>^.",
            "<think>never closed",
            "<think>a</think>\n",
            "<t^able>",
            "<think^er>a</thinker>",
            "<thinking>a</think></thinking>^b",
            "<thought>a</thought>^b",
            "[THINK]a[[/THINK]^b",
            "[^1, 2]",
            "<|channel>thought\na<channel|>^b",
            "<|channel|>analysis<|message|>a<|end|>^<|start|>assistant",
            "<^/think>a",
        ] {
            check_every_split(ThinkSplitter::new(), marked);
        }
    }

    #[test]
    fn a_template_may_have_written_the_opening_tag() {
        for marked in ["So</think>\n^a", "<think>So</think>^a", "never closed"] {
            check_every_split(ThinkSplitter::new().starts_in_reasoning(true), marked);
        }
    }
}
