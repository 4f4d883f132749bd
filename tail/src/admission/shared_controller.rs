//! The controller under its lock, with the clock, the wakers and the metrics that it does without.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

use goodput::{Monitor, RequestHandle};

use super::Refused;
use super::control::{Controller, Decision, LineId, StreamId, Ticket, Watched};
use super::metrics::{ClassMetrics, ServerMetrics};
use super::refused::Cause;
use super::request::{Experience, Request};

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
                looked_at: 0.0,
            }),
        };
        // A counter must be seen at zero, or its first increase is lost.
        for (name, _) in monitor.current_config().classes() {
            controller.class(&mut controller.lock(), name);
        }
        controller
    }

    pub(super) fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    pub(super) fn limit(&self) -> Option<usize> {
        self.lock().controller.limit()
    }

    pub(super) fn open(&self) -> usize {
        self.lock().controller.open()
    }

    pub(super) fn arrive(&self, handle: &RequestHandle) -> Result<Ticket, Refused> {
        self.update(|live, now| {
            live.learn();
            let index = self.class(live, handle.class());
            let class = &live.classes[index];
            let request = Request {
                handle: handle.clone(),
                typical: class.experience.typical(),
            };
            let (age, first_token) = (handle.elapsed(), request.terms().first);
            if request.is_late(age) {
                class.metrics.count(Cause::Late);
                return Err(Refused::new(Cause::Late, first_token));
            }
            let ticket = (live.controller).arrive(class.line, request, age.as_secs_f64(), now);
            let waiter = Waiter {
                class: index,
                first_token,
                waker: None,
                answer: None,
            };
            live.waiting.insert(ticket, waiter);
            Ok(ticket)
        })
    }

    /// The answer to a ticket, which is given once. Until then, `waker` is woken when it comes.
    pub(super) fn poll(
        &self,
        ticket: Ticket,
        waker: Option<&Waker>,
    ) -> Poll<Result<StreamId, Refused>> {
        if let answer @ Poll::Ready(_) = self.lock().take_answer(ticket, waker) {
            return answer;
        }
        self.update(|live, now| {
            if now - live.looked_at >= LOOK_AT_MOST_EVERY {
                live.looked_at = now;
                live.controller.advance(now);
            }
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
        let result = change(&mut live, self.monitor.uptime().as_secs_f64());
        let wakers = live.hand_out_answers();
        live.show();
        drop(live);
        wakers.into_iter().for_each(Waker::wake);
        result
    }

    fn lock(&self) -> MutexGuard<'_, Live> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Live {
    fn hand_out_answers(&mut self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        for (ticket, decision) in self.controller.decisions() {
            let Some(waiter) = self.waiting.get_mut(&ticket) else {
                continue;
            };
            waiter.answer = Some(match decision {
                Decision::Admitted(stream) => Ok(stream),
                Decision::Refused(reason) => Err(Refused::new(reason.into(), waiter.first_token)),
            });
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
        if let Err(refused) = &answer {
            self.classes[waiter.class].metrics.count(refused.cause());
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
                class.experience.learn(settled.record());
            }
            false
        });
        let excess = self.unsettled.len().saturating_sub(MAX_UNSETTLED);
        self.unsettled.drain(..excess);
    }

    fn show(&self) {
        (self.metrics).show(self.controller.limit(), self.controller.open());
        for class in &self.classes {
            class.metrics.show(self.controller.queued(class.line));
        }
    }
}
