//! The threads that read responses.
//!
//! Reading a token costs less than waking a thread for it. So each thread has a runtime of its own,
//! no stream moves between threads, and a further thread is used only when the others are busy.

use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};

/// Above this share of the time, tokens begin to wait for their reader.
const BUSY: f64 = 0.25;
/// Streams that open at once show their cost only later, so their number counts too.
const STREAMS_PER_THREAD: usize = 512;

pub struct Workers {
    /// At least one.
    threads: Vec<Handle>,
    in_use: usize,
    last_review: (Instant, Duration),
    turn: usize,
}

impl Workers {
    /// The threads last as long as the process.
    pub fn start() -> std::io::Result<Self> {
        let start_one = |_| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let handle = runtime.handle().clone();
            std::thread::Builder::new()
                .name("goodput-reader".into())
                .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
            Ok(handle)
        };
        Ok(Self {
            threads: (0..cores())
                .map(start_one)
                .collect::<std::io::Result<_>>()?,
            in_use: 1,
            last_review: (Instant::now(), Duration::ZERO),
            turn: 0,
        })
    }

    /// How many files the runtimes hold open.
    pub fn files() -> u64 {
        4 * cores() as u64
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.threads[0].block_on(future)
    }

    /// `open` is how many streams are being read already.
    pub fn spawn(&mut self, open: u32, task: impl Future<Output = ()> + Send + 'static) {
        self.use_at_least(1 + open as usize / STREAMS_PER_THREAD);
        self.turn = (self.turn + 1) % self.in_use;
        self.threads[self.turn].spawn(task);
    }

    /// Takes more threads into use if the work since the last call needs them.
    pub fn review(&mut self, now: Instant) {
        let busy_time = |thread: &Handle| thread.metrics().worker_total_busy_duration(0);
        let busy: Duration = self.threads.iter().map(busy_time).sum();
        let (then, busy_then) = std::mem::replace(&mut self.last_review, (now, busy));
        let load = (busy - busy_then).div_duration_f64(now - then);
        self.use_at_least((load / BUSY).ceil() as usize);
    }

    fn use_at_least(&mut self, threads: usize) {
        self.in_use = threads.clamp(self.in_use, self.threads.len());
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, Into::into)
}
