//! What the open streams are taken to say about the server.

use super::super::server::Server;
use super::super::{Harm, StreamId, Terms};
use super::{Scripted, assert_near, first_within, whole_within};

/// Nothing may depend on the clock's starting at zero.
const START: f64 = 100.0;

struct Watching {
    server: Server<Scripted>,
    now: f64,
}

impl Watching {
    fn new() -> Self {
        let mut server = Server::new();
        server.advance(START);
        Self { server, now: START }
    }

    fn admit(&mut self, request: &Scripted, queued: f64) -> StreamId {
        let terms = request.terms.get();
        self.server.expect(0, terms);
        self.server.admit(request.clone(), terms, self.now - queued)
    }

    fn open(&mut self, terms: Terms) -> (Scripted, StreamId) {
        let request = Scripted::new(terms);
        let stream = self.admit(&request, 0.0);
        (request, stream)
    }

    fn pass(&mut self, time: f64) -> Option<usize> {
        self.now += time;
        self.server.advance(self.now);
        self.server.limit().map(|(limit, _)| limit)
    }

    /// Opens a stream whose first chunk comes after `wait`.
    fn start(&mut self, terms: Terms, wait: f64) -> (Scripted, StreamId) {
        let (request, stream) = self.open(terms);
        request.chunk(wait);
        self.pass(wait);
        (request, stream)
    }

    /// After 32 lone requests, two streams are running.
    fn healthy() -> (Self, [(Scripted, StreamId); 2]) {
        let mut watching = Self::new();
        for _ in 0..32 {
            let (_, stream) = watching.start(first_within(2.0), 0.1);
            watching.pass(1.0);
            watching.server.release(stream);
        }
        let running = [(); 2].map(|()| watching.start(first_within(2.0), 0.1));
        (watching, running)
    }

    fn crowd(&mut self, count: usize) -> Vec<Scripted> {
        (0..count).map(|_| self.open(first_within(2.0)).0).collect()
    }

    /// The whole seconds at which a probe is sent, if one is asked for each second.
    fn probes(&mut self, seconds: u32, mut each_second: impl FnMut(f64)) -> Vec<u32> {
        let probed = (1..=seconds).filter(|_| {
            each_second(self.now + 1.0 - START);
            self.pass(1.0);
            let is_due = self.server.take_probe();
            if is_due {
                let (_, probe) = self.open(Terms::default());
                self.server.release(probe);
            }
            is_due
        });
        probed.collect()
    }
}

#[test]
fn a_wait_in_the_queue_is_no_part_of_the_servers_time_to_the_first_chunk() {
    let mut watching = Watching::new();
    for wait in [0.2, 0.4] {
        let request = Scripted::new(first_within(2.0));
        watching.admit(&request, 0.5);
        request.chunk(0.5 + wait);
        watching.pass(wait);
    }
    assert_near(watching.server.first_chunk_usually(), 0.3, 1e-9);
    assert_near(watching.server.first_chunk_within(), 0.3 + 4.0 * 0.1, 1e-9);
}

#[test]
fn a_request_that_may_have_waited_for_a_slot_does_not_set_the_usual_wait() {
    let mut watching = Watching::new();
    let (_, running) = watching.start(first_within(2.0), 0.2);
    let (waiting, _) = watching.open(first_within(2.0));
    watching.server.release(running);
    waiting.chunk(0.6);
    watching.pass(0.6);
    assert_near(watching.server.first_chunk_usually(), 0.2, 1e-9);
}

#[test]
fn a_request_that_a_later_one_overtook_is_slow_for_reasons_of_its_own() {
    let mut watching = Watching::new();
    watching.open(first_within(2.0));
    watching.start(first_within(2.0), 0.2);
    for _ in 0..10 {
        assert_eq!(watching.pass(1.0), None);
    }
}

#[test]
fn a_line_shows_a_full_batch_only_if_it_is_too_long_for_chance() {
    for (line, limit) in [(1, None), (3, Some((2, Harm::FullBatch)))] {
        let (mut watching, _) = Watching::healthy();
        watching.crowd(line);
        watching.pass(0.7);
        assert_eq!(watching.server.limit(), limit);
    }
}

#[test]
fn a_line_beside_a_free_slot_and_healthy_streams_is_not_waiting_for_them() {
    let (mut watching, [(running, _), (_, ending)]) = Watching::healthy();
    watching.crowd(3);
    watching.server.release(ending);
    running.chunk(0.9);
    assert_eq!(watching.pass(0.3), None);
    running.chunk(1.2);
    assert_eq!(watching.pass(0.5), None);
    // Now it looks like a hang.
    watching.pass(1.1);
    assert_eq!(watching.pass(0.3), Some(2));
}

#[test]
fn a_new_limit_stays_while_reading_the_prompt_for_a_free_slot_stalls_all_streams() {
    for (is_stalled, limit) in [(true, Some(2)), (false, None)] {
        let mut watching = Watching::new();
        for _ in 0..32 {
            let (_, stream) = watching.start(first_within(2.0), 0.1);
            watching.server.release(stream);
        }
        let arrived = watching.now;
        let [(running, _), (_, ending)] = [(); 2].map(|()| watching.start(first_within(2.0), 0.1));
        let step = |watching: &mut Watching, has_chunk: bool| {
            if has_chunk {
                running.chunk(watching.now + 0.25 - arrived);
            }
            watching.pass(0.25)
        };
        watching.crowd(8);
        assert_eq!((0..12).find_map(|_| step(&mut watching, true)), Some(2));
        watching.server.release(ending);
        let limits = [(); 3].map(|()| step(&mut watching, !is_stalled));
        assert_eq!(limits, [Some(2), limit, limit], "{is_stalled}");
    }
}

#[test]
fn a_server_that_has_never_started_anything_gives_no_evidence() {
    let mut watching = Watching::new();
    for _ in 0..100 {
        watching.crowd(1);
        assert_eq!(watching.pass(0.1), None);
    }
}

#[test]
fn the_limit_is_lifted_if_a_request_that_it_let_in_is_as_late_as_the_crowd_was() {
    let (mut watching, _) = Watching::healthy();
    let crowd = watching.crowd(3);
    assert!(watching.pass(3.0).is_some());
    crowd[0].chunk(3.0);
    watching.pass(0.0);
    crowd[1..].iter().for_each(|request| request.chunk(3.0));
    watching.pass(0.0);
    watching.crowd(1);
    assert!(watching.pass(1.9).is_some());
    assert_eq!(watching.pass(0.2), None);
}

#[test]
fn the_servers_own_limit_is_learnt_from_its_refusals_and_is_tested_after_five_seconds() {
    let (mut watching, _) = Watching::healthy();
    for limit in [None, Some((2, Harm::TurnedAway))] {
        let (_, stream) = watching.open(first_within(2.0));
        watching.server.turned_away(stream);
        watching.server.release(stream);
        assert_eq!(watching.server.limit(), limit);
    }
    assert_eq!([5.0, 0.1].map(|time| watching.pass(time)), [Some(2), None]);
}

#[test]
fn the_pause_between_probes_doubles_from_the_first_token_limit_up_to_four_seconds() {
    let mut watching = Watching::new();
    watching.open(first_within(1.5));
    assert_eq!(watching.probes(21, |_| {}), [2, 6, 11, 16, 21]);
}

#[test]
fn no_probe_is_sent_while_a_stream_is_healthy() {
    let paced = |pace| Terms {
        pace: Some(pace),
        ..first_within(1.5)
    };
    for (terms, has_chunks, probes) in [
        (paced(1.0), true, &[][..]),
        (paced(0.9), true, &[2, 6]),
        (paced(1.0), false, &[2, 6]),
    ] {
        let mut watching = Watching::new();
        let (request, _) = watching.start(terms, 0.0);
        let each_second = |age| _ = has_chunks.then(|| request.chunk(age));
        assert_eq!(watching.probes(8, each_second), probes);
    }

    // An answer that is not streamed is healthy until its limit.
    let mut watching = Watching::new();
    watching.admit(&Scripted::unstreamed(whole_within(5.0)), 0.0);
    assert_eq!(watching.probes(8, |_| {}), [6]);
}
