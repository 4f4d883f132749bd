//! The admission controller. It is pure: time is passed in, as seconds from any fixed start.
//!
//! `server` learns how many streams may be open. `slowdown` and `starts` estimate that, and each may
//! set a limit only on `evidence` that fewer streams would help. `queue` holds the requests that
//! wait, and this file decides who waits and for how long.
//!
//! Nothing here looks at attainment. A refused request is a miss, so a controller that shed load
//! while attainment was low would never stop.

mod average;
mod backlog;
mod crowding;
mod doubt;
mod evidence;
mod growth;
mod handover;
mod line;
mod paces;
mod queue;
mod reserve;
mod server;
mod shares;
mod slots;
mod slowdown;
mod starts;
mod terms;
#[cfg(test)]
mod tests;
mod trial;
mod turns;

use std::collections::VecDeque;

pub(crate) use average::Average;
use doubt::{Doubt, MAX_SPARED};
pub(crate) use queue::{LineId, Ticket};
use queue::{Queue, Waiter};
use reserve::Reserve;
use server::Server;
pub(crate) use server::{Harm, StreamId};
pub(crate) use terms::{Progress, Tenant, Terms, Watched};

/// No request waits longer for its turn, whatever its limits, unless it is spared. In seconds.
const MAX_WAIT: f64 = 10.0;

/// No line is longer, which bounds memory while the server's speed is still unknown.
const MAX_WAITERS: usize = 10_000;

/// Of a first-token limit, the least and the most that may be spent waiting here.
const WAIT_OF_FIRST: (f64, f64) = (0.1, 0.95);

/// Of a limit on the end, the most that may be spent waiting here.
const WAIT_OF_WHOLE: f64 = 0.15;

/// A line's shares are of about this many recent requests.
const SHARE_SAMPLES: f64 = 64.0;

/// The shares of recent refusals at which a line is busy, and overloaded.
const BUSY: f64 = 0.05;
const OVERLOADED: f64 = 0.15;

/// If more of its admissions than this find room waiting for them, a short line is failing to feed the
/// server, as when requests come in clumps.
const UNDERFED: f64 = 0.25;

/// A line that has not emptied for this many first-token limits is busy too.
const LONGEST_BURST: f64 = 4.0;

/// For this many of them, the waits on the server are still those of the burst's first requests.
const NEW_BURST: f64 = 1.5;

/// How hard a line is pressed, which decides how long it may be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pressure {
    /// It will pass, so a request waits if it has any fair chance.
    Burst,
    /// A request waits if it will almost surely be on time.
    Busy,
    /// The line is always as long as it may be, so it is kept just long enough to feed the server.
    Overloaded,
}

/// How much of the room a request may take.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    /// All of it.
    Light,
    /// All but the reserve for lighter tenants.
    Usual,
    /// Only what others are unlikely to need.
    Yields,
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// The line ahead of it was too long.
    Full,
    /// It waited as long as it could.
    Expired,
    /// It found no room, and had no time left to wait.
    Late,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Admitted(StreamId),
    Refused(Reason),
}

#[derive(Debug)]
pub(crate) struct Controller<W> {
    server: Server<W>,
    queue: Queue<W>,
    reserve: Reserve,
    /// The requests that the server turned away, each with the number of streams that it had open.
    turned_away: Vec<(LineId, Waiter<W>, usize)>,
    /// Those that would have been refused, if the limit were not in doubt. The oldest is first.
    spared: VecDeque<(LineId, Waiter<W>, Reason)>,
    turned_down_at: f64,
    decided: Vec<(Ticket, Decision)>,
    tickets: u64,
    now: f64,
}

impl<W: Watched> Controller<W> {
    pub(crate) fn new() -> Self {
        Self {
            server: Server::new(),
            queue: Queue::new(),
            reserve: Reserve::default(),
            turned_away: Vec::new(),
            spared: VecDeque::new(),
            turned_down_at: 0.0,
            decided: Vec::new(),
            tickets: 0,
            now: 0.0,
        }
    }

    /// Adds the line of a class. Rank 0 has the highest priority.
    pub(crate) fn add_line(&mut self, rank: usize) -> LineId {
        self.queue.add_line(rank)
    }

    /// The most streams that may be open, and why, once the server has shown a limit.
    pub(crate) fn limit(&self) -> Option<(usize, Harm)> {
        self.server.limit()
    }

    pub(crate) fn open(&self) -> usize {
        self.server.open()
    }

    /// Whether requests that found no room are being held, in place of a refusal.
    pub(crate) fn is_sparing(&self) -> bool {
        !self.spared.is_empty()
    }

    pub(crate) fn queued(&self, line: LineId) -> usize {
        let spared = self.spared.iter().filter(|it| it.0 == line);
        self.queue.line(line).waiters.len() + spared.count()
    }

    /// What has been decided since the last call. Each ticket comes once, unless it has left.
    pub(crate) fn decisions(&mut self) -> impl Iterator<Item = (Ticket, Decision)> {
        self.decided.drain(..)
    }

    /// Takes a request that arrived at the service `age` ago.
    pub(crate) fn arrive(&mut self, line: LineId, request: W, age: f64, now: f64) -> Ticket {
        self.advance(now);
        let waiter = self.waiter(line, request, age);
        let ticket = waiter.ticket;
        self.server.expect(line.0, waiter.terms);
        let first = waiter.terms.first.unwrap_or(MAX_WAIT);
        self.queue.arrived(line, first, self.now);
        // Whoever is still waiting had no room a moment ago. A probe is a new request, which has
        // all of its time left.
        let claim = self.claim(line, &waiter);
        let yields = claim == Claim::Yields;
        let is_next = claim == Claim::Light || self.queue.line(line).waiters.is_empty();
        let mut in_the_way = self.limits_in_the_way(line, claim).peekable();
        if (is_next && in_the_way.peek().is_none()) || (!yields && self.server.take_probe()) {
            self.admit(line, waiter);
            return ticket;
        }
        in_the_way.for_each(|harm| self.server.held_back(harm));
        self.queue.line_mut(line).full_at = self.now;
        if waiter.terms.first.is_some_and(|limit| age > limit) {
            self.turn_down(line, waiter, Reason::Late);
        } else if !yields && self.can_wait(line, &waiter) {
            self.queue.line_mut(line).waiters.push_back(waiter);
        } else {
            self.turn_down(line, waiter, Reason::Full);
        }
        ticket
    }

    /// Ends a stream that the server has turned away. Its request waits until fewer streams are open.
    pub(crate) fn turn_away(
        &mut self,
        line: LineId,
        stream: StreamId,
        age: f64,
        now: f64,
    ) -> Option<(Ticket, Terms)> {
        self.pass_time(now);
        self.server.turned_away(stream);
        let request = self.close(stream)?;
        let waiter = self.waiter(line, request, age);
        let place = (waiter.ticket, waiter.terms);
        self.turned_away.push((line, waiter, self.open()));
        self.serve();
        Some(place)
    }

    /// Takes a request out of its line, if it is still there.
    pub(crate) fn leave(&mut self, line: LineId, ticket: Ticket) {
        (self.turned_away).retain(|(_, waiter, _)| waiter.ticket != ticket);
        (self.spared).retain(|(_, waiter, _)| waiter.ticket != ticket);
        let waiters = &mut self.queue.line_mut(line).waiters;
        if let Ok(place) = waiters.binary_search_by_key(&ticket, |waiter| waiter.ticket) {
            waiters.remove(place);
        }
    }

    /// Ends an admitted stream, and gives its request back.
    pub(crate) fn release(&mut self, stream: StreamId, now: f64) -> Option<W> {
        self.pass_time(now);
        let request = self.close(stream);
        self.serve();
        request
    }

    /// Looks at the streams and serves the queue. Call it now and then while requests wait.
    pub(crate) fn advance(&mut self, now: f64) {
        self.pass_time(now);
        self.serve();
    }

    fn waiter(&mut self, line: LineId, request: W, age: f64) -> Waiter<W> {
        self.tickets += 1;
        let tenant = request.tenant();
        Waiter {
            ticket: Ticket(self.tickets),
            terms: request.terms(),
            request,
            tenant,
            is_light: self.limit().is_some() && self.queue.is_light(line, tenant),
            arrived: self.now - age,
            joined: self.now,
        }
    }

    fn close(&mut self, stream: StreamId) -> Option<W> {
        let request = self.server.release(stream)?;
        self.queue.shares.closed(request.tenant());
        Some(request)
    }

    fn pass_time(&mut self, now: f64) {
        let dt = (now - self.now).max(0.0);
        self.now += dt;
        self.queue
            .shares
            .pass(dt, self.server.tenants_in_limited_line());
        self.server.advance(self.now);
        for id in self.queue.ids() {
            let line = self.queue.line_mut(id);
            if !line.waiters.is_empty() {
                line.served.pass(dt);
            }
        }
    }

    fn serve(&mut self) {
        self.serve_waiting();
        self.serve_spared();
    }

    fn serve_waiting(&mut self) {
        for (line, waiter, too_many) in std::mem::take(&mut self.turned_away) {
            let claim = if waiter.is_light {
                Claim::Light
            } else {
                Claim::Usual
            };
            if too_many == 0 || self.patience(line, &waiter) < 0.0 {
                self.refuse(line, &waiter, Reason::Expired);
            } else if self.open() < too_many && self.limits_in_the_way(line, claim).next().is_none()
            {
                self.admit(line, waiter);
            } else {
                self.turned_away.push((line, waiter, too_many));
            }
        }
        for line in self.queue.ids() {
            while let Some(first) = self.queue.line(line).waiters.front()
                && self.has_expired(line, first)
                && let Some(first) = self.queue.line_mut(line).waiters.pop_front()
            {
                self.turn_down(line, first, Reason::Expired);
            }
        }
        while let Some(id) = self.queue.next(|line| self.has_room(line)) {
            let Some(waiter) = self.queue.pop(id) else {
                return;
            };
            if self.has_expired(id, &waiter) {
                self.turn_down(id, waiter, Reason::Expired);
                continue;
            }
            let horizon = 2.0 * waiter.terms.first.unwrap_or(MAX_WAIT).min(MAX_WAIT);
            let served = &mut self.queue.line_mut(id).served;
            served.shorten_silence(horizon);
            served.add(1.0, horizon);
            self.admit(id, waiter);
        }
    }

    /// Whether there is room for the request that is next in the line.
    fn has_room(&self, line: LineId) -> bool {
        let has_room = |claim| self.limits_in_the_way(line, claim).next().is_none();
        has_room(Claim::Usual) || has_room(Claim::Light) && self.queue.is_next_light(line)
    }

    fn limits_in_the_way(&self, line: LineId, claim: Claim) -> impl Iterator<Item = Harm> + use<W> {
        let (open, reserve) = (self.open(), self.reserve.slots(self.now));
        let claim = match self.queue.gives_way(line, self.now) {
            true => Claim::Yields,
            false => claim,
        };
        self.server.limits().filter_map(move |(limit, harm)| {
            let left = match claim {
                Claim::Yields => usize::MAX,
                // The server's line moves too often to need a reserve, and is too short to hold one.
                Claim::Usual if harm != Harm::LateStart => reserve,
                _ => 0,
            };
            (open + left.min(most_left_free(limit)) >= limit).then_some(harm)
        })
    }

    fn claim(&self, line: LineId, waiter: &Waiter<W>) -> Claim {
        match self.pressure(line, waiter) {
            _ if waiter.is_light => Claim::Light,
            // A retry's user is late already, and must not take the place of one who can be on time.
            Pressure::Busy | Pressure::Overloaded if waiter.request.is_retry() => Claim::Yields,
            _ => Claim::Usual,
        }
    }

    fn pressure(&self, line: LineId, waiter: &Waiter<W>) -> Pressure {
        let line = self.queue.line(line);
        let longest = LONGEST_BURST * waiter.terms.first.unwrap_or(MAX_WAIT);
        match line.refused {
            _ if waiter.is_light => Pressure::Burst,
            ..BUSY if self.now - line.empty_at < longest => Pressure::Burst,
            ..OVERLOADED => Pressure::Busy,
            _ if line.walked_in > UNDERFED => Pressure::Busy,
            _ => Pressure::Overloaded,
        }
    }

    /// Once the limit has been lifted, even a late request takes nobody's place.
    fn has_expired(&self, line: LineId, waiter: &Waiter<W>) -> bool {
        self.limit().is_some() && self.patience(line, waiter) < 0.0
    }

    /// How much longer a request can wait here and still be on time.
    fn patience(&self, line: LineId, waiter: &Waiter<W>) -> f64 {
        let pressed_for = self.now - self.queue.line(line).calm_at;
        let needed = match self.pressure(line, waiter) {
            Pressure::Burst if pressed_for < NEW_BURST * waiter.terms.first.unwrap_or(MAX_WAIT) => {
                self.server.first_chunk_soon()
            }
            Pressure::Burst => self.server.first_chunk_usually(),
            _ => self.server.first_chunk_within(),
        };
        let (least, most) = WAIT_OF_FIRST;
        let for_first = waiter.terms.first;
        let for_first = for_first.map(|limit| (limit - needed).clamp(least * limit, most * limit));
        let for_whole = waiter.terms.whole.map(|limit| WAIT_OF_WHOLE * limit);
        let for_limits = [for_first, for_whole].into_iter().flatten();
        let until = for_limits.fold(waiter.joined + MAX_WAIT, |until, wait| {
            until.min(waiter.arrived + wait)
        });
        until - self.now
    }

    /// Whether those ahead will have gone before the request's patience runs out.
    fn can_wait(&self, id: LineId, waiter: &Waiter<W>) -> bool {
        let line = self.queue.line(id);
        let (ahead, patience) = (
            self.queue.ahead_of(id, waiter.tenant),
            self.patience(id, waiter),
        );
        let share = match self.pressure(id, waiter) {
            Pressure::Burst => 2.0,
            Pressure::Busy => 1.0,
            Pressure::Overloaded => 0.25,
        };
        let moves = |rate: f64| ahead as f64 <= rate * patience * share;
        // Half of the line is kept for tenants that would go before those who fill it.
        let fits = ahead < MAX_WAITERS / 2 && line.waiters.len() < MAX_WAITERS;
        patience > 0.0 && fits && line.served.get().is_none_or(moves)
    }

    fn admit(&mut self, line: LineId, waiter: Waiter<W>) {
        let is_spare = self.queue.gives_way(line, self.now);
        self.queue.take_turn(line, is_spare);
        let walked_in = f64::from(waiter.joined == self.now);
        let share = &mut self.queue.line_mut(line).walked_in;
        *share += (walked_in - *share) / SHARE_SAMPLES;
        self.queue.shares.opened(waiter.tenant);
        self.learn_from(line, &waiter, false);
        let stream = (self.server).admit(waiter.request, waiter.terms, waiter.arrived);
        self.decided
            .push((waiter.ticket, Decision::Admitted(stream)));
    }

    /// Refuses a request that found no room, unless the limit is in doubt.
    fn turn_down(&mut self, line: LineId, waiter: Waiter<W>, reason: Reason) {
        self.turned_down_at = self.now;
        self.queue
            .shares
            .turned_down(self.server.is_line_the_limit());
        let most = (self.server.doubt().map_or(0, Doubt::most_spared)).min(MAX_WAITERS);
        if self.spared.len() < most {
            self.learn_from(line, &waiter, true);
            return self.spared.push_back((line, waiter, reason));
        }
        self.refuse(line, &waiter, reason);
        // With no room for one who could be on time, there will be none for them.
        if most == 0 && self.limit().is_some() {
            self.refuse_spared(f64::INFINITY);
        }
    }

    /// A delay may end by itself just as a limit is tried. So even a proven one leaves the spared
    /// requests any room that nobody else wants.
    fn serve_spared(&mut self) {
        self.refuse_spared(self.now - MAX_SPARED);
        let calm_for = self.now - self.turned_down_at;
        while let Some(&(line, ..)) = self.spared.front()
            && (self.server.doubt()).is_none_or(|it| it.has_room_for_spared(calm_for))
            && self.limits_in_the_way(line, Claim::Usual).next().is_none()
            && let Some((line, waiter, _)) = self.spared.pop_front()
        {
            self.admit(line, waiter);
        }
        self.server.spares(self.is_sparing());
    }

    fn refuse_spared(&mut self, joined_before: f64) {
        while (self.spared.front()).is_some_and(|(_, it, _)| it.joined < joined_before)
            && let Some((_, waiter, reason)) = self.spared.pop_front()
        {
            (self.decided).push((waiter.ticket, Decision::Refused(reason)));
        }
    }

    fn refuse(&mut self, line: LineId, waiter: &Waiter<W>, reason: Reason) {
        self.learn_from(line, waiter, true);
        self.decided
            .push((waiter.ticket, Decision::Refused(reason)));
    }

    fn learn_from(&mut self, line: LineId, waiter: &Waiter<W>, is_refused: bool) {
        let line = self.queue.line_mut(line);
        line.refused += (f64::from(is_refused) - line.refused) / SHARE_SAMPLES;
        // No reserve would help while the streams from before a limit are draining.
        if let Some((limit, _)) = self
            .limit()
            .filter(|it| waiter.is_light && self.open() <= it.0 + 1)
        {
            (self.reserve).decided(is_refused, most_left_free(limit), self.now);
        }
    }
}

/// The demand of others varies by about its square root, as chance arrivals do.
fn most_left_free(limit: usize) -> usize {
    limit.isqrt().min(limit / 4)
}
