//! Admission under a limit on the end that grows with the answer.
//!
//! A step of the server takes 10 ms and 1 ms for each stream. Answers have 100 tokens on average, and
//! may take 1 s and 40 ms a token. So the server carries about 30 streams, or 7.5 requests a second.

use std::task::Poll;
use std::time::Duration;

use goodput::{Growing, ManualClock, Monitor, Objective, Outcome, Slo, Usage};
use goodput_tail::Admission;

use crate::script::ms;

const LENGTHS: [u64; 5] = [20, 60, 300, 40, 80];

/// What became of the requests that ended in the second half of two minutes.
#[derive(Debug, Default)]
struct Ended {
    good: u32,
    late: u32,
    refused: u32,
}

fn serve(per_second: u32, is_streamed: bool) -> Ended {
    let e2e = Growing::new(ms(1000), ms(300_000)).per_output_token(ms(40));
    let slo = Slo::builder().growing(Objective::E2e, e2e).build().unwrap();
    let clock = ManualClock::new();
    let monitor = Monitor::builder(slo).clock(clock.clone()).build().unwrap();
    let admission = Admission::new(&monitor);
    let (mut waiting, mut running) = (Vec::new(), Vec::new());
    let (mut now, mut sent, mut ended) = (Duration::ZERO, 0, Ended::default());
    while now < ms(120_000) {
        if now < ms(60_000) {
            ended = Ended::default();
        }
        while ms(1000) * sent / per_second <= now {
            let tracker = monitor.start();
            let place = admission.admit(tracker.handle().set_streamed(is_streamed));
            waiting.push((tracker, place, LENGTHS[sent as usize % LENGTHS.len()]));
            sent += 1;
        }
        for (tracker, mut place, length) in std::mem::take(&mut waiting) {
            match place.check() {
                Poll::Ready(Ok(permit)) => running.push((tracker, permit, length, 0)),
                Poll::Ready(Err(_)) => ended.refused += 1,
                Poll::Pending => waiting.push((tracker, place, length)),
            }
        }

        let step = ms(10 + running.len() as u64);
        clock.advance(step);
        now += step;
        running.retain_mut(|(tracker, _permit, length, written)| {
            *written += 1;
            if is_streamed || written == length {
                tracker.tokens(1);
            }
            if written == length {
                tracker.handle().set_usage(Usage::new().output(*length));
                tracker.end(Outcome::Completed);
                let is_good = tracker.handle().settled().unwrap().verdict().is_good();
                ended.good += u32::from(is_good);
                ended.late += u32::from(!is_good);
            }
            written < length
        });
    }
    ended
}

#[test]
fn at_twice_the_capacity_what_is_admitted_is_on_time() {
    let capacity = 60 * 15 / 2;
    for (is_streamed, percent_used) in [(true, 85), (false, 60)] {
        let ended = serve(15, is_streamed);
        assert!(ended.good > capacity * percent_used / 100, "{ended:?}");
        assert!(ended.late < ended.good / 20, "{ended:?}");
    }
}

#[test]
fn long_answers_are_not_taken_for_an_overload() {
    for is_streamed in [true, false] {
        let ended = serve(6, is_streamed);
        assert_eq!((ended.late, ended.refused), (0, 0), "{ended:?}");
    }
}
