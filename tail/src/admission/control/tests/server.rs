//! What the open streams are taken to say about the server.

use super::super::server::Server;
use super::super::{StreamId, Terms};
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
        self.server.limit()
    }

    /// Opens a stream whose first chunk comes after `wait`.
    fn start(&mut self, terms: Terms, wait: f64) -> (Scripted, StreamId) {
        let (request, stream) = self.open(terms);
        request.chunk(wait);
        self.pass(wait);
        (request, stream)
    }

    /// Admits ten requests, and ends them all `time` later.
    fn serve_ten(&mut self, request: &Scripted, queued: f64, time: f64) {
        let streams = [(); 10].map(|()| self.admit(request, queued));
        self.pass(time);
        for stream in streams {
            self.server.release(stream);
        }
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
fn an_overtaken_request_is_taken_to_be_running_after_three_limits() {
    for (waited, cap) in [(5.0, 1), (6.0, 2)] {
        let mut watching = Watching::new();
        watching.open(first_within(2.0));
        watching.start(first_within(2.0), 0.2);
        watching.pass(waited);
        watching.open(first_within(2.0));
        assert_eq!(watching.pass(0.7), Some(cap));
    }
}

#[test]
fn a_crowd_behind_an_overtaken_request_is_counted_without_it() {
    for (crowd, limit) in [(3, None), (4, Some(1))] {
        let mut watching = Watching::new();
        watching.open(first_within(2.0));
        watching.start(first_within(2.0), 0.2);
        (0..crowd).for_each(|_| drop(watching.open(first_within(2.0))));
        assert_eq!(watching.pass(0.5), limit);
    }
}

#[test]
fn a_server_that_starts_nothing_is_sent_no_more_once_a_request_is_late() {
    let mut watching = Watching::new();
    watching.open(first_within(2.0));
    assert_eq!(watching.pass(2.0), None);
    assert_eq!(watching.pass(0.1), Some(1));
    assert_eq!(watching.pass(60.0), Some(1));
}

#[test]
fn late_first_chunks_limit_the_streams_to_those_running_and_those_that_can_start_in_time() {
    // Forty start together after 0.5 s, so 160 could start within the limit. A lone request takes
    // a quarter of the limit, and the late ones bring the aim down to 0.25 + 0.2 × 0.75.
    for (queued, limit) in [(1.5, None), (1.6, Some(40 + 64))] {
        let mut watching = Watching::new();
        let request = Scripted::new(first_within(2.0));
        (0..40).for_each(|_| _ = watching.admit(&request, queued));
        request.chunk(queued + 0.5);
        assert_eq!(watching.pass(0.5), limit);
    }
}

#[test]
fn late_ends_limit_the_streams_that_have_such_a_limit_and_no_others() {
    let request = Scripted::unstreamed(whole_within(4.0));
    // Ten end in 1 s, so 40 could end within the limit. The aim is 0.25 + 0.33 × 0.75 of that.
    for (queued, limit) in [(3.0, None), (3.1, Some(20 + 3))] {
        let mut watching = Watching::new();
        watching.pass(50.0);
        watching.serve_ten(&request, queued, 1.0);
        (0..3).for_each(|_| drop(watching.open(Terms::default())));
        assert_eq!(watching.server.limit(), None);
        watching.admit(&request, 0.0);
        assert_eq!(watching.server.limit(), limit);
    }
}

#[test]
fn requests_that_fail_at_once_do_not_pass_for_a_fast_server() {
    let terms = whole_within(4.0);
    let answered = Scripted::new(terms);
    answered.chunk(0.0);
    let limit_after = |requests: &[&Scripted]| {
        let mut watching = Watching::new();
        watching.serve_ten(&Scripted::new(terms), 3.1, 1.0);
        watching.open(terms);
        for request in requests {
            watching.serve_ten(request, 0.0, 0.0);
        }
        watching.server.limit()
    };
    assert_eq!(limit_after(&[]), Some(20));
    assert_eq!(limit_after(&[&Scripted::new(terms)]), Some(20));
    assert_eq!(limit_after(&[&answered]), Some(40));
    assert_eq!(limit_after(&[&Scripted::unstreamed(terms)]), Some(40));
}

#[test]
fn a_slow_crowd_that_cannot_end_in_time_is_limited_before_any_is_late() {
    for (waited, limit) in [(1.9, None), (2.1, Some(7))] {
        let mut watching = Watching::new();
        let request = Scripted::unstreamed(whole_within(4.0));
        watching.serve_ten(&request, 0.0, 1.0);
        (0..30).for_each(|_| _ = watching.admit(&request, 0.0));
        assert_eq!(watching.pass(waited), limit);
    }
}

#[test]
fn a_limit_on_the_end_that_is_known_only_after_admission_counts() {
    let mut watching = Watching::new();
    let request = Scripted::unstreamed(Terms::default());
    let streams = [(); 4].map(|()| watching.admit(&request, 0.0));
    request.terms.set(whole_within(1.0));
    watching.pass(1.0);
    watching.pass(1.0);
    (0..3).for_each(|index| drop(watching.server.release(streams[index])));
    // Three could end within the limit, and the aim is a little above a lone answer's two limits.
    assert_eq!(watching.server.limit(), Some(7));
    watching.server.release(streams[3]);
    assert_eq!(watching.server.limit(), None);
}

#[test]
fn the_pause_between_probes_doubles_from_the_first_token_limit_up_to_eight_seconds() {
    let mut watching = Watching::new();
    watching.open(first_within(1.5));
    assert_eq!(watching.probes(31, |_| {}), [2, 6, 13, 22, 31]);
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

#[test]
fn a_stream_that_ends_lowers_the_target_gap_only_if_its_mean_gap_was_over_the_limit() {
    let terms = Terms {
        pace: Some(0.25),
        ..Terms::default()
    };
    let limit_after = |gap: f64| {
        let mut watching = Watching::new();
        let crowd = Scripted::new(terms);
        (0..1000).for_each(|_| _ = watching.admit(&crowd, 0.0));
        // At first the streams are too slow, and then they are at the target of 0.22 s.
        let mut age = 0.0;
        let mut run = |watching: &mut Watching, looks, gap| {
            for _ in 0..looks {
                age += gap;
                crowd.chunk(age);
                watching.pass(gap);
            }
            watching.server.limit().unwrap()
        };
        run(&mut watching, 2, 0.26);
        run(&mut watching, 60, 0.22);
        let ended = Scripted::new(terms);
        (0..3).for_each(|chunk| ended.chunk(3.0 + gap * f64::from(chunk)));
        watching.serve_ten(&ended, 0.0, 0.0);
        run(&mut watching, 60, 0.22)
    };
    let (in_time, slow, far_off) = (limit_after(0.24), limit_after(0.26), limit_after(0.38));
    assert!(
        slow < far_off && far_off < in_time,
        "{slow} {far_off} {in_time}"
    );
}
