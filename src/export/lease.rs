//! Keeping a recorder's handle for as long as it is sure to work.
//!
//! A handle is dead for good if it predates the recorder, or once an exporter's idle timeout has
//! dropped its series. Asking for one at each use is safe, but it cost more than a request's samples
//! did. So a handle is kept until upkeep next renews the sinks, which it does every second.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

/// How many times one sink has been renewed.
#[derive(Clone, Default)]
pub(super) struct Term(Arc<AtomicUsize>);

impl Term {
    pub(super) fn end(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// The term in which a handle was given, and the address of the recorder that gave it.
type Given = (usize, usize);

pub(super) struct Lease<H> {
    term: Term,
    held: RwLock<Option<(Given, H)>>,
}

impl<H> Lease<H> {
    pub(super) fn new(term: &Term) -> Self {
        Self {
            term: term.clone(),
            held: RwLock::new(None),
        }
    }

    /// Shows `update` the handle that `recorder` has given in this term, or else a new one.
    #[inline]
    pub(super) fn with(
        &self,
        recorder: usize,
        register: impl FnOnce() -> H,
        update: impl FnOnce(&H),
    ) {
        let now = (self.term.0.load(Relaxed), recorder);
        let held = self.held.read().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, handle)) = held.as_ref().filter(|(given, _)| *given == now) {
            return update(handle);
        }
        drop(held);
        let handle = register();
        update(&handle);
        *self.held.write().unwrap_or_else(PoisonError::into_inner) = Some((now, handle));
    }
}
