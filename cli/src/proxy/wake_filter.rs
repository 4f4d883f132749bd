//! Spares a source the polls that cannot give anything.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

const ASLEEP: u8 = 0;
const POLLING: u8 = 1;
const DUE: u8 = 2;

/// Polls a source only if it has been woken, and keeps it from waking a task that will poll it anyway.
///
/// The task that serves a client also drives the upstream's connection. hyper's two halves wake each
/// other for every frame, so without this each token would run the task twice.
pub struct WakeFilter {
    shared: Arc<Shared>,
    waker: Waker,
}

struct Shared {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        if self.state.swap(DUE, Ordering::AcqRel) == ASLEEP {
            self.task.wake();
        }
    }
}

impl WakeFilter {
    pub fn new() -> Self {
        let shared = Arc::new(Shared {
            state: AtomicU8::new(DUE),
            task: AtomicWaker::new(),
        });
        Self {
            waker: Arc::clone(&shared).into(),
            shared,
        }
    }

    /// As with any stream, the caller must poll again after an item, without being woken.
    pub fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        source: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let Shared { state, task } = &*self.shared;
        let change = |from, to| {
            let result = state.compare_exchange(from, to, Ordering::AcqRel, Ordering::Acquire);
            result.is_ok()
        };
        task.register(cx.waker());
        if !change(DUE, POLLING) {
            return Poll::Pending;
        }
        let poll = source(&mut Context::from_waker(&self.waker));
        if poll.is_ready() {
            change(POLLING, DUE);
        } else if !change(POLLING, ASLEEP) {
            cx.waker().wake_by_ref();
        }
        poll
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Task(AtomicU8);

    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[test]
    fn no_wake_is_lost_and_none_is_needless() {
        let task = Arc::new(Task::default());
        let wakes = || task.0.load(Ordering::Relaxed);
        let waker = Arc::clone(&task).into();
        let cx = &mut Context::from_waker(&waker);
        let mut filter = WakeFilter::new();

        let mut kept = None;
        let _ = filter.poll(cx, |cx| {
            kept = Some(cx.waker().clone());
            Poll::<()>::Pending
        });
        assert_eq!(filter.poll(cx, |_| Poll::Ready(1)), Poll::Pending);
        kept.unwrap().wake();
        assert_eq!(wakes(), 1);

        let waking = |poll| {
            move |cx: &mut Context<'_>| {
                cx.waker().wake_by_ref();
                poll
            }
        };
        assert_eq!(filter.poll(cx, waking(Poll::Ready(2))), Poll::Ready(2));
        assert_eq!(wakes(), 1, "after an item the caller polls again unasked");
        assert_eq!(filter.poll(cx, waking(Poll::Pending)), Poll::Pending);
        assert_eq!(wakes(), 2, "a source that yields must be polled again");
        assert_eq!(filter.poll(cx, |_| Poll::Ready(3)), Poll::Ready(3));
        assert_eq!(filter.poll(cx, |_| Poll::Ready(4)), Poll::Ready(4));
    }
}
