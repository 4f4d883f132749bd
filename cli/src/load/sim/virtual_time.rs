//! Runs the model as fast as it can be computed, on a clock that jumps from event to event.

use std::time::Duration;

use anyhow::ensure;
use goodput::{Finish, ManualClock, Outcome, Tracker, Usage};

use super::fleet::Fleet;
use super::model::Model;
use super::replica::Listener;
use super::{MODEL_NAME, PREFILL, QUEUE};
use crate::args::parse;
use crate::load::{MAX_REQUESTS, Recorder, RunNotes, Shape, Subject, Traffic};
use crate::render::progress;

/// A simulated user, who reads the answer through the library's tracker.
struct User {
    tracker: Tracker,
    shape: Shape,
}

impl Listener for User {
    fn prefilled(&mut self, queue: Duration, prefill: Duration) {
        self.tracker
            .handle()
            .add_stage(QUEUE, queue)
            .add_stage(PREFILL, prefill);
    }

    fn token(&mut self) {
        self.tracker.tokens(1);
    }

    fn done(mut self) {
        let usage = Usage::new()
            .input(self.shape.prompt.into())
            .output(self.shape.output.into());
        self.tracker.handle().set_usage(usage);
        self.tracker.finish_reason(Finish::Stop);
        self.tracker.end(Outcome::Completed);
    }
}

impl Subject for Model {
    const TITLE: &str = "goodput sim";

    fn replicas(&self) -> u32 {
        self.replicas
    }

    fn facts(&self, traffic: &Traffic) -> Vec<(&'static str, String)> {
        [self.settings(), traffic.prompt_facts()].concat()
    }

    fn run(
        &mut self,
        traffic: &Traffic,
        recorder: &Recorder,
        name: &str,
    ) -> anyhow::Result<RunNotes> {
        let clock = ManualClock::new();
        let monitor = recorder.monitor().clock(clock.clone()).build()?;
        let mut fleet = Fleet::new(self.clone());
        let mut schedule = traffic.schedule().peekable();
        let mut shapes = traffic.shapes();
        let bar = progress::bar(traffic.end().as_millis() as u64, name);
        let (mut now, mut sent, mut ended) = (Duration::ZERO, 0u64, 0u64);
        loop {
            // An arrival goes before a step that is due at the same instant.
            let due = fleet.next_due();
            let arrival = schedule.next_if(|&at| due.is_none_or(|due| at <= due));
            let Some(next) = arrival.or(due) else {
                return Ok(RunNotes::default());
            };
            clock.advance(next - now);
            now = next;
            let mut arrivals = 1;
            if arrival.is_none() {
                let freed = fleet.run_next() as u64;
                ended += freed;
                arrivals = if traffic.concurrency.is_some() && now < traffic.end() {
                    freed
                } else {
                    0
                };
            }
            for _ in 0..arrivals {
                sent += 1;
                ensure!(
                    sent <= 2 * MAX_REQUESTS,
                    "too many requests for one run: lower --duration"
                );
                ensure!(
                    sent - ended <= parse::MAX_COUNT.into(),
                    "a million requests are queueing, so this load is far too high: lower --rate"
                );
                let (tracker, shape) = (monitor.start(), shapes.draw());
                let request = tracker.handle();
                recorder.label(request, now);
                request
                    .set_id(&format!("sim-{sent}"))
                    .set_model(MODEL_NAME)
                    .set_streamed(true);
                fleet.submit(now, shape, User { tracker, shape });
                bar.set_position(now.as_millis() as u64);
            }
        }
    }
}
