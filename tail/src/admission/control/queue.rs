//! The requests that wait for room: one line for each class, served in turns. Within a line, the
//! tenant with the smallest share goes first.

use std::collections::VecDeque;

use super::average::Rate;
use super::shares::Shares;
use super::terms::{Tenant, Terms};

/// A class gets this many turns for each turn of the class that is next below it in priority.
const TURNS_PER_RANK: f64 = 16.0;

/// Ranks below this one get as many turns as it does, so that none waits for ever.
const LAST_RANK: usize = 2;

/// A class counts as present for this long after one of its requests arrived, in seconds.
const PRESENT_FOR: f64 = 10.0;

/// A line forgets how it moved once it has had room for all for this many first-token limits.
/// The next burst may differ.
const CALM_AFTER: f64 = 5.0;

/// A tenant is light if another holds this share of the open streams more than it asks for.
const LIGHTER_BY: f64 = 0.125;

/// Names a waiting request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Ticket(pub(super) u64);

/// Names the line of one class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LineId(pub(super) usize);

#[derive(Debug)]
pub(super) struct Waiter<W> {
    pub(super) ticket: Ticket,
    pub(super) request: W,
    pub(super) terms: Terms,
    pub(super) tenant: Tenant,
    /// The overload is another tenant's doing.
    pub(super) is_light: bool,
    pub(super) arrived: f64,
    pub(super) joined: f64,
}

#[derive(Debug)]
pub(super) struct Line<W> {
    rank: usize,
    pub(super) waiters: VecDeque<Waiter<W>>,
    /// The line with the lowest value goes next. Each turn adds more for a lower priority.
    turn: f64,
    arrived_at: f64,
    /// How fast the line moves while someone is in it.
    pub(super) served: Rate,
    /// The recent share of its requests that was refused.
    pub(super) refused: f64,
    /// The recent share of its admissions that found room without waiting.
    pub(super) walked_in: f64,
    /// The last time that an arrival found it empty.
    pub(super) empty_at: f64,
    /// The last time that an arrival found no room.
    pub(super) full_at: f64,
    /// The last time that an arrival found it calm, as [`CALM_AFTER`] defines that.
    pub(super) calm_at: f64,
}

#[derive(Debug)]
pub(super) struct Queue<W> {
    lines: Vec<Line<W>>,
    /// The turn that was taken last.
    turn: f64,
    pub(super) shares: Shares,
}

impl<W> Queue<W> {
    pub(super) fn new() -> Self {
        Self {
            lines: Vec::new(),
            turn: 0.0,
            shares: Shares::default(),
        }
    }

    pub(super) fn add_line(&mut self, rank: usize) -> LineId {
        self.lines.push(Line {
            rank,
            waiters: VecDeque::new(),
            turn: 0.0,
            arrived_at: f64::MIN,
            served: Rate::default(),
            refused: 0.0,
            walked_in: 0.0,
            empty_at: 0.0,
            full_at: f64::MIN,
            calm_at: 0.0,
        });
        LineId(self.lines.len() - 1)
    }

    pub(super) fn line(&self, id: LineId) -> &Line<W> {
        &self.lines[id.0]
    }

    pub(super) fn line_mut(&mut self, id: LineId) -> &mut Line<W> {
        &mut self.lines[id.0]
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = LineId> + use<W> {
        (0..self.lines.len()).map(LineId)
    }

    /// Notes an arrival. A line that was empty has saved up no turns, and owes one at most.
    pub(super) fn arrived(&mut self, id: LineId, deadline: f64, now: f64) {
        let turn = self.turn;
        let line = self.line_mut(id);
        line.arrived_at = now;
        if line.waiters.is_empty() {
            if now - line.full_at > CALM_AFTER * deadline {
                (line.served, line.refused, line.calm_at) = (Rate::default(), 0.0, now);
            }
            line.empty_at = now;
            line.turn = line.turn.clamp(turn, turn + line.stride());
        }
    }

    /// Whether the line must leave room for a class of higher priority.
    ///
    /// It need not when its turn is due, which is what keeps it from starving.
    pub(super) fn gives_way(&self, id: LineId, now: f64) -> bool {
        let line = self.line(id);
        self.lines.iter().any(|other| {
            other.rank < line.rank && now - other.arrived_at < PRESENT_FOR && other.turn < line.turn
        })
    }

    /// Of the lines with someone in them that are `eligible`, the one whose turn it is.
    pub(super) fn next(&self, eligible: impl Fn(LineId) -> bool) -> Option<LineId> {
        let waiting = self.ids().filter(|&id| !self.line(id).waiters.is_empty());
        waiting.filter(|&id| eligible(id)).min_by(|&a, &b| {
            let (a, b) = (self.line(a), self.line(b));
            a.turn.total_cmp(&b.turn).then(a.rank.cmp(&b.rank))
        })
    }

    /// Takes out the request that is next in the line.
    pub(super) fn pop(&mut self, id: LineId) -> Option<Waiter<W>> {
        let (place, _) = self.next_in(id)?;
        self.line_mut(id).waiters.remove(place)
    }

    pub(super) fn is_next_light(&self, id: LineId) -> bool {
        self.next_in(id).is_some_and(|(_, waiter)| waiter.is_light)
    }

    fn next_in(&self, id: LineId) -> Option<(usize, &Waiter<W>)> {
        let waiters = self.line(id).waiters.iter().enumerate();
        waiters.min_by_key(|(_, waiter)| self.shares.of(waiter.tenant))
    }

    /// How many in the line would go before a new request of this tenant.
    pub(super) fn ahead_of(&self, id: LineId, tenant: Tenant) -> usize {
        let (demand, waiters) = (self.demand(id, tenant), self.line(id).waiters.iter());
        let ahead = waiters.filter(|waiter| self.shares.of(waiter.tenant) <= demand);
        ahead.count()
    }

    pub(super) fn is_light(&self, id: LineId, tenant: Tenant) -> bool {
        let margin = LIGHTER_BY * self.shares.all().sum::<usize>() as f64;
        let heavy = self.demand(id, tenant) + margin as usize;
        self.shares.all().any(|held| held > heavy)
    }

    fn demand(&self, id: LineId, tenant: Tenant) -> usize {
        let waiters = self.line(id).waiters.iter();
        self.shares.of(tenant) + waiters.filter(|waiter| waiter.tenant == tenant).count()
    }

    /// Counts an admission from the line. Room that nobody else wanted `is_spare`, and costs no turn
    /// beyond the next.
    pub(super) fn take_turn(&mut self, id: LineId, is_spare: bool) {
        if !is_spare {
            self.turn = self.turn.max(self.line(id).turn);
        }
        let turn = self.turn;
        let line = self.line_mut(id);
        line.turn = turn + line.stride();
    }
}

impl<W> Line<W> {
    fn stride(&self) -> f64 {
        TURNS_PER_RANK.powi(self.rank.min(LAST_RANK) as i32)
    }
}
