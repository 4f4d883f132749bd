//! Sends one run's requests on time.
//!
//! It has a thread to itself, outside the runtime: there it sleeps to well under a millisecond,
//! and never queues behind the streams being read.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use goodput::{Monitor, Outcome, Tracker};
use indicatif::ProgressBar;

use super::Target;
use super::exchange::Trouble;
use super::prompts::Prompts;
use super::tally::Tally;
use crate::load::{Recorder, RunNotes, Traffic};

/// How often progress is shown, records are flushed and Ctrl-C is looked for.
const TICK: Duration = Duration::from_millis(100);
/// A closed loop's user waits this long after an error, or a dead server would be hammered.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

struct Ended {
    lateness: Duration,
    trouble: Option<Trouble>,
}

/// A body, and the most tokens that it asks for.
type Prepared = (Vec<u8>, u32);

pub struct Pacer<'a> {
    target: &'a Target,
    traffic: &'a Traffic,
    recorder: &'a Recorder,
    monitor: Monitor,
    prompts: Prompts<'a>,
    bar: ProgressBar,
    /// Sets this run's request ids apart from any other's in the server's log.
    nonce: u32,
    sent: usize,
    tally: Tally,
    endings: (Sender<Ended>, Receiver<Ended>),
    start: Instant,
    next_tick: Instant,
}

impl<'a> Pacer<'a> {
    pub fn new(
        target: &'a Target,
        traffic: &'a Traffic,
        recorder: &'a Recorder,
        bar: ProgressBar,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            target,
            traffic,
            recorder,
            monitor: recorder.monitor().build()?,
            prompts: Prompts::new(traffic, &target.prompts, target.used),
            bar,
            nonce: rand::random(),
            sent: 0,
            tally: Tally::default(),
            endings: channel(),
            start: Instant::now(),
            next_tick: Instant::now(),
        })
    }

    /// Also gives the number of arrivals.
    pub fn run(mut self) -> (RunNotes, usize) {
        match self.traffic.concurrency {
            Some(users) => self.closed_loop(users),
            None => self.open_loop(),
        }
        while self.tally.open > 0 {
            self.wait(None);
        }
        let interrupted = self.is_stopped();
        (self.tally.into_notes(interrupted), self.sent)
    }

    fn open_loop(&mut self) {
        for at in self.traffic.schedule() {
            let prepared = self.prepare();
            if self.sent == 0 {
                self.start = Instant::now();
            }
            let arrival = self.start + at;
            // Even when late, take in every ending, so that the cap sees the true count.
            while (self.wait(Some(arrival)) || Instant::now() < arrival) && !self.is_stopped() {}
            if self.is_stopped() {
                return;
            }
            self.send(arrival, prepared);
        }
    }

    fn closed_loop(&mut self, users: u32) {
        let end = self.start + self.traffic.end();
        let mut prepared = self.prepare();
        while Instant::now() < end && !self.is_stopped() {
            if self.tally.open < users {
                self.send(Instant::now(), prepared);
                prepared = self.prepare();
            } else {
                self.wait(Some(end));
            }
        }
    }

    fn prepare(&mut self) -> Prepared {
        let (messages, max_tokens) = self.prompts.draw();
        (self.target.template.fill(messages, max_tokens), max_tokens)
    }

    /// Waits for one request to end, but not past `until` or the next tick. Says whether one did.
    fn wait(&mut self, until: Option<Instant>) -> bool {
        let now = Instant::now();
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            let (open, misses) = (self.tally.open, self.recorder.checkpoint());
            self.bar.set_position((now - self.start).as_millis() as u64);
            self.bar.set_message(format!(
                "({} sent, {open} open, {misses} missed)",
                self.sent
            ));
        }
        let until = until.map_or(self.next_tick, |until| until.min(self.next_tick));
        let patience = until.saturating_duration_since(Instant::now());
        let Ok(Ended { lateness, trouble }) = self.endings.1.recv_timeout(patience) else {
            return false;
        };
        if let Some(trouble) = self.tally.ended(lateness, trouble) {
            self.bar
                .suspend(|| eprintln!("warning: a request did not complete: {trouble}"));
        }
        true
    }

    fn send(&mut self, arrival: Instant, (body, max_tokens): Prepared) {
        self.sent += 1;
        let id = format!("goodput-{:08x}-{}", self.nonce, self.sent);
        let mut tracker = self.track(arrival, &id, max_tokens);
        if self.tally.open >= self.target.max_open {
            self.tally.turned_away += 1;
            tracker.handle().set_attribute("turned_away_by", "max_open");
            return tracker.end(Outcome::Rejected);
        }
        self.tally.began();
        let (requester, endings) = (Arc::clone(&self.target.requester), self.endings.0.clone());
        let is_closed_loop = self.traffic.concurrency.is_some();
        self.target.runtime.spawn(async move {
            let lateness = arrival.elapsed();
            let trouble = requester.exchange(tracker, arrival, &id, body).await;
            if is_closed_loop && trouble.is_some() {
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
            // The pacer listens until every request has ended.
            let _ = endings.send(Ended { lateness, trouble });
        });
    }

    fn track(&self, arrival: Instant, id: &str, max_tokens: u32) -> Tracker {
        let tracker = self.monitor.start_at(arrival);
        let request = tracker.handle();
        self.recorder.label(request, arrival - self.start);
        request
            .set_id(id)
            .set_model(&self.target.model)
            .set_target_tokens(max_tokens.into());
        request.set_route(self.target.requester.endpoint.url.path());
        tracker
    }

    fn is_stopped(&self) -> bool {
        *self.target.requester.stopped.borrow()
    }
}
