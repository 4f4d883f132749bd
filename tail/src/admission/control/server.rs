//! Watches the open streams, and says whether the server has room for another.

use std::collections::BTreeMap;

use super::average::Average;
use super::pace::{Gaps, Pace};
use super::slots::{Line, Slots};
use super::terms::{Progress, Strictest, Terms, Watched};
use super::window::{Passage, Window};

/// Every open stream is looked at this often, in seconds.
const LOOK_EVERY: f64 = 0.2;

/// A request with no chunk after this many first-token limits, which later ones have overtaken, is lost.
const LOST_AFTER: f64 = 3.0;

/// The longest pause between requests that test a server that shows no sign of health.
const MAX_PROBE_PAUSE: f64 = 8.0;

/// Names an open stream. Later admissions have larger numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StreamId(u64);

#[derive(Debug)]
struct Stream<W> {
    request: W,
    terms: Terms,
    arrived: f64,
    admitted: f64,
    seen: Progress,
    /// What it found when it was admitted.
    was_sure_of_slot: bool,
    none_starting: bool,
    none_open: bool,
    ended_before: u64,
}

#[derive(Debug)]
pub(super) struct Server<W> {
    streams: BTreeMap<StreamId, Stream<W>>,
    /// The streams that have had no chunk yet, oldest first.
    starting: Vec<StreamId>,
    admitted: StreamId,
    newest_started: StreamId,
    ended: u64,

    strictest: Strictest,
    pace: Pace,
    slots: Slots,
    to_first: Window,
    to_end: Window,
    /// The open streams whose end has a limit.
    with_end_limit: usize,
    first_chunk: Average,

    now: f64,
    looked_at: f64,
    /// The last admission or healthy stream, and how many probes have been sent since the latter.
    alive_at: f64,
    probes: i32,
}

impl<W: Watched> Server<W> {
    pub(super) fn new() -> Self {
        Self {
            streams: BTreeMap::new(),
            starting: Vec::new(),
            admitted: StreamId::default(),
            newest_started: StreamId::default(),
            ended: 0,
            strictest: Strictest::default(),
            pace: Pace::default(),
            slots: Slots::default(),
            to_first: Window::default(),
            to_end: Window::default(),
            with_end_limit: 0,
            first_chunk: Average::default(),
            now: 0.0,
            looked_at: 0.0,
            alive_at: 0.0,
            probes: 0,
        }
    }

    pub(super) fn open(&self) -> usize {
        self.streams.len()
    }

    /// The most streams that may be open now, if the server has shown any limit.
    pub(super) fn limit(&self) -> Option<usize> {
        self.limits().into_iter().flatten().min()
    }

    /// A time within which nearly every admitted request has its first chunk.
    pub(super) fn first_chunk_within(&self) -> f64 {
        self.first_chunk.high()
    }

    /// The time to the first chunk of a request that finds a free slot.
    pub(super) fn first_chunk_usually(&self) -> f64 {
        self.slots.usual_wait()
    }

    /// Notes the limits of a request that wants the server.
    pub(super) fn expect(&mut self, class: usize, terms: Terms) {
        self.strictest.see(class, terms, self.now);
    }

    /// Notes that a request found no room, so that the limits at work stay in force.
    pub(super) fn held_back(&mut self, reserve: usize) {
        let binds =
            |limit: Option<usize>| limit.is_some_and(|limit| limit <= self.open() + reserve);
        let [_, slots, to_first, to_end] = self.limits().map(binds);
        if slots {
            self.slots.needed(self.now);
        }
        if to_first {
            self.to_first.needed(self.now);
        }
        if to_end {
            self.to_end.needed(self.now);
        }
    }

    /// Whether a request should be sent past the limit, to learn whether the limit still holds.
    pub(super) fn take_probe(&mut self) -> bool {
        let deadline = self.strictest.first;
        let first_pause = deadline.unwrap_or(1.0);
        let pause = (first_pause * 2f64.powi(self.probes)).min(MAX_PROBE_PAUSE.max(first_pause));
        // Streams that hang for good must not keep a recovered server idle.
        if self.now - self.alive_at > pause {
            self.probes = self.probes.saturating_add(1);
            return true;
        }
        let open = self.open();
        let [pace, slots, to_first, to_end] = self.limits();
        let mut others = [pace, to_first, to_end].into_iter().flatten();
        slots == Some(open)
            && others.all(|limit| open < limit)
            && deadline.is_some_and(|deadline| self.slots.take_probe(deadline))
    }

    pub(super) fn admit(&mut self, request: W, terms: Terms, arrived: f64) -> StreamId {
        self.admitted.0 += 1;
        let stream = Stream {
            request,
            terms,
            arrived,
            admitted: self.now,
            seen: Progress::default(),
            was_sure_of_slot: self.slots.is_sure(self.open()),
            none_starting: self.starting.is_empty(),
            none_open: self.streams.is_empty(),
            ended_before: self.ended,
        };
        self.with_end_limit += usize::from(terms.whole.is_some());
        self.streams.insert(self.admitted, stream);
        self.starting.push(self.admitted);
        self.alive_at = self.now;
        self.admitted
    }

    /// Call [`Self::advance`] first, so that the stream's first chunk has been seen.
    pub(super) fn release(&mut self, id: StreamId) -> Option<W> {
        let stream = self.streams.remove(&id)?;
        self.starting.retain(|&other| other != id);
        self.ended += 1;
        let Progress {
            chunks,
            first,
            last,
            ..
        } = stream.request.progress();
        if let Some(allowed) = stream.terms.pace.filter(|_| chunks > 1) {
            let gap = (last - first) / (chunks - 1) as f64;
            self.pace.ended(gap / allowed, stream.admitted);
        }
        if let Some(limit) = stream.terms.whole {
            self.with_end_limit -= 1;
            let limit = stream.request.final_whole().unwrap_or(limit);
            let was_late = self.now - stream.arrived > limit;
            // One that failed at once says nothing about how fast the server is.
            if was_late || stream.seen.is_opaque || stream.seen.chunks > 0 {
                let passage = Passage {
                    share: (self.now - stream.admitted) / limit,
                    limit,
                    was_late,
                    was_alone: stream.none_open,
                };
                self.to_end.passed(&passage, self.now);
            }
        }
        Some(stream.request)
    }

    pub(super) fn advance(&mut self, now: f64) {
        let dt = (now - self.now).max(0.0);
        self.now += dt;
        self.slots.pass(dt);
        if !self.starting.is_empty() {
            self.to_first.busy_for(dt);
        }
        if self.with_end_limit > 0 {
            self.to_end.busy_for(dt);
        }
        let mut starting = std::mem::take(&mut self.starting);
        starting.retain(|&id| !self.has_started(id));
        self.starting = starting;

        if let Some(deadline) = self.strictest.first {
            let line = self.line();
            self.slots.look(self.running(), line, deadline, self.now);
            (self.to_first).look(line.wait / deadline, self.starting.len(), self.now);
        }
        if self.now - self.looked_at >= LOOK_EVERY {
            self.looked_at = self.now;
            self.look_at_all();
        }
    }

    fn running(&self) -> usize {
        self.open() - self.starting.len()
    }

    fn limits(&self) -> [Option<usize>; 4] {
        let deadline = self.strictest.first;
        let without_end_limit = self.open() - self.with_end_limit;
        let to_end = self.to_end.size().filter(|_| self.with_end_limit > 0);
        [
            self.pace.limit(),
            deadline.and_then(|deadline| self.slots.limit(deadline)),
            (deadline.and(self.to_first.size())).map(|size| size.saturating_add(self.running())),
            to_end.map(|size| size.saturating_add(without_end_limit)),
        ]
    }

    fn line(&self) -> Line {
        let overtaken = self
            .starting
            .partition_point(|&id| id < self.newest_started);
        let first = self
            .starting
            .get(overtaken)
            .and_then(|id| self.streams.get(id));
        Line {
            length: self.starting.len() - overtaken,
            wait: first.map_or(0.0, |stream| self.now - stream.admitted),
        }
    }

    fn has_started(&mut self, id: StreamId) -> bool {
        let Some(stream) = self.streams.get_mut(&id) else {
            return true;
        };
        stream.seen = stream.request.progress();
        let too_long = |deadline| self.now - stream.admitted > LOST_AFTER * deadline;
        stream.seen.is_opaque |= stream.seen.chunks == 0
            && id < self.newest_started
            && self.strictest.first.is_some_and(too_long);
        if stream.seen.is_opaque {
            return true;
        }
        let Some(deadline) = self.strictest.first.filter(|_| stream.seen.chunks > 0) else {
            return stream.seen.chunks > 0;
        };
        self.newest_started = self.newest_started.max(id);
        let wait = (stream.arrived + stream.seen.first - stream.admitted).max(0.0);
        let had_slot = stream.was_sure_of_slot || stream.ended_before == self.ended;
        self.slots.started(wait, had_slot, deadline, self.now);
        self.first_chunk.add(wait.min(deadline));
        let passage = Passage {
            share: wait / deadline,
            limit: deadline,
            was_late: stream
                .terms
                .first
                .is_some_and(|limit| stream.seen.first > limit),
            was_alone: stream.none_starting,
        };
        self.to_first.passed(&passage, self.now);
        true
    }

    fn look_at_all(&mut self) {
        let mut gaps = Vec::with_capacity(self.streams.len());
        // A stream with a limit on its end, or none at all, may be healthy in silence.
        let mut any_healthy = false;
        for stream in self.streams.values_mut() {
            if stream.seen.is_opaque {
                // Its class may have been settled only when its body was read.
                let terms = stream.request.terms();
                self.with_end_limit -= usize::from(stream.terms.whole.is_some());
                self.with_end_limit += usize::from(terms.whole.is_some());
                stream.terms = terms;
                any_healthy |= terms
                    .whole
                    .is_some_and(|limit| self.now - stream.admitted < limit);
            } else if stream.seen.chunks > 0 {
                let before = std::mem::replace(&mut stream.seen, stream.request.progress());
                let count = stream.seen.chunks.saturating_sub(before.chunks);
                if count > 0 {
                    let mean = (stream.seen.last - before.last) / count as f64;
                    any_healthy |= stream.terms.pace.is_none_or(|allowed| mean <= allowed);
                    gaps.push(Gaps { mean, count });
                }
            }
        }
        let mut oldest_first = self.streams.values();
        let oldest = oldest_first.find_map(|it| Some((self.now - it.admitted) / it.terms.whole?));
        // The oldest is likely to be the longest answer, and lateness of its own proves nothing.
        let share = oldest.unwrap_or(0.0).min(1.0);
        self.to_end.look(share, self.with_end_limit, self.now);
        if any_healthy {
            (self.alive_at, self.probes) = (self.now, 0);
        }
        let (open, allowed) = (self.open(), self.strictest.pace);
        self.pace.look(&mut gaps, open, allowed, self.now);
    }
}
