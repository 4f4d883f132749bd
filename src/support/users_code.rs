use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs the user's code, such as a callback, a recorder or a `tracing` subscriber, and goes on if it
/// panics.
///
/// The panic hook has reported it. Going further would break the stream, or in a thread-local's
/// destructor, where a subscriber may find its own thread-locals gone, abort the process.
#[inline]
pub(crate) fn contained(users_code: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(users_code));
}
