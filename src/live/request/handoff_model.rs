//! Checks the hand-off under the interleavings and stale reads that `loom` can produce.

use std::sync::LazyLock;
use std::time::Duration;

use loom::sync::Arc;
use loom::thread;

use crate::model::config::ClassId;
use crate::model::content::Content;
use crate::model::objective::ObjectiveSet;
use crate::model::verdict::Expected;
use crate::support::clock::{Scale, Tick};
use crate::timeline::{Reports, Span, Timeline};
use crate::{Config, Record, Slo};

mod sync {
    pub(super) use loom::sync::Mutex;
    pub(super) use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
}

#[allow(
    clippy::duplicate_mod,
    dead_code,
    reason = "the same source, on loom's types"
)]
#[path = "handoff.rs"]
mod handoff;

/// The details are the class.
type Handoff = handoff::Handoff<ClassId>;
type Counts = Vec<(ClassId, ObjectiveSet)>;

const SCALE: Scale = Scale::NANOSECONDS;
const LOOSE: ClassId = ClassId(1);

/// With no bound on preemptions, three threads take hours.
fn model(check: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(check);
}

fn at(millis: u64) -> Tick {
    Tick(millis * 1_000_000)
}

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let slo = |limit| Slo::builder().ttft(limit).max_gap(limit).build().unwrap();
    Config::builder()
        .class("tight", slo(Duration::from_millis(100)))
        .class("loose", slo(Duration::from_secs(100)))
        .default_class("tight")
        .build()
        .unwrap()
});

fn spawn_tick(request: &Arc<Handoff>, now: Tick) -> thread::JoinHandle<Counts> {
    let request = Arc::clone(request);
    thread::spawn(move || {
        let claim = request.with_open(|open| {
            let seen = request.observe(&open.marks, now, SCALE, 0).seen;
            let (before, after) =
                open.claim(CONFIG.by_id(open.details).1, &seen, Expected::Stream)?;
            Some((open.details, after[0].without(before[0])))
        });
        claim.flatten().into_iter().collect()
    })
}

/// Plays the tracker's part, then checks that it and the ticks together counted each failed
/// objective of the final record once, in the final class, and nothing else.
fn stream_and_check(request: &Handoff, chunks: &[u64], ticks: Vec<thread::JoinHandle<Counts>>) {
    let mut timeline = Timeline::new(at(0));
    for &millis in chunks {
        if timeline.try_push(at(millis), 1, SCALE) {
            request.publish_chunk(&timeline, 1);
        } else {
            timeline.push(at(millis), 1, Content::Text, SCALE);
            request.with_open(|open| request.publish(open, &timeline));
        }
    }
    let (class, ([counted, ..], seen)) = request
        .close(|open| (open.details, open.claimed()))
        .unwrap();
    let span = Span {
        arrival: at(0),
        end: timeline.last(),
        scale: SCALE,
    };
    let mut record = Record::default();
    timeline.measure(span, &seen, &Reports::default(), &mut record);
    let failed = CONFIG.by_id(class).1.slo().judge(&record).failed_set();

    let mut counts = vec![(class, failed.without(counted))];
    counts.extend(ticks.into_iter().flat_map(|tick| tick.join().unwrap()));
    assert!(counts.iter().all(|(counted_in, _)| *counted_in == class));
    let mut objectives: Vec<_> = counts.iter().flat_map(|(_, set)| set.iter()).collect();
    objectives.sort();
    assert_eq!(objectives, failed.iter().collect::<Vec<_>>());
}

#[test]
fn a_tick_racing_tokens_that_are_just_in_time() {
    model(|| {
        let request = Arc::new(Handoff::new(at(0), ClassId::default()));
        let tick = spawn_tick(&request, at(301));
        stream_and_check(&request, &[100, 200, 300], vec![tick]);
    });
}

#[test]
fn two_ticks_racing_a_late_token() {
    model(|| {
        let request = Arc::new(Handoff::new(at(0), ClassId::default()));
        let ticks = vec![spawn_tick(&request, at(150)), spawn_tick(&request, at(300))];
        stream_and_check(&request, &[160], ticks);
    });
}

#[test]
fn a_tick_racing_a_change_of_class() {
    model(|| {
        let request = Arc::new(Handoff::new(at(0), ClassId::default()));
        let tick = spawn_tick(&request, at(150));
        let handle = Arc::clone(&request);
        let change = thread::spawn(move || {
            handle.with_open(|open| {
                open.details = if open.has_missed() {
                    open.details
                } else {
                    LOOSE
                }
            })
        });
        stream_and_check(&request, &[160], vec![tick]);
        change.join().unwrap();
    });
}

#[test]
fn a_tick_racing_the_chunk_that_ends_a_pause_never_takes_the_pause_for_silence() {
    model(|| {
        // The details are the ticks spent in a pause since the last chunk.
        let request = Arc::new(handoff::Handoff::new(at(0), at(900).0));
        let mut timeline = Timeline::new(at(0));
        timeline.push(at(50), 1, Content::Text, SCALE);
        request.with_open(|open| request.publish(open, &timeline));

        let shared = Arc::clone(&request);
        let tick = thread::spawn(move || {
            shared.with_open(|open| shared.observe(&open.marks, at(1000), SCALE, open.details))
        });
        request.with_open(|open| {
            timeline.skip(std::mem::take(&mut open.details));
            timeline.push(at(1000), 1, Content::Text, SCALE);
            request.publish(open, &timeline);
        });
        assert_eq!(tick.join().unwrap().unwrap().seen.max_gap, 50_000);
    });
}
