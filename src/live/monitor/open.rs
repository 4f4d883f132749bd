//! The set of open requests.

/// A request's place in its [`OpenSet`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slot(u32);

/// A slab whose places stay put, so that upkeep can walk it a block at a time.
pub(super) struct OpenSet<T> {
    places: Vec<Option<T>>,
    free: Vec<u32>,
}

impl<T> OpenSet<T> {
    /// A set that once grew past this gives its memory back when it is next empty.
    const KEPT_PLACES: usize = 1024;

    pub(super) const fn new() -> Self {
        Self {
            places: Vec::new(),
            free: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, value: T) -> Slot {
        let index = self.free.pop().unwrap_or_else(|| {
            self.places.push(None);
            (self.places.len() - 1) as u32
        });
        if let Some(place) = self.places.get_mut(index as usize) {
            *place = Some(value);
        }
        Slot(index)
    }

    #[inline]
    pub(super) fn remove(&mut self, Slot(index): Slot) {
        if self
            .places
            .get_mut(index as usize)
            .and_then(Option::take)
            .is_some()
        {
            self.free.push(index);
        }
        if self.places.len() > Self::KEPT_PLACES && self.free.len() == self.places.len() {
            *self = Self::new();
        }
    }

    pub(super) fn get(&self, Slot(index): Slot) -> Option<&T> {
        self.places.get(index as usize)?.as_ref()
    }

    /// What is in the `index`-th block of places; `None` past the last block.
    pub(super) fn block(&self, index: usize) -> Option<impl Iterator<Item = (Slot, &T)>> {
        const BLOCK: usize = 1024;
        let places = self
            .places
            .chunks(BLOCK)
            .nth(index)?
            .iter()
            .zip(index * BLOCK..);
        Some(places.filter_map(|(place, index)| Some((Slot(index as u32), place.as_ref()?))))
    }
}
