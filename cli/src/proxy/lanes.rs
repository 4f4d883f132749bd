//! Keeps the work on huge bodies off the threads that carry tokens.
//!
//! One task does everything for a client. While its bodies are large or come fast, that task is
//! polled on a spare thread, where such clients take turns and hold up only each other.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::sync::{Notify, oneshot};

/// A connection is light if it holds no more than this, and moves no more than this at once.
const LIGHT_BYTES: usize = 64 << 10;
/// Over time it may move a megabyte a second, which is some thousands of tokens.
const TIME_A_BYTE: Duration = Duration::from_micros(1);
const BURST: Duration = TIME_A_BYTE.saturating_mul(LIGHT_BYTES as u32);

type Work = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The spare thread. Being only one, it also bounds the memory that parsing takes.
#[derive(Clone, Debug)]
pub struct SlowLane(mpsc::Sender<Turn>);

/// One poll of a connection, which is then sent back unless it has ended.
type Turn = (Work, Arc<Workload>, oneshot::Sender<Work>);

impl SlowLane {
    /// It must be called inside the runtime.
    pub fn start() -> io::Result<Self> {
        let (sender, turns) = mpsc::channel::<Turn>();
        let runtime = tokio::runtime::Handle::current();
        let serve = move || {
            let _for_timers_and_sockets = runtime.enter();
            for (mut work, workload, back) in turns {
                let waker = Waker::from(Arc::clone(&workload));
                workload.is_in_slow_lane.store(true, Relaxed);
                let poll = || work.as_mut().poll(&mut Context::from_waker(&waker));
                let poll = catch_unwind(AssertUnwindSafe(poll));
                workload.is_in_slow_lane.store(false, Relaxed);
                if let Ok(Poll::Pending) = poll {
                    let _ = back.send(work);
                }
            }
        };
        thread::Builder::new()
            .name("slow-lane".into())
            .spawn(serve)?;
        Ok(Self(sender))
    }

    /// Runs a connection to its end, each poll in the lane that suits its workload.
    pub async fn run(self, mut work: Work, workload: Arc<Workload>) {
        loop {
            let while_light = poll_fn(|cx| match workload.is_heavy() {
                true => Poll::Ready(false),
                false => work.as_mut().poll(cx).map(|()| true),
            });
            if while_light.await {
                return;
            }
            let (back, polled) = oneshot::channel();
            let _ = self.0.send((work, Arc::clone(&workload), back));
            let Ok(unfinished) = polled.await else {
                return;
            };
            work = unfinished;
            workload.woken.notified().await;
        }
    }
}

/// How much work one connection is giving.
#[derive(Debug, Default)]
pub struct Workload {
    /// As of the last note, which spares the ordinary poll a lock and a look at the clock.
    was_heavy: AtomicBool,
    is_in_slow_lane: AtomicBool,
    recent: Mutex<Recent>,
    woken: Notify,
}

#[derive(Debug, Default)]
struct Recent {
    /// When the bytes so far would have passed at the pace of a light connection.
    paid_off: Option<Instant>,
    held: usize,
}

impl Workload {
    /// Notes the bytes that have just been handled, and how many are held for parsing.
    pub fn note(&self, bytes: usize, held: usize) {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let owed = (recent.paid_off).map_or(Duration::ZERO, |at| at.saturating_duration_since(now));
        let owed = owed + TIME_A_BYTE * bytes.min(2 * LIGHT_BYTES) as u32;
        // Capped, so that the tokens that follow a long prompt are not in the slow lane.
        (recent.paid_off, recent.held) = (Some(now + owed.min(2 * BURST)), held);
        (self.was_heavy).store(owed > BURST || held > LIGHT_BYTES, Relaxed);
    }

    pub fn is_in_slow_lane(&self) -> bool {
        self.is_in_slow_lane.load(Relaxed)
    }

    /// A body calls this before each frame. If it is pending, the task changes lanes.
    pub fn poll_proceed(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.was_heavy.load(Relaxed) && !self.is_in_slow_lane() {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    fn is_heavy(&self) -> bool {
        if self.was_heavy.load(Relaxed) {
            let held = self.recent.lock().map_or(0, |recent| recent.held);
            self.note(0, held);
        }
        self.was_heavy.load(Relaxed)
    }
}

impl Wake for Workload {
    fn wake(self: Arc<Self>) {
        self.woken.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_leaves_the_runtimes_thread_only_while_it_holds_much() {
        let (workload, home) = (Arc::<Workload>::default(), thread::current().id());
        let (seen, were_at_home) = std::sync::mpsc::channel();
        let own = Arc::clone(&workload);
        let work = async move {
            for held in [LIGHT_BYTES, LIGHT_BYTES + 1, LIGHT_BYTES + 1, 0] {
                own.note(0, held);
                poll_fn(|cx| own.poll_proceed(cx)).await;
                seen.send(thread::current().id() == home).unwrap();
            }
            tokio::task::yield_now().await;
            seen.send(thread::current().id() == home).unwrap();
        };
        SlowLane::start()
            .unwrap()
            .run(Box::pin(work), workload)
            .await;
        let were_at_home: Vec<_> = were_at_home.iter().collect();
        assert_eq!(were_at_home, [true, false, false, false, true]);
    }
}
