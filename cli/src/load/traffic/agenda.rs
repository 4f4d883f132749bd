//! Which request is due next. It reads no clock: the subject says when each request has ended, so
//! virtual time and real time follow the same plan.

use std::collections::VecDeque;
use std::time::Duration;

use super::Traffic;
use super::conversation::{Conversation, Turn};
use super::lengths::MAX_TOKENS;
use super::replay::Replayer;
use super::source::Source;
use crate::render::format::{count, counted};

/// A closed loop's user waits this long after an error, or a dead server would be hammered.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// `H` is the history that the subject keeps with each conversation.
pub struct Agenda<'a, H> {
    traffic: &'a Traffic,
    starts: Starts,
    source: Source<'a>,
    /// Conversations that are yet to begin: the next one, or one for each idle user.
    beginning: Queue<H>,
    /// Turns that wait out their pause.
    continuing: Queue<H>,
    end: Option<Duration>,
    expected_end: Duration,
    is_closed: bool,
    begun: u64,
    sent: Sent,
    failure: Option<anyhow::Error>,
}

/// Requests, each with the time at which it is due, in that order.
type Queue<H> = VecDeque<(Duration, Turn<H>)>;

/// What decides when a conversation begins.
enum Starts {
    Schedule(Box<dyn Iterator<Item = Duration>>),
    Trace(Box<Replayer>),
    /// A closed loop.
    IdleUsers,
}

/// What a run has sent.
#[derive(Debug, Default, Clone, Copy)]
pub struct Sent {
    /// Those that began after the warm-up.
    pub conversations: u64,
    /// The turns that were planned for them.
    pub requests: u64,
    /// When the last of them began.
    pub last_start: Duration,
    /// How far the prompt file has been used, earlier runs included.
    pub entries_used: usize,
    /// Turns that were never sent, since an earlier one had no answer.
    abandoned: u64,
    shortened: u64,
}

impl<'a, H: Default> Agenda<'a, H> {
    pub fn new(traffic: &'a Traffic, entries_used: usize) -> anyhow::Result<Self> {
        let (timing, duration) = (&traffic.timing, traffic.expected_duration());
        let replayer = traffic.replay.open()?;
        let mut agenda = Self {
            traffic,
            starts: match (replayer, timing.concurrency) {
                (Some(replayer), _) => Starts::Trace(Box::new(replayer)),
                (None, Some(_)) => Starts::IdleUsers,
                (None, None) => Starts::Schedule(timing.starts(traffic.seed, duration)),
            },
            source: Source::new(&traffic.content, traffic.seed, entries_used),
            beginning: Queue::new(),
            continuing: Queue::new(),
            end: traffic.end(),
            expected_end: timing.warmup.saturating_add(duration),
            is_closed: false,
            begun: 0,
            sent: Sent::default(),
            failure: None,
        };
        for _ in 0..timing.concurrency.unwrap_or(1) {
            agenda.plan_conversation(Duration::ZERO);
        }
        Ok(agenda)
    }

    /// The next request and when it is due, unless all that are left wait for an answer.
    pub fn peek(&mut self) -> Option<(Duration, &mut Turn<H>)> {
        let (due, turn) = self.first_queue().front_mut()?;
        Some((*due, turn))
    }

    /// Takes the request that [`Self::peek`] shows. Give it back with [`Self::ended`].
    pub fn pop(&mut self) -> Option<Turn<H>> {
        let (due, turn) = self.first_queue().pop_front()?;
        if turn.index == 0 && !matches!(self.starts, Starts::IdleUsers) {
            self.plan_conversation(due);
        }
        Some(turn)
    }

    /// A conversation goes on only if its request `was_answered`, as the history needs the answer.
    pub fn ended(&mut self, mut turn: Turn<H>, now: Duration, was_answered: bool) {
        if was_answered && turn.turns_left() > 0 {
            turn.index += 1;
            let due = now + self.traffic.content.turn_pause;
            return self.continuing.push_back((due, turn));
        }
        self.sent.abandoned += turn.turns_left() as u64;
        if matches!(self.starts, Starts::IdleUsers) {
            let pause = (!was_answered).then_some(PAUSE_AFTER_ERROR);
            self.plan_conversation(now + pause.unwrap_or_default());
        }
    }

    /// Plans no further conversation.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// How far the arrivals have come at `now`, in thousandths.
    pub fn progress(&self, now: Duration) -> u64 {
        let share = match (self.traffic.timing.requests, self.end) {
            (Some(wanted), None) => self.sent.requests as f64 / wanted as f64,
            _ => now.div_duration_f64(self.expected_end),
        };
        (share.min(1.0) * 1000.0) as u64
    }

    /// Fails if a trace could not be read to its end.
    pub fn finish(mut self) -> anyhow::Result<Sent> {
        self.sent.entries_used = self.source.entries_used;
        if let Starts::Trace(replayer) = &self.starts {
            self.sent.shortened = replayer.shortened;
        }
        self.failure.map_or(Ok(self.sent), Err)
    }

    fn first_queue(&mut self) -> &mut Queue<H> {
        let due = |queue: &Queue<H>| queue.front().map_or(Duration::MAX, |(due, _)| *due);
        if due(&self.continuing) <= due(&self.beginning) {
            &mut self.continuing
        } else {
            &mut self.beginning
        }
    }

    fn plan_conversation(&mut self, now: Duration) {
        let timing = &self.traffic.timing;
        let wanted = timing.requests.unwrap_or(u64::MAX) - self.sent.requests;
        if wanted == 0 || self.is_closed {
            return;
        }
        let Some((due, mut conversation)) = self.next_conversation(now) else {
            return;
        };
        let is_warm_up = due < timing.warmup;
        if !is_warm_up {
            let questions = &mut conversation.questions;
            questions.truncate(wanted.try_into().unwrap_or(usize::MAX));
            self.sent.conversations += 1;
            self.sent.last_start = due;
            self.sent.requests += questions.len() as u64;
        }
        self.begun += 1;
        let turn = Turn {
            conversation,
            number: self.begun,
            index: 0,
            is_warm_up,
            history: H::default(),
        };
        let place = self.beginning.partition_point(|(other, _)| *other <= due);
        self.beginning.insert(place, (due, turn));
    }

    fn next_conversation(&mut self, now: Duration) -> Option<(Duration, Conversation)> {
        let end = self.end.unwrap_or(Duration::MAX);
        let due = match &mut self.starts {
            Starts::IdleUsers => now,
            Starts::Schedule(starts) => starts.next()?,
            Starts::Trace(replayer) => {
                let next = replayer.next().map_err(|error| self.failure = Some(error));
                return next.ok().flatten().filter(|(due, _)| *due < end);
            }
        };
        (due < end).then(|| (due, self.source.draw()))
    }
}

impl Sent {
    /// How the run differed from its plan.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.abandoned > 0 {
            warnings.push(format!(
                "A conversation ends at a turn that gets no whole answer, which left {} unsent \
                 and out of the figures.",
                counted(self.abandoned, "later turn")
            ));
        }
        if self.shortened > 0 {
            warnings.push(format!(
                "A length was cut to {} tokens in {} of the trace.",
                count(MAX_TOKENS.into()),
                counted(self.shortened, "request")
            ));
        }
        warnings
    }
}
