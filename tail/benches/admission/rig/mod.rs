//! Plays seeded traffic against `goodput sim`'s step model, behind any gate, in virtual time.

mod gate;
mod scenario;

use std::cell::RefCell;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use goodput::{Config, ManualClock, Monitor, Outcome, Preset, Slo, Tracker};

pub use gate::{Fixed, Gate};
use scenario::Arrival;
pub use scenario::{Change, FLOOD_AT, Odd, Scenario};

use crate::engine::{Fleet, Job, Listener, Prefill};

/// Slow readers take a token, and the queue is checked, at least this often.
const TICK: Duration = Duration::from_millis(10);
const SLOW_READER_PACE: Duration = Duration::from_millis(200);

/// What became of the requests of one kind that arrived while the scenario counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub sent: u64,
    pub admitted: u64,
    pub good: u64,
    pub good_tokens: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Played {
    /// Of the class `chat`, without the odd tenant's.
    pub chat: Tally,
    pub batch: Tally,
    pub odd: Tally,
    pub lowest_limit: Option<usize>,
}

struct User<P> {
    tracker: Option<Tracker>,
    arrival: Arrival,
    pass: Option<P>,
    /// The tokens that a slow reader has still to take, and when it takes the next.
    unread: u32,
    reads_at: Duration,
    is_written: bool,
}

struct Socket<P>(Rc<RefCell<User<P>>>);

impl<P> Listener for Socket<P> {
    fn prefilled(&mut self, _: Prefill) {}

    fn token(&mut self) {
        let mut user = self.0.borrow_mut();
        if user.arrival.reads_slowly {
            user.unread += 1;
        } else if let Some(tracker) = &mut user.tracker {
            tracker.tokens(1);
        }
    }

    fn done(self) {
        self.0.borrow_mut().is_written = true;
    }
}

impl<P> User<P> {
    fn read(&mut self, now: Duration) {
        if self.unread > 0 && now >= self.reads_at {
            (self.unread, self.reads_at) = (self.unread - 1, now + SLOW_READER_PACE);
            self.tracker.as_mut().unwrap().tokens(1);
        }
    }
}

/// Plays the scenario once for each seed, each from a cold start, and adds up.
pub fn play<G: Gate>(scenario: &Scenario, seeds: u64, gate: impl Fn(&Monitor) -> G) -> Played {
    let config = Config::builder()
        .class("chat", Slo::preset(Preset::Chat).build().unwrap())
        .class("batch", Slo::preset(Preset::Batch).build().unwrap());
    let config = config.default_class("chat").build().unwrap();
    let mut played = Played::default();
    for seed in 1..=seeds {
        let clock = ManualClock::new();
        let monitor = Monitor::builder(config.clone()).clock(clock.clone());
        let monitor = monitor.without_facade().build().unwrap();
        let mut run = Run {
            scenario,
            gate: gate(&monitor),
            fleet: Fleet::new(scenario.model()),
            waiting: Vec::new(),
            open: Vec::new(),
            played: &mut played,
            now: Duration::ZERO,
        };
        run.play_seed(seed, &monitor, &clock);
    }
    played
}

struct Run<'a, G: Gate> {
    scenario: &'a Scenario,
    gate: G,
    fleet: Fleet<Socket<G::Pass>>,
    waiting: Vec<(G::Place, Option<Tracker>, Arrival)>,
    open: Vec<Rc<RefCell<User<G::Pass>>>>,
    played: &'a mut Played,
    now: Duration,
}

impl<G: Gate> Run<'_, G> {
    fn play_seed(&mut self, seed: u64, monitor: &Monitor, clock: &ManualClock) {
        let mut arrivals = self.scenario.arrivals(seed).peekable();
        let change = self.scenario.change;
        while arrivals.peek().is_some() || !self.open.is_empty() || !self.waiting.is_empty() {
            let step = self.fleet.next_due().map(|due| change.real_time(due));
            let next = [step, arrivals.peek().map(|arrival| arrival.at)];
            let next = next.into_iter().flatten().fold(self.now + TICK, Ord::min);
            clock.advance(next.saturating_sub(self.now));
            self.now = self.now.max(next);

            let mut ended = 0;
            if let Some(arrival) = arrivals.next_if(|arrival| arrival.at == next) {
                self.arrive(arrival, monitor.start());
            } else if step == Some(next) {
                ended = self.fleet.run_next();
            }
            if ended > 0 || self.scenario.odd == Odd::SlowReaders {
                self.read_and_end();
            }
            self.serve_queue();
        }
    }

    fn arrive(&mut self, arrival: Arrival, tracker: Tracker) {
        if arrival.is_batch {
            tracker.handle().set_class("batch");
        }
        self.count(&arrival, |tally| tally.sent += 1);
        let is_named = matches!(self.scenario.odd, Odd::Flood { is_named: true, .. });
        let tenant = if is_named && arrival.is_odd {
            "flood"
        } else {
            ""
        };
        let place = self.gate.ask(tracker.handle(), tenant, self.now);
        self.waiting.push((place, Some(tracker), arrival));
        if self.now.as_secs_f64() >= self.scenario.counted_from {
            let limits = [self.played.lowest_limit, self.gate.limit()];
            self.played.lowest_limit = limits.into_iter().flatten().min();
        }
    }

    fn read_and_end(&mut self) {
        let now = self.now;
        let ended = self.open.extract_if(.., |user| {
            let mut user = user.borrow_mut();
            user.read(now);
            user.is_written && user.unread == 0
        });
        for user in ended.collect::<Vec<_>>() {
            let mut user = user.borrow_mut();
            let settled = user.tracker.take().unwrap().finish(Outcome::Completed);
            let is_good = settled.verdict().is_good();
            self.gate.give_back(user.pass.take().unwrap(), is_good, now);
            self.count(&user.arrival, |tally| {
                tally.admitted += 1;
                tally.good += u64::from(is_good);
                tally.good_tokens += u64::from(is_good) * u64::from(user.arrival.output);
            });
        }
    }

    fn serve_queue(&mut self) {
        self.waiting.retain_mut(|(place, tracker, arrival)| {
            let Poll::Ready(pass) = self.gate.check(place, self.now) else {
                return true;
            };
            if pass.is_none() {
                tracker.take().unwrap().end(Outcome::Rejected);
                return false;
            }
            let user = Rc::new(RefCell::new(User {
                tracker: tracker.take(),
                arrival: *arrival,
                pass,
                unread: 0,
                reads_at: Duration::ZERO,
                is_written: false,
            }));
            self.open.push(Rc::clone(&user));
            let job = Job::new(arrival.prompt, arrival.output);
            let now = self.scenario.change.server_time(self.now);
            // Rounding must not put it after a step that has still to run.
            let now = self.fleet.next_due().map_or(now, |due| due.min(now));
            self.fleet.submit(now, job, Socket(user));
            false
        });
    }

    fn count(&mut self, arrival: &Arrival, change: impl FnOnce(&mut Tally)) {
        if arrival.at.as_secs_f64() < self.scenario.counted_from {
            return;
        }
        change(if arrival.is_odd {
            &mut self.played.odd
        } else if arrival.is_batch {
            &mut self.played.batch
        } else {
            &mut self.played.chat
        });
    }
}

/// All that the step model takes from the rest of the command.
pub mod args {
    pub mod parse {
        pub fn count(text: &str) -> Result<u32, std::num::ParseIntError> {
            text.parse()
        }
    }
}
