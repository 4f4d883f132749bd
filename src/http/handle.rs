use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use super::intent::Intent;
use super::keys::Keys;
use crate::support::lock::lock;
use crate::wire::request::Setting;
use crate::{RequestHandle, Tracker};

/// The handle of a measured request. A handler finds it in the extensions of the request, and a
/// client finds it in the extensions of the response.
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
    intent: Mutex<Intent>,
    keys: Keys,
    upload_broke: AtomicBool,
}

impl HttpHandle {
    pub(super) fn new(tracker: Tracker, intent: Intent, keys: Keys) -> Self {
        Self(Arc::new(Shared {
            request: tracker.handle().clone(),
            tracker: Mutex::new(Some(tracker)),
            intent: Mutex::new(intent),
            keys,
            upload_broke: AtomicBool::new(false),
        }))
    }

    /// Takes over the request, to count its tokens at their source.
    ///
    /// The layer then passes the response on unread. How the request ends is up to the tracker's new
    /// owner, unless the client leaves before the response or the response has an error status.
    /// Gives `None` once the tracker has been taken or the handler has returned.
    ///
    /// If a `?` or an inner timeout drops the tracker, the outcome is `dropped`. Choose another
    /// beforehand with [`Tracker::set_drop_outcome`].
    pub fn take_tracker(&self) -> Option<Tracker> {
        let tracker = self.take_for_layer()?;
        self.intent().hand_over(self);
        Some(tracker)
    }

    /// Whether a name that the server chose, such as its id for the request, is fit for a record.
    /// It is if it is one word that repeats no key of the request's headers or query.
    pub fn may_record(&self, name: &str) -> bool {
        is_one_word(name) && !self.0.keys.are_in(name)
    }

    pub(super) fn take_for_layer(&self) -> Option<Tracker> {
        lock(&self.0.tracker).take()
    }

    /// Notes a setting from the request's body.
    pub(super) fn apply(&self, setting: Setting) {
        let is_ours = lock(&self.0.tracker).is_some();
        self.intent().apply(self, setting, is_ours);
    }

    pub(super) fn intent(&self) -> MutexGuard<'_, Intent> {
        lock(&self.0.intent)
    }

    pub(super) fn set_upload_broke(&self) {
        self.0.upload_broke.store(true, Ordering::Relaxed);
    }

    pub(super) fn upload_broke(&self) -> bool {
        self.0.upload_broke.load(Ordering::Relaxed)
    }
}

/// Text with spaces is no name, and may be a prompt.
pub(super) fn is_one_word(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_graphic())
}

impl Deref for HttpHandle {
    type Target = RequestHandle;

    fn deref(&self) -> &RequestHandle {
        &self.0.request
    }
}
