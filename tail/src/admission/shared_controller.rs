//! The controller under its lock, with the clock, the wakers and the metrics that it does without.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

use goodput::{Monitor, RequestHandle};

use super::Refused;
use super::control::{Controller, Decision, LineId, StreamId, Tenant, Ticket, Watched};
use super::metrics::{ClassMetrics, ServerMetrics};
use super::request::{Experience, Request};
use super::spell::{News, Spells};

/// However many requests wait, they make the controller look at most this often, in seconds.
const LOOK_AT_MOST_EVERY: f64 = 0.002;

/// A permit may be given back just before its request settles. This many are kept until they have.
const MAX_UNSETTLED: usize = 16;

pub(super) struct SharedController {
    monitor: Monitor,
    /// Class names, the most important first.
    order: Vec<String>,
    live: Mutex<Live>,
}

struct Live {
    controller: Controller<Request>,
    classes: Vec<Class>,
    waiting: HashMap<Ticket, Waiter>,
    unsettled: VecDeque<RequestHandle>,
    metrics: ServerMetrics,
    spells: Spells,
    looked_at: f64,
}

struct Class {
    name: String,
    line: LineId,
    experience: Experience,
    metrics: ClassMetrics,
}

struct Waiter {
    /// Its place in `Live::classes`, from which nothing is removed.
    class: usize,
    first_token: Option<f64>,
    /// If it is refused now, that is the server's doing.
    was_turned_away: bool,
    waker: Option<Waker>,
    answer: Option<Result<StreamId, Refused>>,
}

impl SharedController {
    pub(super) fn new(monitor: &Monitor, order: Vec<String>) -> Self {
        let controller = Self {
            monitor: monitor.clone(),
            order,
            live: Mutex::new(Live {
                controller: Controller::new(),
                classes: Vec::new(),
                waiting: HashMap::new(),
                unsettled: VecDeque::new(),
                metrics: ServerMetrics::new(monitor),
                spells: Spells::default(),
                looked_at: 0.0,
            }),
        };
        // A counter must be seen at zero, or its first increase is lost.
        for (name, _) in monitor.config().classes() {
            controller.class(&mut controller.lock(), name);
        }
        controller
    }

    pub(super) fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    pub(super) fn limit(&self) -> Option<usize> {
        self.lock().limit()
    }

    pub(super) fn open(&self) -> usize {
        self.lock().controller.open()
    }

    pub(super) fn arrive(&self, handle: &RequestHandle, tenant: Tenant, is_retry: bool) -> Ticket {
        self.update(|live, now| {
            live.learn();
            let class = self.class(live, handle.class());
            let request = Request {
                handle: handle.clone(),
                typical: live.classes[class].experience.typical(),
                tenant,
                is_retry,
            };
            let waiter = Waiter::new(class, request.terms().first, false);
            let (line, age) = (live.classes[class].line, handle.elapsed().as_secs_f64());
            let ticket = live.controller.arrive(line, request, age, now);
            live.waiting.insert(ticket, waiter);
            ticket
        })
    }

    /// Exchanges a stream that the server has turned away for a new ticket.
    pub(super) fn turn_away(&self, handle: &RequestHandle, stream: StreamId) -> Option<Ticket> {
        self.update(|live, now| {
            let class = self.class(live, handle.class());
            let (line, age) = (live.classes[class].line, handle.elapsed().as_secs_f64());
            let (ticket, terms) = live.controller.turn_away(line, stream, age, now)?;
            let waiter = Waiter::new(class, terms.first, true);
            live.waiting.insert(ticket, waiter);
            Some(ticket)
        })
    }

    /// The answer to a ticket, which is given once. Until then, `waker` is woken when it comes.
    pub(super) fn poll(
        &self,
        ticket: Ticket,
        waker: Option<&Waker>,
    ) -> Poll<Result<StreamId, Refused>> {
        let mut live = self.lock();
        let answer = live.take_answer(ticket, waker);
        // A look goes through all that wait, so they cannot each have their own.
        let since_look = self.monitor.uptime().as_secs_f64() - live.looked_at;
        if answer.is_ready() || since_look < LOOK_AT_MOST_EVERY {
            return answer;
        }
        drop(live);
        self.update(|live, now| {
            live.looked_at = now;
            live.controller.advance(now);
        });
        self.lock().take_answer(ticket, waker)
    }

    /// Withdraws a ticket whose answer was never taken. It may have been admitted meanwhile.
    pub(super) fn leave(&self, ticket: Ticket) {
        self.update(|live, now| {
            let Some(waiter) = live.waiting.remove(&ticket) else {
                return;
            };
            match waiter.answer {
                None => (live.controller).leave(live.classes[waiter.class].line, ticket),
                Some(Ok(stream)) => drop(live.controller.release(stream, now)),
                Some(Err(_)) => {}
            }
        });
    }

    pub(super) fn release(&self, stream: StreamId) {
        self.update(|live, now| {
            let request = live.controller.release(stream, now);
            live.unsettled.extend(request.map(|request| request.handle));
            live.learn();
        });
    }

    /// Finds a class, or adds one that a reload has brought.
    fn class(&self, live: &mut Live, name: &str) -> usize {
        let known = live.classes.iter().position(|class| class.name == name);
        known.unwrap_or_else(|| {
            let rank = self.order.iter().position(|other| other == name);
            live.classes.push(Class {
                name: name.to_owned(),
                line: live.controller.add_line(rank.unwrap_or(self.order.len())),
                experience: Experience::default(),
                metrics: ClassMetrics::new(&self.monitor, name),
            });
            live.classes.len() - 1
        })
    }

    /// Makes a change, and then passes on whatever the controller decided because of it.
    fn update<R>(&self, change: impl FnOnce(&mut Live, f64) -> R) -> R {
        let mut live = self.lock();
        let now = self.monitor.uptime().as_secs_f64();
        if live.controller.is_sparing() {
            let limit = live.controller.limit();
            live.spells.held(limit, now);
        }
        live.spells.advance(now);
        let result = change(&mut live, now);
        let wakers = live.hand_out_answers(now);
        live.show();
        let news = live.spells.take_news();
        drop(live);
        wakers.into_iter().for_each(Waker::wake);
        news.into_iter().for_each(News::tell);
        result
    }

    fn lock(&self) -> MutexGuard<'_, Live> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Waiter {
    fn new(class: usize, first_token: Option<f64>, was_turned_away: bool) -> Self {
        Self {
            class,
            first_token,
            was_turned_away,
            waker: None,
            answer: None,
        }
    }
}

impl Live {
    fn limit(&self) -> Option<usize> {
        self.controller.limit().map(|(limit, _)| limit)
    }

    fn hand_out_answers(&mut self, now: f64) -> Vec<Waker> {
        let (mut wakers, limit) = (Vec::new(), self.controller.limit());
        for (ticket, decision) in self.controller.decisions() {
            let Some(waiter) = self.waiting.get_mut(&ticket) else {
                continue;
            };
            waiter.answer = Some(match decision {
                Decision::Admitted(stream) => Ok(stream),
                Decision::Refused(reason) => Err(Refused::new(reason, waiter.first_token)),
            });
            if matches!(decision, Decision::Refused(_)) && !waiter.was_turned_away {
                self.spells.refused(limit, now);
            }
            wakers.extend(waiter.waker.take());
        }
        wakers
    }

    /// A refusal is counted when it is taken, since a request that has left is not `rejected`.
    fn take_answer(
        &mut self,
        ticket: Ticket,
        waker: Option<&Waker>,
    ) -> Poll<Result<StreamId, Refused>> {
        let Some(waiter) = self.waiting.get_mut(&ticket) else {
            return Poll::Pending;
        };
        let Some(answer) = waiter.answer.take() else {
            waiter.waker = waker.cloned();
            return Poll::Pending;
        };
        if let Err(refused) = &answer
            && !waiter.was_turned_away
        {
            self.classes[waiter.class].metrics.count(refused.reason());
        }
        self.waiting.remove(&ticket);
        Poll::Ready(answer)
    }

    fn learn(&mut self) {
        self.unsettled.retain(|handle| {
            let Some(settled) = handle.settled() else {
                return true;
            };
            if let Some(class) = self.classes.iter_mut().find(|it| it.name == handle.class()) {
                class.experience.learn(settled);
            }
            false
        });
        let excess = self.unsettled.len().saturating_sub(MAX_UNSETTLED);
        self.unsettled.drain(..excess);
    }

    fn show(&self) {
        let open = self.controller.open();
        // An idle service makes no call that could end the spell.
        (self.metrics).show(self.limit(), open, self.spells.is_refusing() && open > 0);
        for class in &self.classes {
            class.metrics.show(self.controller.queued(class.line));
        }
    }
}
