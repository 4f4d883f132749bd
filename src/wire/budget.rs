//! One limit on the memory that many bodies hold together.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Each buffer has this much outside the budget, so that an ordinary event is always read.
const FREE_BYTES: usize = 4 << 10;
/// A buffer past this is large, and cannot take the last quarter of the budget.
const SMALL_BYTES: usize = 256 << 10;

/// Limits the bytes that all of its [buffers](Self::buffer) hold together. Clones share the limit.
///
/// Give it to [`ReadOptions::memory_budget`](super::ReadOptions::memory_budget). A quarter of it is
/// kept for buffers of up to 256 KiB, so that a few huge bodies cannot crowd out the ordinary ones.
///
/// ```
/// let budget = goodput::wire::MemoryBudget::new(4 << 20);
/// let (mut first, mut second) = (budget.buffer(), budget.buffer());
/// let body = vec![b' '; 2 << 20];
/// assert!(first.try_extend(&body));
/// assert!(!second.try_extend(&body));
/// first.clear();
/// assert!(second.try_extend(&body));
/// ```
#[derive(Clone, Debug)]
pub struct MemoryBudget(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    limit: usize,
    used: AtomicUsize,
}

impl MemoryBudget {
    /// A budget of this many bytes.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Shared {
            limit: bytes,
            used: AtomicUsize::new(0),
        }))
    }

    /// An empty buffer that takes its memory from this budget.
    pub fn buffer(&self) -> Buffer {
        Buffer {
            bytes: Vec::new(),
            taken: 0,
            budget: self.clone(),
        }
    }

    fn try_take(&self, bytes: usize, is_large: bool) -> bool {
        let limit = self.0.limit - usize::from(is_large) * (self.0.limit / 4);
        let with_more = |used: usize| used.checked_add(bytes).filter(|&all| all <= limit);
        self.0
            .used
            .fetch_update(Relaxed, Relaxed, with_more)
            .is_ok()
    }
}

/// Bytes that count against a [`MemoryBudget`] until they are cleared or dropped.
pub struct Buffer {
    bytes: Vec<u8>,
    /// How much of the budget it holds.
    taken: usize,
    budget: MemoryBudget,
}

impl Buffer {
    /// Appends `more`, unless the budget or the allocator has no room for it.
    #[must_use]
    pub fn try_extend(&mut self, more: &[u8]) -> bool {
        let needed = self.bytes.len() + more.len();
        let has_room = needed <= self.bytes.capacity() || self.try_grow(needed);
        if has_room {
            self.bytes.extend_from_slice(more);
        }
        has_room
    }

    /// Empties the buffer, and gives its memory back.
    pub fn clear(&mut self) {
        self.bytes.clear();
        if self.bytes.capacity() > FREE_BYTES {
            self.bytes = Vec::new();
        }
        if self.taken > 0 {
            self.budget.0.used.fetch_sub(self.taken, Relaxed);
            self.taken = 0;
        }
    }

    fn try_grow(&mut self, needed: usize) -> bool {
        // Growing by a share keeps the copying linear, and a small share wastes little of the budget.
        let capacity = needed.max(self.bytes.capacity() + self.bytes.capacity() / 4);
        let more = capacity.saturating_sub(FREE_BYTES + self.taken);
        if more > 0 && !self.budget.try_take(more, needed > SMALL_BYTES) {
            return false;
        }
        self.taken += more;
        let reserved = self.bytes.try_reserve_exact(capacity - self.bytes.len());
        reserved.is_ok()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Without its bytes, which may be a user's text.
impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.bytes.len())
    }
}
