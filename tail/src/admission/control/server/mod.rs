//! Watches the open streams, and says whether the server has room for another.

mod learning;
mod limits;

use std::collections::{BTreeMap, BTreeSet};

use super::evidence::{Evidence, LIKELY, SampleId};
use super::line::Line;
use super::paces::{Pace, Paces};
use super::slowdown::{FOR_ENDS, FOR_GAPS, Slowdown};
use super::starts::{Flow, Start, Starts};
use super::terms::{Progress, Strictest, Terms, Watched};

/// Every open stream is looked at this often, in seconds.
const LOOK_EVERY: f64 = 0.2;

/// The server's own limit is tested again this long after it last turned a request away, in seconds.
const RETEST_AFTER: f64 = 5.0;

/// The longest pause between requests that test a server that shows no sign of health.
const MAX_PROBE_PAUSE: f64 = 4.0;

/// Requests that a limit lets in within this many seconds may reach the server in any order.
const TIE: f64 = 0.001;

/// What more streams have been seen to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Harm {
    SlowPace,
    FullBatch,
    LateStart,
    LateEnd,
    TurnedAway,
}

/// Names an open stream. Later admissions have larger numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StreamId(u64);

#[derive(Debug)]
struct Stream<W> {
    request: W,
    terms: Terms,
    arrived: f64,
    admitted: f64,
    /// The first of those that were let in with it. It can overtake only earlier ones.
    place: StreamId,
    seen: Progress,
    /// Its mean gap at the first look that showed one.
    first_gap: Option<f64>,
    /// What it found when it was admitted.
    open_before: usize,
    ended_before: u64,
    was_sure_of_slot: bool,
    none_starting: bool,
    /// Its places in the evidence.
    start: Option<SampleId>,
    end: SampleId,
    welcome: SampleId,
}

#[derive(Debug)]
pub(super) struct Server<W> {
    streams: BTreeMap<StreamId, Stream<W>>,
    /// The streams that have had no chunk yet, oldest first.
    starting: Vec<StreamId>,
    /// The opaque streams after which none has started. They may stand in the server's queue.
    unconfirmed: BTreeSet<StreamId>,
    admitted: StreamId,
    newest_started: StreamId,
    ended: u64,

    strictest: Strictest,
    gaps: Slowdown,
    ends: Slowdown,
    late_end_at: f64,
    starts: Starts,
    /// A request that the server turned away has the time 1 here, and any other 0.
    welcomes: Evidence,
    /// The open streams at which the server turns requests away, and when it last did.
    own_limit: Option<(usize, f64)>,
    /// The most streams that have lately been getting chunks at once, and when.
    most_running: (usize, f64),

    now: f64,
    looked_at: f64,
    /// When a request was last held back or waited long in the server's line, or the cap was near.
    pressed_at: f64,
    flow: Flow,
    /// The last admission or healthy stream, and how many probes have been sent since the latter.
    alive_at: f64,
    probes: i32,
}

impl<W: Watched> Server<W> {
    pub(super) fn new() -> Self {
        Self {
            streams: BTreeMap::new(),
            starting: Vec::new(),
            unconfirmed: BTreeSet::new(),
            admitted: StreamId::default(),
            newest_started: StreamId::default(),
            ended: 0,
            strictest: Strictest::default(),
            gaps: Slowdown::new(FOR_GAPS),
            ends: Slowdown::new(FOR_ENDS),
            late_end_at: f64::MIN,
            starts: Starts::default(),
            welcomes: Evidence::default(),
            own_limit: None,
            most_running: (0, 0.0),
            now: 0.0,
            looked_at: 0.0,
            pressed_at: 0.0,
            flow: Flow::default(),
            alive_at: 0.0,
            probes: 0,
        }
    }

    pub(super) fn open(&self) -> usize {
        self.streams.len()
    }

    /// A time within which nearly every admitted request has its first chunk.
    pub(super) fn first_chunk_within(&self) -> f64 {
        self.starts.waits.high()
    }

    /// The time to the first chunk of a request that finds a free slot.
    pub(super) fn first_chunk_usually(&self) -> f64 {
        self.starts.slots.usual_wait()
    }

    /// The same, once a burst's line has gone.
    pub(super) fn first_chunk_soon(&self) -> f64 {
        let at_once = (self.strictest.first).map_or(f64::INFINITY, |it| self.starts.at_once(it));
        self.first_chunk_usually().min(at_once)
    }

    /// Notes the limits of a request that wants the server.
    pub(super) fn expect(&mut self, class: usize, terms: Terms) {
        self.strictest.see(class, terms, self.now);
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
        let reached = self.limits().filter(|&(limit, _)| limit <= open);
        reached.eq([(open, Harm::FullBatch)])
            && deadline.is_some_and(|deadline| self.starts.slots.take_probe(deadline))
    }

    pub(super) fn admit(&mut self, request: W, terms: Terms, arrived: f64) -> StreamId {
        let (open, now) = (self.open(), self.now);
        let can_start = !request.progress().is_opaque;
        let tied = (self.streams.get(&self.admitted))
            .filter(|last| now - last.admitted < TIE && self.limit().is_some());
        self.admitted.0 += 1;
        let stream = Stream {
            request,
            terms,
            arrived,
            admitted: now,
            place: tied.map_or(self.admitted, |last| last.place),
            seen: Progress::default(),
            first_gap: None,
            open_before: open,
            ended_before: self.ended,
            was_sure_of_slot: self.starts.slots.is_sure(open),
            none_starting: self.starting.is_empty(),
            start: can_start.then(|| self.starts.admitted(open, self.starting.len(), now)),
            end: self.ends.evidence.begin(open, open, now),
            welcome: self.welcomes.add(open, 0.0),
        };
        self.streams.insert(self.admitted, stream);
        self.starting.push(self.admitted);
        self.alive_at = now;
        self.admitted
    }

    /// Notes that the server has said that it is too busy for this stream.
    pub(super) fn turned_away(&mut self, id: StreamId) {
        if let Some(stream) = self.streams.get(&id) {
            self.welcomes.end(stream.welcome, 1.0);
            // The server has lately run more than that, so this is one caller's quota.
            if stream.open_before < self.most_running.0 {
                self.welcomes.clear();
            }
            let limit = self.welcomes.harmful_crowd(0.9, LIKELY, self.now);
            self.own_limit = limit.map(|limit| (limit, self.now));
        }
    }

    /// Call [`Self::advance`] first, so that the stream's first chunk has been seen.
    pub(super) fn release(&mut self, id: StreamId) -> Option<W> {
        let stream = self.streams.remove(&id)?;
        self.starting.retain(|&other| other != id);
        self.unconfirmed.remove(&id);
        self.ended += 1;
        let ahead = self.unconfirmed.first().zip(self.starting.first());
        let is_taken = ahead.is_some_and(|(opaque, waiting)| opaque < waiting);
        let seen = stream.request.progress();
        // One that gave up in the server's queue has made no room.
        if seen.chunks > 0 || seen.is_opaque {
            self.starts.stream_ended(is_taken, self.now);
        }
        if let Some(start) = stream.start {
            self.starts.waited(start, self.now - stream.admitted);
        }
        if let Some(allowed) = stream.terms.pace.filter(|_| seen.chunks > 1) {
            let gap = (seen.last - seen.first) / (seen.chunks - 1) as f64;
            let allowed = allowed * stream.request.final_chunk_size().unwrap_or(1.0);
            self.gaps.ended(gap / allowed, stream.admitted, self.now);
        }
        self.learn_from_end(&stream, seen);
        Some(stream.request)
    }

    pub(super) fn advance(&mut self, now: f64) {
        let dt = (now - self.now).max(0.0);
        self.now += dt;
        self.starts.pass(dt, self.line());
        (self.own_limit).take_if(|(_, at)| self.now - *at > RETEST_AFTER);
        self.rest_pace_if_idle();
        let deadline = self.strictest.first;
        let mut running = self.running();
        let mut starting = std::mem::take(&mut self.starting);
        let mut first_in_line = None;
        starting.retain(|&id| {
            let waits = !self.has_started(id, first_in_line, running);
            running += usize::from(!waits);
            if waits && id >= self.newest_started {
                first_in_line.get_or_insert(id);
            }
            waits
        });
        self.starting = starting;
        if deadline.is_some_and(|it| self.starts.finds_bypass(it, self.now)) {
            self.line_up_overtaken();
        }

        if let Some(deadline) = deadline {
            let (running, line) = (
                self.running().saturating_sub(self.unconfirmed.len()),
                self.line(),
            );
            (self.starts).look(running, line, self.flow, deadline, self.now);
            self.note_pressure(running, line, deadline);
        }
        if self.now - self.looked_at >= LOOK_EVERY {
            self.looked_at = self.now;
            self.look_at_all();
            if deadline
                .is_some_and(|it| self.starts.finds_crowding(self.streams.len(), it, self.now))
            {
                self.line_up_overtaken();
            }
        }
    }

    fn line_up_overtaken(&mut self) {
        let unstarted = self.streams.iter().filter(|(_, it)| it.start.is_some());
        self.starting = unstarted.map(|(&id, _)| id).collect();
        self.newest_started = StreamId::default();
    }

    fn running(&self) -> usize {
        self.open() - self.starting.len()
    }

    fn line(&self) -> Line {
        let overtaken = (self.starting).partition_point(|&id| id < self.newest_started);
        let first = (self.starting.get(overtaken)).and_then(|id| self.streams.get(id));
        Line {
            length: self.starting.len() - overtaken,
            wait: first.map_or(0.0, |stream| self.now - stream.admitted),
            overtaken,
        }
    }

    fn has_started(
        &mut self,
        id: StreamId,
        first_in_line: Option<StreamId>,
        running: usize,
    ) -> bool {
        let open = self.open();
        let Some(stream) = self.streams.get_mut(&id) else {
            return true;
        };
        stream.seen = stream.request.progress();
        if stream.seen.is_opaque && id >= self.newest_started {
            self.unconfirmed.insert(id);
        }
        let Some(sample) = stream.start else {
            return true;
        };
        let has_chunk = stream.seen.chunks > 0;
        let wait = match (stream.seen.is_opaque, has_chunk) {
            (true, _) => 0.0,
            (false, true) => (stream.arrived + stream.seen.first - stream.admitted).max(0.0),
            (false, false) => self.now - stream.admitted,
        };
        if has_chunk || stream.seen.is_opaque {
            stream.start = None;
            self.starts.waited(sample, wait);
        }
        // Or it would count as a slow end for as long as it runs.
        if has_chunk && !stream.seen.is_opaque && stream.terms.whole.is_none() {
            self.ends.evidence.leave_out(stream.end);
        }
        let Some(deadline) = self.strictest.first.filter(|_| !stream.seen.is_opaque) else {
            return stream.start.is_none();
        };
        // One that is late while later ones have started is slow by itself, and is taken to be running.
        let is_overtaken = id < self.newest_started;
        if !(has_chunk || (is_overtaken && wait > deadline)) {
            return false;
        }
        let is_behind = first_in_line.is_some_and(|first| first < stream.place);
        if is_behind && self.starts.is_bypass(wait, deadline, self.now) {
            return true;
        }
        let none_ended = stream.ended_before == self.ended;
        let start = Start {
            sample,
            admitted: stream.admitted,
            wait,
            has_chunk,
            is_overtaken,
            has_overtaken: is_behind,
            running,
            streaming: open.saturating_sub(self.starts.waiting) as f64,
            waiting: self.starts.waiting as f64,
            had_room: has_chunk && none_ended,
            had_slot: stream.was_sure_of_slot || none_ended,
            found_no_line: stream.none_starting,
        };
        if !self.starts.has_bypass() {
            self.newest_started = self.newest_started.max(stream.place);
        }
        self.unconfirmed = self.unconfirmed.split_off(&id);
        self.starts.started(start, deadline, self.now);
        true
    }

    fn look_at_all(&mut self) {
        let open = self.open();
        let mut paces = Vec::with_capacity(open);
        let (mut any_healthy, mut any_whole) = (false, false);
        for (id, stream) in &mut self.streams {
            if stream.seen.is_opaque {
                // Its class may have been settled only when its body was read.
                stream.terms = stream.request.terms();
                // It may be healthy in silence.
                let age = self.now - stream.admitted;
                any_healthy |= stream.terms.whole.is_some_and(|limit| age < limit);
            } else if self.starting.binary_search(id).is_err() {
                let before = std::mem::replace(&mut stream.seen, stream.request.progress());
                let count = stream.seen.chunks.saturating_sub(before.chunks);
                if count > 0 && before.chunks > 0 {
                    let mean = (stream.seen.last - before.last) / count as f64;
                    any_healthy |= stream.terms.pace.is_none_or(|allowed| mean <= allowed);
                    let age = stream.seen.last - stream.seen.first;
                    paces.push(Pace {
                        gap: mean,
                        count: count as f64,
                        first_gap: stream.first_gap,
                        age,
                        usual_gap: age / (stream.seen.chunks - 1) as f64,
                    });
                    stream.first_gap.get_or_insert(mean);
                }
                // One that was taken to be running may have started since.
                if let Some(sample) = stream.start.take_if(|_| stream.seen.chunks > 0) {
                    let wait = stream.arrived + stream.seen.first - stream.admitted;
                    self.starts.started_unseen(sample, wait);
                }
            }
            any_whole |= stream.terms.whole.is_some();
        }
        let paces = Paces::new(paces);
        for gap in paces.samples() {
            self.gaps.evidence.add(open, gap);
        }
        if paces.len() >= self.most_running.0 || self.now - self.most_running.1 > RETEST_AFTER {
            self.most_running = (paces.len(), self.now);
        }
        let begun = (self.streams.values()).filter(|it| it.seen.chunks > 0 && !it.seen.is_opaque);
        let silences = begun.map(|it| self.now - it.arrived - it.seen.last);
        self.flow = Flow {
            is_healthy: any_healthy,
            is_moving: paces.len() > 0,
            silence: silences.reduce(f64::min).unwrap_or(0.0),
            is_overloaded: self.ends.limit().is_some(),
        };
        if any_healthy {
            (self.alive_at, self.probes) = (self.now, 0);
        }
        if !any_whole {
            self.ends.lift();
        }
        self.learn_from_gaps(&paces);
    }
}
