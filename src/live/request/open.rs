//! The requests that are open.

use std::sync::{Arc, Mutex};

use super::state::Request;
use crate::support::lock::lock;

/// A set that once grew past this gives its memory back when it is next empty.
const KEPT_PLACES: usize = 1024;
/// How many places are looked at under the lock at once.
const BLOCK: usize = 256;

/// A request's place among the open ones.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slot(u32);

#[derive(Default)]
pub(in crate::live) struct OpenRequests(Mutex<Slab>);

/// Its places stay put, so that it can be walked a block at a time.
#[derive(Default)]
struct Slab {
    places: Vec<Option<Arc<Request>>>,
    free: Vec<u32>,
}

impl OpenRequests {
    pub(super) fn insert(&self, request: Arc<Request>) -> Slot {
        let slab = &mut *lock(&self.0);
        let index = slab.free.pop().unwrap_or(slab.places.len() as u32);
        *crate::series::at_or_added(&mut slab.places, index as usize) = Some(request);
        Slot(index)
    }

    pub(super) fn remove(&self, Slot(index): Slot) {
        let mut slab = lock(&self.0);
        let removed = slab.places.get_mut(index as usize).and_then(Option::take);
        slab.free.extend(removed.is_some().then_some(index));
        if slab.places.len() > KEPT_PLACES && slab.free.len() == slab.places.len() {
            *slab = Slab::default();
        }
    }

    pub(super) fn holds(&self, Slot(index): Slot, request: &Arc<Request>) -> bool {
        let slab = lock(&self.0);
        matches!(slab.places.get(index as usize), Some(Some(held)) if Arc::ptr_eq(held, request))
    }

    /// Every open request, a block at a time and under no lock. Others may start and end meanwhile.
    pub(super) fn blocks(&self) -> impl Iterator<Item = Vec<(Slot, Arc<Request>)>> {
        (0..).map_while(|block| {
            let slab = lock(&self.0);
            let places = slab
                .places
                .chunks(BLOCK)
                .nth(block)?
                .iter()
                .zip(block * BLOCK..);
            let open = places.filter_map(|(it, index)| Some((Slot(index as u32), it.clone()?)));
            Some(open.collect())
        })
    }
}
