//! Seeded users and a scripted server behind an `Admission`, in virtual time.

use std::task::Poll;
use std::time::Duration;

use goodput::{Config, ManualClock, Monitor, Outcome, Tracker, Usage};
use goodput_tail::{Admission, Admit, Permit};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp;

const TICK: f64 = 0.01;

/// One request, with its times in seconds on a server that is at its usual speed.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub upload: f64,
    pub first: f64,
    pub gap: f64,
    /// Each token lengthens the gap by this share of the first.
    pub drift: f64,
    pub tokens: u64,
    pub is_streamed: bool,
    pub is_odd: bool,
    pub replica: usize,
}

pub const QUICK: Call = Call {
    upload: 0.0,
    first: 0.05,
    gap: 0.02,
    drift: 0.0,
    tokens: 50,
    is_streamed: true,
    is_odd: false,
    replica: 0,
};

/// Makes an ordinary request into one of its kind, given a number from 0 to 1.
pub type Kind = fn(Call, f64) -> Call;

/// A request's place in the server's queue, given its time of arrival.
pub type Rank = fn(&Call, f64) -> f64;

#[derive(Clone, Copy)]
pub struct Mock {
    pub limits: &'static str,
    pub rate: f64,
    /// The share of that rate which comes at each time.
    pub load: fn(f64) -> f64,
    pub seconds: f64,
    pub usual: Call,
    /// This share of the requests is of this kind.
    pub odd: (f64, Kind),
    /// Whether that kind comes from a tenant of its own.
    pub odd_is_tenant: bool,
    /// Until this time, there are none of that kind.
    pub odd_from: f64,
    /// Every 12 seconds, this many more of that kind come together.
    pub odd_bursts: usize,
    /// How many of that kind the server runs at once, before it turns that kind away.
    pub odd_quota: usize,
    /// Each request goes to one of them at random, and waits for one of its slots.
    pub replicas: usize,
    pub slots: usize,
    /// If set, a free slot goes to the waiting request for which this is least, not to the oldest.
    pub rank: Option<Rank>,
    /// Whether that kind needs no slot, as an answer from a cache.
    pub odd_needs_no_slot: bool,
    /// Whether a request that finds no slot is turned away, or waits.
    pub turns_away: bool,
    /// How many times longer a first token and a gap take, given the time and the running streams.
    pub slowness: fn(f64, usize) -> [f64; 2],
    /// Until this time, prompts are read side by side, so that each slows the others.
    pub shares_prefill_until: f64,
    /// Whether they are instead read one after another.
    pub reads_in_order: bool,
    /// Whether each step reads the new prompts and gives every stream a token, as llama-server does.
    pub works_in_steps: bool,
    /// How often a user tries again after a refusal.
    pub retries: u32,
    /// For how long a user waits for a first token.
    pub gives_up_after: f64,
}

/// Each list has the times at which those tries ended.
#[derive(Debug, Default)]
pub struct Seen {
    pub users: usize,
    pub refused: Vec<f64>,
    pub good_first_tries: usize,
    pub good_retries: usize,
    pub late: usize,
    /// The seconds for which admission held all requests, in sum.
    pub held: f64,
    /// The requests of the odd kind, and those of them that were good.
    pub odd: usize,
    pub good_odd: usize,
}

struct User {
    call: Call,
    arrived: f64,
    tracker: Tracker,
    tries: u32,
    state: State,
}

enum State {
    Uploading { until: f64 },
    Waiting(Admit),
    Sent(Permit),
    Running(Permit, Answer),
}

#[derive(Default)]
struct Answer {
    written: u64,
    /// When the prompts before its own will have been read.
    turn_at: f64,
    /// Towards the next token, which comes at 1.
    progress: f64,
}

impl Mock {
    /// A server that never slows down.
    pub fn new(rate: f64, seconds: f64) -> Self {
        Self {
            limits: "ttft = '1s'\ntpot = '40ms'",
            rate,
            load: |_| 1.0,
            seconds,
            usual: QUICK,
            odd: (0.0, |call, _| call),
            odd_is_tenant: false,
            odd_from: 0.0,
            odd_bursts: 0,
            odd_quota: usize::MAX,
            replicas: 1,
            slots: usize::MAX,
            rank: None,
            odd_needs_no_slot: false,
            turns_away: false,
            slowness: |_, _| [1.0; 2],
            shares_prefill_until: 0.0,
            reads_in_order: false,
            works_in_steps: false,
            retries: 0,
            gives_up_after: f64::INFINITY,
        }
    }

    pub fn play(&self, seed: u64) -> Seen {
        let config = Config::from_toml(&format!("[class.chat]\n{}", self.limits)).unwrap();
        let clock = ManualClock::new();
        let monitor = Monitor::builder(config).clock(clock.clone());
        let monitor = monitor.without_facade().build().unwrap();
        let mut due = self.arrivals(seed);
        let mut run = Run {
            mock: self,
            admission: Admission::new(&monitor),
            running: vec![0; self.replicas],
            running_odd: 0,
            in_prefill: 0,
            read_until: 0.0,
            step_ends: 0.0,
            now: 0.0,
            seen: Seen::default(),
        };
        run.seen.users = due.len();
        run.seen.odd = due.iter().filter(|(_, call, _)| call.is_odd).count();
        let mut users = Vec::new();
        while !due.is_empty() || !users.is_empty() {
            clock.advance(Duration::from_secs_f64(TICK));
            run.now += TICK;
            let arrived = due.extract_if(.., |(at, ..)| *at <= run.now);
            users.extend(arrived.map(|(at, call, tries)| {
                let (tracker, until) = (monitor.start(), at + call.upload);
                tracker.handle().set_streamed(call.is_streamed);
                User {
                    call,
                    arrived: at,
                    tracker,
                    tries,
                    state: State::Uploading { until },
                }
            }));
            if let Some(rank) = self.rank {
                let rank = |user: &User| rank(&user.call, user.arrived);
                users.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
            }
            let is_in_prefill =
                |user: &&User| matches!(&user.state, State::Running(_, it) if it.written == 0);
            run.in_prefill = users.iter().filter(is_in_prefill).count();
            let left = users.into_iter().map(|user| run.step(user, &mut due));
            users = left.flatten().collect();
            if self.works_in_steps && run.now >= run.step_ends {
                run.step_ends = run.now + run.length_of_step(&users);
            }
        }
        run.seen
    }

    fn arrivals(&self, seed: u64) -> Vec<(f64, Call, u32)> {
        let (mut random, mut at) = (ChaCha8Rng::seed_from_u64(seed), 0.0);
        let (gaps, (share, kind)) = (Exp::new(self.rate).unwrap(), self.odd);
        let odd = |call| Call {
            is_odd: true,
            ..call
        };
        let arrivals = std::iter::from_fn(|| {
            at += random.sample(gaps) / (self.load)(at);
            let mut call = self.usual;
            call.tokens = random.random_range(call.tokens / 2..=call.tokens * 3 / 2);
            if self.replicas > 1 {
                call.replica = random.random_range(0..self.replicas);
            }
            if random.random_bool(share) && at >= self.odd_from {
                call = kind(odd(call), random.random());
            }
            (at < self.seconds).then_some((at, call, 0))
        });
        let mut arrivals: Vec<_> = arrivals.collect();
        for burst in 1..(self.seconds / 12.0) as u32 {
            arrivals.extend((0..self.odd_bursts).map(|place| {
                let at = 12.0 * f64::from(burst) + 0.02 * place as f64;
                (at, kind(odd(self.usual), random.random()), 0)
            }));
        }
        arrivals
    }
}

struct Run<'a> {
    mock: &'a Mock,
    admission: Admission,
    running: Vec<usize>,
    running_odd: usize,
    in_prefill: usize,
    read_until: f64,
    step_ends: f64,
    now: f64,
    seen: Seen,
}

impl Run<'_> {
    /// Gives the user back, unless this try has ended.
    fn step(&mut self, mut user: User, due: &mut Vec<(f64, Call, u32)>) -> Option<User> {
        let request = user.tracker.handle();
        let is_impatient = self.now - user.arrived > self.mock.gives_up_after;
        user.state = match user.state {
            State::Waiting(_) | State::Sent(_) if is_impatient => {
                self.seen.late += 1;
                return None;
            }
            State::Uploading { until } if until <= self.now => State::Waiting(match user.tries {
                0 if user.call.is_odd && self.mock.odd_is_tenant => {
                    self.admission.for_tenant("odd").admit(request)
                }
                0 => self.admission.admit(request),
                _ => self.admission.admit_retry(request),
            }),
            State::Waiting(mut place) => match place.check() {
                Poll::Pending => {
                    self.seen.held += TICK;
                    State::Waiting(place)
                }
                Poll::Ready(Ok(permit)) => State::Sent(permit),
                Poll::Ready(Err(refused)) => {
                    self.seen.refused.push(self.now);
                    if user.tries < self.mock.retries {
                        let at = self.now + refused.retry_after().as_secs_f64();
                        due.push((at, user.call, user.tries + 1));
                    }
                    return None;
                }
            },
            State::Sent(permit) if user.call.is_odd && self.running_odd >= self.mock.odd_quota => {
                drop(permit.turned_away());
                return None;
            }
            State::Sent(permit) if self.has_slot(user.call) => {
                self.running_odd += usize::from(user.call.is_odd);
                self.running[user.call.replica] += 1;
                let turn_at = self.read_until.max(self.now);
                self.read_until = turn_at + user.call.first;
                State::Running(
                    permit,
                    Answer {
                        turn_at,
                        ..Answer::default()
                    },
                )
            }
            State::Sent(permit) if self.mock.turns_away => State::Waiting(permit.turned_away()),
            State::Running(permit, mut answer) => {
                self.write(user.call, &mut answer, &mut user.tracker);
                if answer.written == user.call.tokens {
                    self.running[user.call.replica] -= 1;
                    self.running_odd -= usize::from(user.call.is_odd);
                    self.finish(user.tracker, user.call, user.tries);
                    return None;
                }
                State::Running(permit, answer)
            }
            unchanged => unchanged,
        };
        Some(user)
    }

    fn length_of_step(&self, users: &[User]) -> f64 {
        let [first, gap] = (self.mock.slowness)(self.now, self.running[0]);
        let work = users.iter().map(|user| match &user.state {
            State::Running(_, answer) if answer.written == 0 => user.call.first * first,
            State::Running(..) => user.call.gap * gap,
            _ => 0.0,
        });
        work.sum()
    }

    fn has_slot(&self, call: Call) -> bool {
        let running = self.running[call.replica];
        match self.mock.odd_needs_no_slot {
            _ if self.now < self.step_ends => false,
            true => call.is_odd || running - self.running_odd < self.mock.slots,
            false => running < self.mock.slots,
        }
    }

    fn write(&self, call: Call, answer: &mut Answer, tracker: &mut Tracker) {
        let [first, gap] = (self.mock.slowness)(self.now, self.running[call.replica]);
        answer.progress += match answer.written {
            _ if self.mock.works_in_steps => f64::from(self.now >= self.step_ends),
            0 if self.mock.reads_in_order && self.now < answer.turn_at => 0.0,
            0 if self.now < self.mock.shares_prefill_until => {
                TICK / (call.first * self.in_prefill as f64)
            }
            0 => TICK / (call.first * first),
            written => TICK / (call.gap * gap * (1.0 + call.drift * written as f64)),
        };
        if answer.progress >= 1.0 {
            answer.progress -= 1.0;
            answer.written += 1;
            if call.is_streamed || answer.written == call.tokens {
                tracker.tokens(1);
            }
        }
    }

    fn finish(&mut self, tracker: Tracker, call: Call, tries: u32) {
        tracker.handle().set_usage(Usage::new().output(call.tokens));
        let is_good = tracker.finish(Outcome::Completed).verdict().is_good();
        self.seen.good_odd += usize::from(is_good && call.is_odd);
        *match (is_good, tries) {
            (false, _) => &mut self.seen.late,
            (true, 0) => &mut self.seen.good_first_tries,
            (true, _) => &mut self.seen.good_retries,
        } += 1;
    }
}
