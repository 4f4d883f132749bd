use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::lock::lock;
use crate::{RequestHandle, Tracker};

/// What a handler finds in the extensions of a measured request.
///
/// It dereferences to the request's [`RequestHandle`], for adding a class, a model, stages or
/// retries. What the handler sets wins over what the layer reads from the bodies.
///
#[cfg_attr(not(doctest), doc = include_str!("samples/handle.md"))]
#[derive(Clone, Debug)]
pub struct HttpHandle(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    request: RequestHandle,
    /// Waits here until the handler, or else the response, takes it.
    tracker: Mutex<Option<Tracker>>,
    requested_choices: AtomicU64,
    upload_broke: AtomicBool,
}

impl HttpHandle {
    pub(super) fn new(tracker: Tracker) -> Self {
        Self(Arc::new(Shared {
            request: tracker.handle().clone(),
            tracker: Mutex::new(Some(tracker)),
            requested_choices: AtomicU64::new(1),
            upload_broke: AtomicBool::new(false),
        }))
    }

    /// Takes over the request, to count its tokens at their source.
    ///
    /// The layer then passes the response on unread, and unless the client leaves first, how the
    /// request ends is up to the tracker's new owner: take it after the request has been validated.
    /// Gives `None` once the tracker has been taken or the handler has returned.
    pub fn take_tracker(&self) -> Option<Tracker> {
        lock(&self.0.tracker).take()
    }

    pub(super) fn set_requested_choices(&self, choices: u64) {
        self.0.requested_choices.store(choices, Ordering::Relaxed);
    }

    pub(super) fn set_upload_broke(&self) {
        self.0.upload_broke.store(true, Ordering::Relaxed);
    }

    pub(super) fn upload_broke(&self) -> bool {
        self.0.upload_broke.load(Ordering::Relaxed)
    }

    pub(super) fn requested_choices(&self) -> u64 {
        self.0.requested_choices.load(Ordering::Relaxed)
    }
}

impl Deref for HttpHandle {
    type Target = RequestHandle;

    fn deref(&self) -> &RequestHandle {
        &self.0.request
    }
}
