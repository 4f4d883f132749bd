//! Takes a body in pieces of any size, and hands its complete events to the interpreter.

use super::framing::{ObjectScanner, Syntax, blank_line_end, usual_event};
use super::gzip::{self, Gunzip};
use super::interpreter::Interpreter;
use super::{Buffer, Event, OnEvent, ReadError, ReadOptions, Reading};
use crate::Outcome;

/// Reads one response body as it arrives.
///
/// The result does not depend on how the bytes are split, and the work is linear in their number.
/// Reading stops at the end marker, at an error, or when the body proves unreadable.
///
/// ```
/// use goodput::Outcome;
/// use goodput::wire::Reader;
///
/// let mut reader = Reader::new();
/// let mut tokens = 0;
/// for bytes in [
///     "data: {\"choices\":[{\"delta\":{\"role\":\"assistant\"}}]}\n\ndata: {\"choi",
///     "ces\":[{\"delta\":{\"content\":\"Hi\"}}]}\n\n",
///     "data: {\"error\":{\"message\":\"out of memory\"}}\n\n",
/// ] {
///     reader.read(bytes.as_bytes(), |_, reading| tokens += reading.tokens);
/// }
/// let outcome = reader.end(|_, reading| tokens += reading.tokens);
///
/// assert_eq!((tokens, outcome), (1, Outcome::Failed));
/// assert_eq!(reader.error(), Some("out of memory"));
/// ```
#[derive(Debug)]
pub struct Reader {
    encoding: Encoding,
    text: TextReader,
    is_page: bool,
}

#[derive(Debug)]
enum Encoding {
    Undecided,
    Plain,
    Gzip(Box<Gunzip>),
}

impl Reader {
    /// A reader of the built-in dialects.
    #[inline]
    pub fn new() -> Self {
        Self::with_options(ReadOptions::new())
    }

    /// A reader with your own dialects or size limit.
    #[inline]
    pub fn with_options(options: ReadOptions) -> Self {
        let text = TextReader {
            syntax: None,
            unfinished: options.buffer(),
            bytes_read: 0,
            object: ObjectScanner::default(),
            max_event_size: options.max_event_size,
            interpreter: Interpreter::new(options),
        };
        Self {
            encoding: Encoding::Undecided,
            text,
            is_page: false,
        }
    }

    /// Reads the next piece of the body, and calls `on_event` for each event that it completes.
    pub fn read(&mut self, bytes: &[u8], mut on_event: impl FnMut(Event<'_>, &Reading)) {
        if self.outcome().is_none()
            && let Err(why) = self.decode(bytes, &mut on_event)
        {
            self.is_page = matches!(why, ReadError::Page);
            self.text.interpreter.give_up(why);
            // The bytes go on flowing, perhaps for long, and need no buffer any more.
            self.text.unfinished.clear();
        }
    }

    /// Says that the body has ended, and returns the outcome. A last event that lacks its closing
    /// blank line goes to `on_event`.
    pub fn end(&mut self, mut on_event: impl FnMut(Event<'_>, &Reading)) -> Outcome {
        if self.outcome().is_none()
            && let Err(why) = self.flush(&mut on_event)
        {
            self.text.interpreter.give_up(why);
        }
        self.text.unfinished.clear();
        self.text.interpreter.end()
    }

    /// The outcome, once it is certain.
    pub fn outcome(&self) -> Option<Outcome> {
        self.text.interpreter.outcome()
    }

    /// The server's own message if it reported an error, or else why the reading stopped early.
    pub fn error(&self) -> Option<&str> {
        self.text.interpreter.error()
    }

    /// The format, once it is recognised: one of the [module's names](super), or one of yours.
    pub fn dialect(&self) -> Option<&'static str> {
        self.text.interpreter.dialect()
    }

    /// Whether the body is a stream rather than one document, once its format is recognised.
    pub fn is_streamed(&self) -> Option<bool> {
        self.text.interpreter.is_streamed()
    }

    /// Whether the body is unreadable because it is a web page.
    pub(crate) fn is_page(&self) -> bool {
        self.is_page
    }

    /// How many bytes it has read, after decompression, and how many of them it still holds.
    pub(crate) fn bytes_read_and_held(&self) -> (usize, usize) {
        (self.text.bytes_read, self.text.unfinished.len())
    }

    /// How many chunks of reasoning came before the answer, once the answer has begun.
    pub fn reasoning_chunks(&self) -> Option<u64> {
        self.text.interpreter.answer.tally.reasoning_chunks()
    }

    /// Keeps the answer from being whole until this many choices have finished.
    pub(crate) fn expect_choices(&mut self, choices: u64) {
        self.text.interpreter.answer.choices.expect(choices);
    }

    fn flush(&mut self, on_event: OnEvent<'_>) -> Result<(), ReadError> {
        if let Encoding::Gzip(gunzip) = &mut self.encoding {
            gunzip.check_end()?;
        }
        self.text.flush(on_event)
    }

    fn decode(&mut self, mut bytes: &[u8], on_event: OnEvent<'_>) -> Result<(), ReadError> {
        if let Encoding::Undecided = self.encoding {
            self.encoding = match bytes.first() {
                None => return Ok(()),
                Some(&gzip::MAGIC) => Encoding::Gzip(Box::new(Gunzip::new())),
                Some(_) => Encoding::Plain,
            };
        }
        let Encoding::Gzip(gunzip) = &mut self.encoding else {
            return self.text.read(bytes, on_event);
        };
        while !bytes.is_empty() && self.text.interpreter.outcome().is_none() {
            let (text, soundness) = gunzip.inflate(&mut bytes);
            self.text.read(text, on_event)?;
            soundness?;
            // Blank lines and comments fill no buffer, but a bomb of them would still burn time.
            if self
                .text
                .bytes_read
                .saturating_sub(self.text.max_event_size)
                > gunzip.allowance()
            {
                return Err(ReadError::Bomb);
            }
        }
        Ok(())
    }
}

impl Default for Reader {
    fn default() -> Self {
        Self::new()
    }
}

/// The part of a reader that comes after decompression.
#[derive(Debug)]
struct TextReader {
    syntax: Option<Syntax>,
    /// The start of an event, or of the body while its syntax is undecided.
    unfinished: Buffer,
    bytes_read: usize,
    object: ObjectScanner,
    max_event_size: usize,
    interpreter: Interpreter,
}

impl TextReader {
    fn read(&mut self, bytes: &[u8], on_event: OnEvent<'_>) -> Result<(), ReadError> {
        self.bytes_read = self.bytes_read.saturating_add(bytes.len());
        if let Some(syntax) = self.syntax {
            return self.read_events(syntax, bytes, on_event);
        }
        let mut held = self.unfinished.to_vec();
        self.unfinished.clear();
        let mut opening = bytes;
        if !held.is_empty() {
            held.extend_from_slice(bytes);
            opening = &held;
        }
        self.syntax = Syntax::detect(&mut opening)?;
        match self.syntax {
            Some(syntax) => self.read_events(syntax, opening, on_event),
            None => self.hold(opening),
        }
    }

    fn read_events(
        &mut self,
        syntax: Syntax,
        mut bytes: &[u8],
        on_event: OnEvent<'_>,
    ) -> Result<(), ReadError> {
        while !bytes.is_empty() && self.interpreter.outcome().is_none() {
            if self.unfinished.is_empty() {
                bytes = self.skip_separators(syntax, bytes);
                if bytes.is_empty() {
                    break;
                }
            }
            let len = self.read_frame(syntax, bytes, on_event)?;
            bytes = bytes.get(len..).unwrap_or_default();
        }
        Ok(())
    }

    #[inline]
    fn skip_separators<'a>(&mut self, syntax: Syntax, bytes: &'a [u8]) -> &'a [u8] {
        let rest = syntax.skip_separators(bytes);
        if syntax == Syntax::Array {
            let mut separators = bytes.iter().take(bytes.len() - rest.len());
            self.interpreter.answer.is_array_closed |= separators.any(|&byte| byte == b']');
        }
        rest
    }

    /// Reads up to the end of a frame, or holds all of `bytes`. Returns how many it took.
    fn read_frame(
        &mut self,
        syntax: Syntax,
        bytes: &[u8],
        on_event: OnEvent<'_>,
    ) -> Result<usize, ReadError> {
        // Looks no further than the limit allows, so that a fault past it stays unseen however the
        // bytes are split.
        let room = self.max_event_size.saturating_sub(self.unfinished.len());
        let allowed = bytes.get(..room).unwrap_or(bytes);
        let end = match syntax {
            Syntax::ServerSentEvents => {
                if self.unfinished.is_empty()
                    && let Some((event, len)) = usual_event(allowed)
                {
                    self.interpreter.read_event(syntax, event, on_event)?;
                    return Ok(len);
                }
                blank_line_end(self.unfinished.last().copied(), allowed)
            }
            Syntax::Objects | Syntax::Array => self.object.end(allowed)?,
            Syntax::EventStream => {
                super::event_stream::frame_end(&self.unfinished, allowed, self.max_event_size)?
            }
        };
        let Some(last_part) = end.and_then(|end| bytes.get(..end)) else {
            self.check_size(self.unfinished.len() + bytes.len())?;
            self.hold(bytes)?;
            return Ok(bytes.len());
        };
        self.complete_event(syntax, last_part, on_event)?;
        Ok(last_part.len())
    }

    fn complete_event(
        &mut self,
        syntax: Syntax,
        last_part: &[u8],
        on_event: OnEvent<'_>,
    ) -> Result<(), ReadError> {
        if self.unfinished.is_empty() {
            return self.interpreter.read(syntax, last_part, on_event);
        }
        self.hold(last_part)?;
        let result = self.interpreter.read(syntax, &self.unfinished, on_event);
        self.unfinished.clear();
        result
    }

    fn hold(&mut self, bytes: &[u8]) -> Result<(), ReadError> {
        let has_room = self.unfinished.try_extend(bytes);
        has_room.then_some(()).ok_or(ReadError::NoRoom)
    }

    fn check_size(&self, size: usize) -> Result<(), ReadError> {
        if size <= self.max_event_size {
            return Ok(());
        }
        Err(ReadError::TooLarge(self.max_event_size))
    }

    fn flush(&mut self, on_event: OnEvent<'_>) -> Result<(), ReadError> {
        let rest = &*self.unfinished;
        match self.syntax {
            None if !Syntax::could_begin_with(rest) => Err(ReadError::UnknownSyntax),
            Some(Syntax::ServerSentEvents) => self.interpreter.read_unclosed(rest, on_event),
            // A second object, even a torn one, shows that the first was no whole document.
            Some(Syntax::Objects) if !rest.is_empty() => {
                self.interpreter.answer.begin_event();
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
