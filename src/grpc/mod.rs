//! Measures a server-streaming gRPC call with tonic, in its handler or in its client.
//!
//! [`Call`] wraps the future of the response and then its stream, so that a status, a deadline or a
//! hang-up gets its own outcome at whichever point it comes.
//!
//! | What happens | On the server | On the client |
//! |---|---|---|
//! | The connection breaks | `cancelled` | `failed` |
//! | The connection cannot be made | no record | `failed` |
//! | The handler or its stream panics | `dropped` | `failed` |
//!
//! An error code has the outcome of an HTTP status. The record holds that status, and the attribute
//! `grpc_code`. Once a message has been sent, a code that would mean `invalid` means `failed`.
//!
//! | Status | Codes |
//! |---|---|
//! | 400 | `INVALID_ARGUMENT`, `OUT_OF_RANGE` |
//! | 401, 403, 404, 409 | `UNAUTHENTICATED`, `PERMISSION_DENIED`, `NOT_FOUND`, `ALREADY_EXISTS`, in that order |
//! | 429 | `RESOURCE_EXHAUSTED` |
//! | 499 | `CANCELLED` |
//! | 500 | `UNKNOWN`, `INTERNAL`, `DATA_LOSS`, `ABORTED`, `FAILED_PRECONDITION` |
//! | 501 | `UNIMPLEMENTED` |
//! | 502 | tonic's own errors for a bad connection or an answer that is too large |
//! | 503 | `UNAVAILABLE` |
//! | 504 | `DEADLINE_EXCEEDED`, and tonic's own timeout |
//!
//! tonic does not say why it drops a handler. So a call that is dropped or `CANCELLED` at its deadline
//! is `timed_out`, and an earlier one is `cancelled`.

mod call;
mod status;
mod stream;

pub use self::call::Call;
pub use self::stream::CallStream;
