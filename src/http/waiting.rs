//! A measured request that has no response yet.

use std::sync::Arc;

use http::request::Parts;
use http::{HeaderMap, Method, Response};

use super::HttpHandle;
use super::compressed::Compressed;
use super::request::Watch;
use super::settings::Settings;
use super::tap::{Tap, outcome_of_status};
use crate::Outcome;

/// Dropping it cancels the request.
#[derive(Debug)]
pub(super) struct Waiting {
    pub(super) handle: HttpHandle,
    settings: Arc<Settings>,
    /// hyper drops the body of a successful response to some methods, unread.
    is_bodiless: bool,
    /// Stays set if the handler panics, which may be caught before this is dropped.
    pub(super) is_polling: bool,
    is_answered: bool,
}

impl Waiting {
    /// Starts measuring, unless the request is skipped, and leaves a handle in its extensions.
    pub(super) fn start(settings: &Arc<Settings>, head: &mut Parts) -> Option<Self> {
        let handle = settings.open(head)?;
        head.extensions.insert(handle.clone());
        Some(Self {
            handle,
            settings: Arc::clone(settings),
            is_bodiless: matches!(head.method, Method::HEAD | Method::CONNECT),
            is_polling: false,
            is_answered: false,
        })
    }

    /// A reader for the request's body.
    pub(super) fn watch(&self, headers: &HeaderMap) -> Watch {
        let compressed = Compressed::of(headers, &self.settings.read_options);
        Watch::new(self.handle.clone(), compressed)
    }

    /// A reader for the response's body, unless the handler has taken the tracker.
    pub(super) fn tap<B>(mut self, response: &Response<B>) -> Option<Box<Tap>> {
        self.is_answered = true;
        let status = response.status();
        let Some(tracker) = self.handle.take_for_layer() else {
            self.handle.set_status(status.as_u16());
            // The engine may yet finish an answer that the client was refused.
            if let Some(outcome) = outcome_of_status(&self.handle, status) {
                self.handle.set_outcome(outcome);
            }
            return None;
        };
        let mut tap = Tap::new(
            tracker,
            status,
            response.headers(),
            self.settings.read_options.clone(),
            Some(self.handle.clone()),
            Arc::clone(&self.settings.warnings),
        );
        if self.is_bodiless {
            tap.give_up("the response to HEAD or CONNECT holds no answer");
        }
        Some(Box::new(tap))
    }

    pub(super) fn end(&self, outcome: Outcome) {
        // Holds for a tracker that the handler has taken, too.
        self.handle.set_outcome(outcome);
        if let Some(mut tracker) = self.handle.take_for_layer() {
            tracker.end(outcome);
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if self.is_answered {
            return;
        }
        let panicked = self.is_polling || std::thread::panicking();
        self.end(if panicked {
            Outcome::Dropped
        } else {
            Outcome::Cancelled
        });
    }
}
