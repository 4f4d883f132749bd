//! What the plain adapters take for a token.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

/// An item that is generated output and nothing else, for [`TrackExt::track_items`] and
/// [`TrackExt::track_results`].
///
/// Text and token ids have it. Bytes and events do not, because an error's body or an event with
/// only a role would then pass for the first token.
///
/// ```
/// use goodput::Token;
///
/// struct Sampled { id: u32, logprob: f32 }
/// impl Token for Sampled {}
///
/// struct Accepted(Vec<Sampled>);
/// impl Token for Accepted {
///     fn token_count(&self) -> u64 {
///         self.0.len() as u64
///     }
/// }
/// ```
///
/// [`TrackExt::track_items`]: crate::TrackExt::track_items
/// [`TrackExt::track_results`]: crate::TrackExt::track_results
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a token, so it cannot be timed as one",
    label = "its items are not text or token ids",
    note = "for `Result`s of tokens, call `track_results`",
    note = "for events, call `track_with`, and tell the tracker which of them are output",
    note = "for the bytes of a response, use `goodput::http::ClientLayer` or `MonitorLayer`",
    note = "if every value of your own type is a token, write `impl goodput::Token for YourType {{}}`"
)]
pub trait Token {
    /// Its text, if nobody has counted the tokens in that. Empty text is no output.
    fn token_text(&self) -> Option<&str> {
        None
    }

    /// How many tokens it holds, if it has no [text](Self::token_text). Zero is no output.
    fn token_count(&self) -> u64 {
        1
    }
}

impl Token for u16 {}
impl Token for u32 {}
impl Token for u64 {}
impl Token for usize {}
impl Token for i32 {}
impl Token for i64 {}

impl Token for str {
    #[inline]
    fn token_text(&self) -> Option<&str> {
        Some(self)
    }
}

macro_rules! by_deref {
    ($([$($generics:tt)*] $pointer:ty),+) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Token for $pointer {
            #[inline]
            fn token_text(&self) -> Option<&str> {
                (**self).token_text()
            }

            #[inline]
            fn token_count(&self) -> u64 {
                (**self).token_count()
            }
        }
    )+};
}

by_deref!(
    [] String,
    [] Cow<'_, str>,
    [T: Token + ?Sized] &T,
    [T: Token + ?Sized] Box<T>,
    [T: Token + ?Sized] Rc<T>,
    [T: Token + ?Sized] Arc<T>
);
