//! What a [`Call`](crate::Call) has been told of its protocol, as types. A setting that would act on
//! a guess does not compile.

use goodput::Token;

/// The call has been told.
#[derive(Debug)]
pub enum Stated {}

/// The call has not been told.
#[derive(Debug)]
pub enum Unstated {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Stated {}
    impl Sealed for super::Unstated {}
}

/// The call can tell which of its items are output: they are tokens, or it has been told.
#[diagnostic::on_unimplemented(
    message = "the call cannot tell which items of the type `{T}` are output",
    note = "call `.output_if(|item| ..)` first, or an event with only a role would pass for the first token"
)]
pub trait TellsOutput<T>: sealed::Sealed {
    /// Whether an item is output, unless the call has been told.
    fn is_output(item: &T) -> bool;
}

impl<T> TellsOutput<T> for Stated {
    fn is_output(_: &T) -> bool {
        true
    }
}

#[diagnostic::do_not_recommend]
impl<T: Token> TellsOutput<T> for Unstated {
    fn is_output(item: &T) -> bool {
        let has_tokens = || item.token_count() > 0;
        item.token_text()
            .map_or_else(has_tokens, |text| !text.is_empty())
    }
}

/// The call can tell the caller's mistakes from the server's.
#[diagnostic::on_unimplemented(
    message = "the call cannot tell which errors are the caller's own mistake",
    note = "call `.invalid_if(|error| ..)` first, or bad prompts would open the breaker",
    note = "if no error is, write `.invalid_if(|_| false)`"
)]
pub trait TellsInvalid: sealed::Sealed {}

impl TellsInvalid for Stated {}
