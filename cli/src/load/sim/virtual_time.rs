//! Runs the model as fast as it can be computed, on a clock that jumps from event to event.

use std::cell::RefCell;
use std::task::Poll;
use std::time::Duration;

use anyhow::ensure;
use goodput::{Finish, ManualClock, Monitor, Outcome, Tracker, Usage};
use goodput_tail::{Admission, Admit, Permit};
use rand::rngs::ChaCha8Rng;

use super::engine::{Blocks, Fleet, Job, Listener, Prefill};
use super::{MODEL_NAME, Shape, Simulator, id_of, note_stages};
use crate::analysis::SIMULATION;
use crate::args::parse;
use crate::load::traffic::{Agenda, MAX_REQUESTS, Purpose, Text, Turn, random, texts_of};
use crate::load::{Recorder, RunNotes, Subject, Traffic};
use crate::render::progress;

/// Requests that wait for admission are checked at every event, and at least this often.
const CHECK_EVERY: Duration = Duration::from_millis(10);

/// What a conversation has said so far.
#[derive(Default)]
struct History {
    tokens: u64,
    /// Empty unless there is a prefix cache.
    text: Blocks,
}

/// Requests that have ended, and how, until the agenda is told.
type Endings = RefCell<Vec<(Box<Turn<History>>, Outcome)>>;

/// A simulated user, who reads the answer through the library's tracker.
struct User<'a> {
    tracker: Tracker,
    reasoning_left: u32,
    usage: Usage,
    turn: Box<Turn<History>>,
    endings: &'a Endings,
    permit: Option<Permit>,
}

impl User<'_> {
    fn end(mut self, outcome: Outcome) {
        self.tracker.end(outcome);
        self.endings.borrow_mut().push((self.turn, outcome));
    }
}

impl Listener for User<'_> {
    fn prefilled(&mut self, prefill: Prefill) {
        note_stages(self.tracker.handle(), prefill);
        if let Some(cached) = prefill.cached {
            self.usage = self.usage.cached(cached.into());
        }
    }

    fn token(&mut self) {
        if self.reasoning_left > 0 {
            self.reasoning_left -= 1;
            self.tracker.reasoning(1);
        } else {
            self.tracker.tokens(1);
        }
    }

    fn done(mut self) {
        self.tracker.handle().set_usage(self.usage);
        self.tracker.finish_reason(Finish::Stop);
        self.end(Outcome::Completed);
    }
}

impl Subject for Simulator {
    const TITLE: &str = SIMULATION;
    const IS_VIRTUAL: bool = true;

    fn replicas(&self) -> u32 {
        self.model.replicas
    }

    fn facts(&self, _: &Traffic) -> Vec<(&'static str, String)> {
        self.settings()
    }

    fn run(
        &mut self,
        traffic: &Traffic,
        recorder: &Recorder,
        name: &str,
    ) -> anyhow::Result<RunNotes> {
        let clock = ManualClock::new();
        let endings = Endings::default();
        let monitor = recorder.monitor(|| false).clock(clock.clone()).build()?;
        let simulation = Simulation {
            simulator: self,
            recorder,
            admission: self.admission(&monitor),
            waiting: Vec::new(),
            monitor,
            clock,
            now: Duration::ZERO,
            agenda: Agenda::new(traffic, 0)?,
            fleet: Fleet::new(self.model.clone()),
            endings: &endings,
            reasoning: random(traffic.seed, Purpose::Reasoning),
            sent: 0,
            open: 0,
            first_refusal: None,
        };
        simulation.run(name)
    }
}

struct Simulation<'a> {
    simulator: &'a Simulator,
    recorder: &'a Recorder,
    admission: Option<Admission>,
    waiting: Vec<(Admit, Job, User<'a>)>,
    monitor: Monitor,
    clock: ManualClock,
    now: Duration,
    agenda: Agenda<'a, History>,
    fleet: Fleet<User<'a>>,
    endings: &'a Endings,
    reasoning: ChaCha8Rng,
    sent: u64,
    open: u32,
    first_refusal: Option<String>,
}

impl Simulation<'_> {
    fn run(mut self, name: &str) -> anyhow::Result<RunNotes> {
        let bar = progress::bar(1000, name);
        loop {
            let arrival = self.agenda.peek().map(|(due, _)| due);
            let step = self.fleet.next_due();
            let check = (!self.waiting.is_empty()).then(|| self.now + CHECK_EVERY);
            let Some(next) = [arrival, step, check].into_iter().flatten().min() else {
                break;
            };
            self.clock.advance(next - self.now);
            self.now = next;
            // An arrival goes before a step that is due at the same instant.
            if arrival == Some(next)
                && let Some(turn) = self.agenda.pop()
            {
                self.arrive(turn)?;
                bar.set_position(self.agenda.progress(self.now));
            } else if step == Some(next) {
                self.fleet.run_next();
            }
            self.check_waiting();
            self.take_endings();
        }
        let refused =
            |cause| format!("The server refused requests as invalid. The first: {cause}.");
        Ok(RunNotes {
            sent: self.agenda.finish()?,
            warnings: Vec::from_iter(self.first_refusal.map(refused)),
            ..RunNotes::default()
        })
    }

    fn arrive(&mut self, mut turn: Turn<History>) -> anyhow::Result<()> {
        self.sent += 1;
        self.open += 1;
        ensure!(
            self.sent <= 2 * MAX_REQUESTS,
            "too many requests for one run: lower --duration"
        );
        ensure!(
            self.open <= parse::MAX_COUNT,
            "a million requests are queueing, so this load is far too high: lower --rate or --speed"
        );
        let tracker = self.monitor.start();
        self.recorder.label(tracker.handle(), &turn);
        (tracker.handle())
            .set_id(&format!("sim-{}", self.sent))
            .set_model(MODEL_NAME)
            .set_streamed(true);
        let asked = self.ask(&mut turn);
        let mut user = User {
            tracker,
            reasoning_left: 0,
            usage: Usage::new(),
            turn: Box::new(turn),
            endings: self.endings,
            permit: None,
        };
        match asked {
            Ok((shape, job)) => {
                (user.reasoning_left, user.usage) = (shape.reasoning, shape.usage());
                let prompt = Usage::new().input(shape.prompt.into());
                user.tracker.handle().set_usage(prompt);
                match &self.admission {
                    Some(admission) => {
                        let place = admission.admit(user.tracker.handle());
                        self.waiting.push((place, job, user));
                    }
                    None => self.fleet.submit(self.now, job, user),
                }
            }
            Err(cause) => {
                self.first_refusal.get_or_insert(cause);
                user.end(Outcome::Invalid);
            }
        }
        Ok(())
    }

    fn check_waiting(&mut self) {
        for (mut place, job, mut user) in std::mem::take(&mut self.waiting) {
            match place.check() {
                Poll::Ready(Ok(permit)) => {
                    user.permit = Some(permit);
                    self.fleet.submit(self.now, job, user);
                }
                Poll::Ready(Err(_)) => user.end(Outcome::Rejected),
                Poll::Pending => self.waiting.push((place, job, user)),
            }
        }
    }

    /// Adds the turn's question, and the answer that it will get, to its history.
    fn ask(&mut self, turn: &mut Turn<History>) -> Result<(Shape, Job), String> {
        let is_cached = self.simulator.model.prefix_cache.is_some();
        let mut history = std::mem::take(&mut turn.history);
        let mut say = |id, tokens: u32| {
            history.tokens += u64::from(tokens);
            if is_cached {
                history.text.push(id, tokens);
            }
        };
        if let Some(system) = turn.opening() {
            say(system.id, system.tokens);
        }
        let question = turn.question();
        match &question.text {
            Text::Synthetic(passages) => passages.iter().for_each(|p| say(p.id, p.tokens)),
            Text::Written(prompt) => (prompt.messages.iter())
                .flat_map(|message| texts_of(message.content()))
                .flat_map(str::split_whitespace)
                .for_each(|word| say(id_of(word), 1)),
        }
        let answer = question.answer_tokens.into();
        let shape = (self.simulator).shape(history.tokens, answer, &mut self.reasoning)?;
        let mut job = Job::new(shape.prompt, shape.output());
        history.tokens += answer;
        if is_cached {
            job.text = history.text.clone();
            job.text.push(turn.number, shape.cached_answer());
            history.text.push(turn.number, shape.answer);
        }
        turn.history = history;
        Ok((shape, job))
    }

    fn take_endings(&mut self) {
        for (turn, outcome) in self.endings.borrow_mut().drain(..) {
            self.open -= 1;
            let was_answered = outcome == Outcome::Completed;
            self.agenda.ended(*turn, self.now, was_answered);
            if self.recorder.is_hopeless() {
                self.agenda.close();
            }
        }
    }
}
