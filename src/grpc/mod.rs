//! Measures a server-streaming gRPC call with tonic, in its handler or in its client.
//!
//! [`Call`] wraps the future of the response and then its stream, so that a status, a deadline or a
//! hang-up gets its own outcome at whichever point it comes.

mod call;
mod status;
mod stream;

pub use self::call::Call;
pub use self::stream::CallStream;
