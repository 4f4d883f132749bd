//! An hour of a server that is slow but alive, in virtual time, has no stall.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use futures_util::stream::{self, LocalBoxStream, StreamExt};
use goodput::{Outcome, Progress, RequestHandle, StageGuard, TrackExt, Tracker};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::rig::{Rig, chat};

/// One step of the engine, and of upkeep.
const STEP_MS: u64 = 250;
const SECOND: u64 = 1000 / STEP_MS;
const HOUR: u64 = 3600 * SECOND;
const SLOTS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Traffic {
    FourTimesCapacity,
    SlowReaders,
    LongTools,
    LoneLongPrefill,
    LongWholeCalls,
}

struct Job {
    request: RequestHandle,
    /// Steps in which the engine works and has nothing to show, and then steps with a chunk.
    prefill: u64,
    chunks: u64,
    gives_up_at: u64,
    ready: Rc<Cell<bool>>,
    output: Output,
    /// When its reader or its tool is next done.
    busy_until: u64,
    tool: Option<StageGuard>,
}

enum Output {
    Stream(LocalBoxStream<'static, &'static str>),
    Whole(Box<Tracker>),
}

impl Job {
    fn new(rig: &Rig, traffic: Traffic, now: u64, random: &mut ChaCha8Rng) -> Self {
        let tracker = rig.monitor.start();
        let (request, ready) = (tracker.handle().clone(), Rc::new(Cell::new(false)));
        let (prefill, chunks) = match traffic {
            Traffic::LoneLongPrefill => (random.random_range(60..100) * SECOND, 8),
            Traffic::LongWholeCalls => (random.random_range(20..80) * SECOND, 1),
            _ => (random.random_range(0..3), random.random_range(10..70)),
        };
        let output = if traffic == Traffic::LongWholeCalls {
            request.set_streamed(false).set_target_tokens(2000);
            Output::Whole(Box::new(tracker))
        } else {
            let ready = Rc::clone(&ready);
            let poll = move |_: &mut Context<'_>| match ready.take() {
                true => Poll::Ready(Some("a")),
                false => Poll::Pending,
            };
            let tokens = stream::poll_fn(poll).track_items(tracker);
            Output::Stream(tokens.without_end_marker().boxed_local())
        };
        let patience = if prefill > 3 { 300 } else { 20 };
        Self {
            request,
            prefill,
            chunks,
            gives_up_at: now + patience * SECOND,
            ready,
            output,
            busy_until: 0,
            tool: None,
        }
    }

    /// Says whether it goes on.
    fn step(&mut self, traffic: Traffic, now: u64, random: &mut ChaCha8Rng) -> bool {
        if now < self.busy_until {
            return true;
        }
        self.tool = None;
        if self.prefill > 0 {
            self.prefill -= 1;
            return true;
        }
        self.chunks -= 1;
        let stream = match &mut self.output {
            Output::Stream(stream) => stream,
            Output::Whole(tracker) => {
                tracker.tokens(2000);
                tracker.end(Outcome::Completed);
                return false;
            }
        };
        let cx = &mut Context::from_waker(Waker::noop());
        self.ready.set(true);
        assert!(stream.poll_next_unpin(cx).is_ready());
        let lingers = matches!(traffic, Traffic::SlowReaders | Traffic::LongTools);
        if lingers && random.random_bool(0.1) {
            self.busy_until = now + random.random_range(10..120) * SECOND;
            if traffic == Traffic::SlowReaders {
                return self.chunks > 0;
            }
            self.tool = Some(self.request.pause("tool"));
        }
        assert!(stream.poll_next_unpin(cx).is_pending());
        self.chunks > 0
    }
}

/// The worst state of an hour, or of the minute after the server has frozen.
fn worst_state(traffic: Traffic, seed: u64, freezes_at: Option<u64>) -> Progress {
    let (rig, random) = (Rig::new(chat()), &mut ChaCha8Rng::seed_from_u64(seed));
    let (mut queue, mut running) = (VecDeque::<Job>::new(), Vec::<Job>::new());
    let mut worst = Progress::Idle;
    for now in 0..freezes_at.map_or(HOUR, |at| at + 60 * SECOND) {
        let (slots, arrives) = match traffic {
            // A job takes 41 steps on average, and a whole call 200.
            Traffic::FourTimesCapacity => (SLOTS, random.random_bool(4.0 * SLOTS as f64 / 41.0)),
            Traffic::LongWholeCalls => (SLOTS, random.random_bool(2.0 * SLOTS as f64 / 200.0)),
            Traffic::LoneLongPrefill => (1, running.is_empty() && random.random_bool(0.1)),
            Traffic::SlowReaders | Traffic::LongTools => (usize::MAX, random.random_bool(0.005)),
        };
        if arrives {
            queue.push_back(Job::new(&rig, traffic, now, random));
        }
        queue.retain(|job| now < job.gives_up_at);
        let admitted = queue.len().min(slots - running.len());
        running.extend(queue.drain(..admitted));
        rig.wait(STEP_MS);
        if freezes_at.is_none_or(|at| now < at) {
            running.retain_mut(|job| job.step(traffic, now, random));
        }
        rig.monitor.upkeep();
        worst = worst.max(rig.monitor.progress());
    }
    worst
}

const ALL: [Traffic; 5] = [
    Traffic::FourTimesCapacity,
    Traffic::SlowReaders,
    Traffic::LongTools,
    Traffic::LoneLongPrefill,
    Traffic::LongWholeCalls,
];

fn check(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        for traffic in ALL {
            let worst = worst_state(traffic, seed, None);
            assert_eq!(worst, Progress::Flowing, "{traffic:?}, seed {seed}");
        }
        let frozen = worst_state(Traffic::FourTimesCapacity, seed, Some(60 * SECOND));
        assert_eq!(frozen, Progress::Stalled, "seed {seed}");
    }
}

#[test]
fn a_busy_server_is_never_stalled_and_a_frozen_one_is() {
    check(0..1);
}

#[test]
#[ignore = "takes a minute"]
fn nor_with_nineteen_more_seeds() {
    check(1..20);
}
