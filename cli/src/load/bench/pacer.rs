//! Sends one run's requests on time.
//!
//! It has a thread to itself, outside the runtime: there it sleeps to well under a millisecond,
//! and never queues behind the streams being read.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use goodput::{Monitor, Outcome, RequestHandle, Tracker};
use indicatif::ProgressBar;

use super::Target;
use super::body::{Ask, Body, Template};
use super::exchange::Trouble;
use super::lengths::Asked;
use super::tally::Tally;
use super::transcript::Transcript;
use super::words::text_of;
use crate::analysis::HELD_BACK;
use crate::load::traffic::{Agenda, Message, Text, Turn};
use crate::load::{Recorder, RunNotes, Traffic};

/// How often progress is shown, records are flushed and Ctrl-C is looked for.
const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
struct History {
    messages: Vec<Message>,
    /// Made before its turn is due, so that the making is no part of the request's time.
    body: Option<Body>,
}

struct Ended {
    turn: Turn<History>,
    request: RequestHandle,
    asked: Asked,
    lateness: Duration,
    trouble: Option<Trouble>,
}

pub struct Pacer<'a> {
    target: &'a Target,
    recorder: &'a Recorder,
    monitor: Monitor,
    agenda: Agenda<'a, History>,
    is_closed_loop: bool,
    /// Whether any request waits for an earlier one to end.
    follows_answers: bool,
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
        let mut agenda = Agenda::new(traffic, target.entries_used)?;
        if let Some((_, first)) = agenda.peek() {
            prepare(&target.template, first);
        }
        let stopped = target.requester.stopped.clone();
        let is_closed_loop = traffic.timing.concurrency.is_some();
        Ok(Self {
            target,
            recorder,
            monitor: recorder.monitor(move || *stopped.borrow()).build()?,
            agenda,
            is_closed_loop,
            follows_answers: is_closed_loop || traffic.content.has_conversations(),
            bar,
            nonce: rand::random(),
            sent: 0,
            tally: Tally::default(),
            endings: channel(),
            start: Instant::now(),
            next_tick: Instant::now() + TICK,
        })
    }

    pub fn run(mut self) -> anyhow::Result<RunNotes> {
        while !self.is_stopped() {
            let due = self.agenda.peek().map(|(due, turn)| {
                prepare(&self.target.template, turn);
                self.start + due
            });
            if due.is_none() && self.tally.open == 0 {
                break;
            }
            // Even when late, take in every ending first, so that the cap sees the true count.
            if !self.wait(due)
                && let Some(due) = due.filter(|&due| due <= Instant::now())
                && let Some(turn) = self.agenda.pop()
            {
                self.send(due, turn);
            }
        }
        while self.tally.open > 0 {
            self.wait(None);
        }
        let interrupted = self.is_stopped();
        Ok(RunNotes {
            sent: self.agenda.finish()?,
            ..self.tally.into_notes(interrupted)
        })
    }

    /// Waits for one request to end, but not past `until` or the next tick. Says whether one did.
    fn wait(&mut self, until: Option<Instant>) -> bool {
        let now = Instant::now();
        if now >= self.next_tick {
            self.tick(now);
        }
        let Some(ended) = self.next_ending(until) else {
            return false;
        };
        let was_answered = ended.trouble.is_none();
        if let Some(settled) = ended.request.settled().filter(|_| was_answered) {
            self.tally.lengths.add(ended.asked, settled.record());
        }
        if let Some(trouble) = self.tally.ended(ended.lateness, ended.trouble) {
            let said = &trouble.message;
            self.bar
                .suspend(|| eprintln!("warning: a request did not complete: {trouble}: {said}"));
        }
        (self.agenda).ended(ended.turn, self.start.elapsed(), was_answered);
        true
    }

    fn next_ending(&self, until: Option<Instant>) -> Option<Ended> {
        let endings = &self.endings.1;
        let wake = until.map_or(self.next_tick, |until| until.min(self.next_tick));
        let time_left = wake.saturating_duration_since(Instant::now());
        if self.follows_answers || until.is_none() {
            return endings.recv_timeout(time_left).ok();
        }
        // No ending can bring a request forward, so none is worth waking for.
        endings.try_recv().ok().or_else(|| {
            std::thread::sleep(time_left);
            endings.try_recv().ok()
        })
    }

    fn tick(&mut self, now: Instant) {
        self.next_tick = now + TICK;
        let (sent, open, misses) = (self.sent, self.tally.open, self.recorder.checkpoint());
        (self.bar).set_position(self.agenda.progress(now - self.start));
        (self.bar).set_message(format!("({sent} sent, {open} open, {misses} missed)"));
    }

    fn send(&mut self, due: Instant, mut turn: Turn<History>) {
        let Some(body) = turn.history.body.take() else {
            return;
        };
        // A closed loop has no schedule to be late for.
        let arrival = if self.is_closed_loop {
            Instant::now()
        } else {
            due
        };
        self.sent += 1;
        let id = format!("goodput-{:08x}-{}", self.nonce, self.sent);
        let mut tracker = self.track(arrival, &id, &turn, &body);
        if self.tally.open >= self.target.max_open {
            self.tally.turned_away += 1;
            tracker.handle().set_attribute(HELD_BACK, "max_open");
            // The server never saw it, so it is not the server's miss.
            tracker.end(Outcome::Invalid);
            return self.agenda.ended(turn, self.start.elapsed(), false);
        }
        self.tally.began();
        let asked = Asked {
            words: body.words,
            is_synthetic: matches!(turn.question().text, Text::Synthetic(_)),
            is_first_turn: turn.index == 0,
            ignores_eos: body.ignores_eos,
        };
        let (requester, endings) = (Arc::clone(&self.target.requester), self.endings.0.clone());
        self.target.runtime.spawn(async move {
            let (lateness, request) = (arrival.elapsed(), tracker.handle().clone());
            let transcript = || Box::new(Transcript::new(requester.endpoint.api));
            let mut answer = (turn.turns_left() > 0).then(transcript);
            let trouble = requester
                .exchange(tracker, arrival, &id, body, answer.as_deref_mut())
                .await;
            let answer = answer.map(|answer| Message::new("assistant", answer.into_text()));
            turn.history.messages.extend(answer);
            // The pacer listens until every request has ended.
            let _ = endings.send(Ended {
                turn,
                request,
                asked,
                lateness,
                trouble,
            });
        });
    }

    fn track(&self, arrival: Instant, id: &str, turn: &Turn<History>, body: &Body) -> Tracker {
        let tracker = self.monitor.start_at(arrival);
        let request = tracker.handle();
        self.recorder.label(request, turn);
        request
            .set_id(id)
            .set_route(&self.target.requester.endpoint.shown_path())
            // Or the server would choose the text.
            .set_model(body.model.as_deref().unwrap_or("unknown"));
        if let Some(tokens) = body.max_tokens {
            request.set_target_tokens(tokens);
        }
        tracker
    }

    fn is_stopped(&self) -> bool {
        self.target.requester.is_stopped()
    }
}

/// Adds the turn's question to its history and makes its body, unless that has been done.
fn prepare(template: &Template, turn: &mut Turn<History>) {
    if turn.history.body.is_some() {
        return;
    }
    let mut messages = std::mem::take(&mut turn.history.messages);
    messages.extend((turn.opening()).map(|system| Message::new("system", text_of(&[system]))));
    let question = turn.question();
    let prompt = match &question.text {
        Text::Synthetic(passages) => {
            messages.push(Message::new("user", text_of(passages)));
            None
        }
        Text::Written(prompt) => {
            messages.extend(prompt.messages.iter().cloned());
            Some(&**prompt)
        }
    };
    let kept = (turn.turns_left() > 0).then(|| messages.clone());
    let body = template.fill(Ask {
        messages,
        max_tokens: question.answer_tokens,
        prompt,
        streamed: turn.conversation.streamed,
    });
    turn.history = History {
        messages: kept.unwrap_or_default(),
        body: Some(body),
    };
}
