//! The waits for a first chunk: when they are evidence, and so when `slots` and `line` set limits.

use super::average::Average;
use super::crowding::LONGEST_WAIT;
use super::doubt::Doubt;
use super::evidence::{Evidence, LIKELY, SURE, SampleId};
use super::handover::Handover;
use super::line::{Line, LineLimit};
use super::slots::Slots;
use super::trial::Trial;
use super::turns::Turns;

/// A wait is harmless up to this share of its limit.
const HARMLESS: f64 = 0.1;

/// In a request's crowd, another that still waits counts as this many more that run.
const WEIGHT_OF_WAITING: usize = 3;

/// The evidence is weighed at most once in this share of the limit.
const WEIGH_EVERY: f64 = 0.02;

/// A few starts are often in order by chance. While a shorter line is in time, more of them can be awaited.
const LONG_LINE: usize = 6;

/// A request that waits for a slot starts within this share of its limit once one is free. A burst
/// that starts late by itself does not, though it looks like a queue until then.
const SLOT_IS_TAKEN: f64 = 0.15;

/// Whether requests skip the queue is asked once in this many first-token limits, and believed for
/// this many after one last did under a limit.
const WEIGH_BYPASS_EVERY: f64 = 0.5;
const BYPASS_LASTS: f64 = 60.0;

/// Those who were spared by a useless limit make a crowd of their own. So no crowd is evidence by itself
/// for this many first-token limits after that.
const REFUTED_FOR: f64 = 60.0;

/// A server hangs if all of its streams are silent for this share of the first-token limit.
const SILENT: f64 = 0.4;

/// It is full if streams flow, but nothing has started for this many of those limits. With no stream to
/// tell by, requests that all start late look the same for longer, so that also takes this many seconds.
const STUCK: f64 = 4.0;
const DEAD_AFTER: f64 = 30.0;

/// What the streams that have begun are doing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flow {
    /// One of them is making good progress.
    pub(super) is_healthy: bool,
    /// One of them has had a chunk since the last look, however late.
    pub(super) is_moving: bool,
    /// For how long all of them have had no chunk.
    pub(super) silence: f64,
    /// Answers that are not streamed have shown an overload, which explains a late start too.
    pub(super) is_overloaded: bool,
}

/// A request that has begun to run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Start {
    pub(super) sample: SampleId,
    pub(super) admitted: f64,
    pub(super) wait: f64,
    /// Otherwise it is only taken to be running, and its wait goes on.
    pub(super) has_chunk: bool,
    pub(super) is_overtaken: bool,
    /// An earlier request is still in the line.
    pub(super) has_overtaken: bool,
    /// The streams that run beside it.
    pub(super) running: usize,
    /// The open streams that have had a chunk, and those that have not.
    pub(super) streaming: f64,
    pub(super) waiting: f64,
    /// It has a chunk, and no stream has ended since it was admitted.
    pub(super) had_room: bool,
    /// It cannot have waited for a slot.
    pub(super) had_slot: bool,
    pub(super) found_no_line: bool,
}

impl Start {
    pub(super) fn at(self) -> f64 {
        self.admitted + self.wait
    }
}

#[derive(Debug, Default)]
pub(super) struct Starts {
    pub(super) slots: Slots,
    pub(super) line: LineLimit,
    /// Of the requests that were not overtaken.
    pub(super) waits: Average,
    /// The requests that have had no chunk, even if they are taken to be running.
    pub(super) waiting: usize,
    evidence: Evidence,
    turns: Turns,
    weighed_at: f64,
    trial: Trial,
    /// When a request started late under a limit, unless one has been on time since.
    late_at: Option<f64>,
    /// When a stream last ended, and when one first did since the last start.
    ended_at: f64,
    slot_freed_at: Option<f64>,
    /// When it was last asked whether some requests skip the server's queue, and when they last did.
    bypass_weighed_at: f64,
    bypass_at: Option<f64>,
    /// The limit on the line was set because all who wait slow each other, whoever passes whom.
    is_crowded: bool,
    doubt: Option<Doubt>,
    /// When a limit in doubt last proved useless.
    refuted_at: Option<f64>,
}

impl Starts {
    /// A request joins `open` others, of which some are `waiting` for a first chunk.
    pub(super) fn admitted(&mut self, open: usize, waiting: usize, now: f64) -> SampleId {
        self.trial.admitted();
        self.turns.admitted(now);
        if let Some(doubt) = &mut self.doubt {
            doubt.admitted(self.waiting, now);
        }
        self.waiting += 1;
        (self.evidence).begin(open + WEIGHT_OF_WAITING * waiting, open, now)
    }

    /// A request's wait is over, though it may have had no chunk.
    pub(super) fn waited(&mut self, sample: SampleId, wait: f64) {
        self.waiting = self.waiting.saturating_sub(1);
        self.evidence.end(sample, wait);
    }

    /// One that was taken to be running has had its first chunk.
    pub(super) fn started_unseen(&mut self, sample: SampleId, wait: f64) {
        self.waited(sample, wait);
        self.turns.growth_of_all.started(wait, self.waiting as f64);
    }

    pub(super) fn started(&mut self, start: Start, deadline: f64, now: f64) {
        let (wait, harmless) = (start.wait, HARMLESS * deadline);
        let is_fast = wait <= harmless.max(2.0 * self.line.lone_wait());
        let was_alone = start.had_slot && start.found_no_line;
        if is_fast && wait < deadline {
            self.evidence.was_unchanged_at(start.sample);
        } else if was_alone && wait > deadline && !self.is_limited() {
            self.evidence.may_have_changed_at(start.sample);
        }
        if is_fast && start.had_room && !self.is_limited() {
            (self.evidence).was_fast(start.sample, wait.max(harmless), now);
        }
        // It has passed the whole line, so those in it are slow by themselves. A full server may have
        // another order, but then it needs a stream to end. One that hung goes on in order.
        let has_passed = is_fast && start.had_room && !start.is_overtaken && !self.has_bypass();
        let did_not_hang = self.trial.is_for_hang && start.has_overtaken && start.has_chunk;
        if self.trial.is_unproven && (has_passed || did_not_hang) {
            self.evidence.clear();
            self.lift();
        }
        if let Some(doubt) = &mut self.doubt {
            doubt.started(start.admitted, wait);
        }
        let since_end = start.at() - self.ended_at;
        let follows_end = since_end <= self.at_once(deadline);
        // Two prompts may be read in one step.
        let may_follow_end = since_end <= self.at_once(deadline) + self.line.lone_wait();
        match wait <= self.at_once(deadline) {
            true => self.turns.started_at_once(start, deadline, now),
            false => self.turns.started_slowly(start, may_follow_end, deadline),
        }
        if start.has_chunk {
            let rate = self.slots.starts_per_second();
            self.turns.backlog.started(start, is_fast, rate, deadline);
            if start.had_room {
                self.turns.handover = Handover::default();
            } else if !is_fast {
                (self.turns.handover).started_late(follows_end, rate * self.at_once(deadline));
            }
            let is_in_order = !start.is_overtaken && !start.has_overtaken;
            if may_follow_end && is_in_order && wait > deadline && !start.had_slot {
                self.slots.handed_over(start.running + 1);
            }
            self.slot_freed_at = None;
        }
        self.slots.started(wait, start.had_slot, deadline, now);
        // No end made room for it, so it was slow by itself, and so may the others be that were passed.
        if start.has_chunk && wait > deadline && !follows_end {
            self.bypass_at = None;
        }
        if start.is_overtaken {
            return self.line.overtaken(wait > deadline);
        }
        self.trial.is_unproven = false;
        self.waits.add(wait.min(deadline));
        self.line.started(wait, was_alone, deadline, now);
        let is_late = self.is_limited() && wait > deadline;
        self.late_at = is_late.then(|| self.late_at.unwrap_or(now));
    }

    /// Whether it has just become clear that the overtaken requests do stand in a queue, which others
    /// skip, as for an answer from a cache or from another replica. Their waits then grow with the crowd.
    pub(super) fn finds_bypass(&mut self, deadline: f64, now: f64) -> bool {
        (self.bypass_at).take_if(|at| now - *at > BYPASS_LASTS * deadline);
        let is_full = self.turns.handover.shows_full_server();
        let is_due = is_full || now - self.bypass_weighed_at > WEIGH_BYPASS_EVERY * deadline;
        if self.has_bypass() || !is_due || !self.line.has_overtaking() {
            return false;
        }
        self.bypass_weighed_at = now;
        let is_queue = is_full
            || self.turns.growth_of_all.shows_skipped_queue()
            || self.turns.backlog.is_growing()
            || (self.evidence).slow_ones_grow_with_crowd(self.at_once(deadline), now);
        self.bypass_at = is_queue.then_some(now);
        if is_queue {
            self.slots.forget_running();
        }
        is_queue
    }

    /// Whether it has just become clear that all who wait slow each other. That limits the line, in which
    /// they all stand from then on. Every stream must just have been looked at.
    pub(super) fn finds_crowding(&mut self, open: usize, deadline: f64, now: f64) -> bool {
        self.is_crowded &= self.line.is_in_force();
        let crowd = open + WEIGHT_OF_WAITING * self.waiting;
        (self.refuted_at).take_if(|at| now - *at > REFUTED_FOR * deadline);
        let is_found = !self.is_crowded
            && self.refuted_at.is_none()
            && !self.slots.has_cap()
            && (self.evidence).shows_crowding(crowd, self.at_once(deadline), deadline, now);
        if is_found {
            self.lift();
            self.line.needed(now);
            self.is_crowded = true;
            self.doubt = Some(self.new_doubt(LONGEST_WAIT * deadline, deadline, now));
        }
        is_found
    }

    /// While this holds, being overtaken does not show that a request is slow by itself.
    pub(super) fn has_bypass(&self) -> bool {
        self.is_crowded || self.bypass_at.is_some()
    }

    /// Whether a request that has passed the line after this `wait` has only skipped the queue.
    pub(super) fn is_bypass(&mut self, wait: f64, deadline: f64, now: f64) -> bool {
        let is_bypass = self.has_bypass() && wait <= HARMLESS * deadline;
        if is_bypass && self.is_limited() {
            self.bypass_at = Some(now);
        }
        is_bypass
    }

    /// Its slot `may_be_taken` unseen, by a request that is not streamed.
    pub(super) fn stream_ended(&mut self, may_be_taken: bool, now: f64) {
        self.ended_at = now;
        if !may_be_taken {
            self.slot_freed_at.get_or_insert(now);
        }
    }

    pub(super) fn pass(&mut self, time: f64, line: Line) {
        self.slots.pass(time);
        if line.length > 0 {
            self.line.busy_for(time);
        }
    }

    /// Sets or lifts the limits.
    pub(super) fn look(&mut self, running: usize, line: Line, flow: Flow, deadline: f64, now: f64) {
        let is_full = self.slots.look(running, line, deadline, now);
        let is_slow = self.line.is_due(line, deadline);
        let is_limited = self.is_limited();
        if is_limited {
            self.turns.was_limited(now);
        } else {
            self.line.forget_order();
        }
        // A probe that joins such a crowd is late too.
        if self.is_crowded && Some(line.length) > self.line.longest(deadline) {
            self.late_at = None;
        }
        if self.line.has_order_changed() || self.is_refuted(line, deadline, now) {
            self.evidence.clear();
            return self.lift();
        }
        let has_lost_order = self.trial.has_lost_order(&self.turns, deadline, now);
        let was_in_time = self.trial.was_in_time(line, is_limited, deadline, now);
        if was_in_time || (has_lost_order && !self.slots.has_cap()) {
            return self.lift();
        }
        // Those who wait while a healthy server has room are not waiting for the others.
        let freed_at = self
            .slot_freed_at
            .filter(|_| flow.is_healthy || !self.trial.is_for_hang);
        let taken_within = (SLOT_IS_TAKEN * deadline).max(2.0 * self.line.lone_wait());
        self.trial.is_unproven &= line.length > 0;
        // While all streams stand still, the server may be reading several prompts in one step.
        let flowed_until = now - flow.silence;
        if self.trial.is_unproven && freed_at.is_some_and(|at| flowed_until - at > taken_within) {
            return self.lift();
        }
        let has_room = !is_limited && freed_at.is_some() && flow.is_healthy;
        // A limit that works brings quick starts, which thin what little evidence a small server gives.
        let is_on_trial = is_limited && self.trial.goes_on() && !self.slots.is_likely();
        // Those who have been overtaken may hold slots that are not counted yet.
        let is_surely_full = is_full && (is_limited || line.overtaken < running);
        let is_in_question = (is_surely_full || is_slow || is_on_trial) && !has_room;
        if !is_in_question || now - self.weighed_at < WEIGH_EVERY * deadline {
            return;
        }
        self.weighed_at = now;
        let crowd = self.harmful_crowd(line, LIKELY, deadline, now);
        // Signs that leave doubt are worth holding requests back for only once someone is late.
        let is_worth_trying = is_limited || line.wait > deadline;
        let is_urgent = is_worth_trying || line.length >= LONG_LINE;
        let is_plain = self.expects_a_queue(running, line, deadline, now)
            || (is_urgent && self.turns.are_in_order())
            || self.hangs(line, flow, deadline, now);
        let is_held_up = is_plain || (is_worth_trying && self.turns.may_show_a_queue());
        // A long overload leaves no quick start to compare with, and those who skip the queue are no guide.
        let needs_no_crowd = self.turns.handover.shows_full_server()
            || self.turns.growth_of_all.shows_skipped_queue();
        match crowd {
            _ if flow.is_overloaded => {}
            _ if is_worth_trying && needs_no_crowd => {}
            Some(crowd) if is_held_up && self.evidence.is_reached(crowd) => {}
            // Those who skip the queue are quick in any crowd, and thin the evidence.
            None if is_on_trial && !self.has_bypass() => return self.lift(),
            _ => return,
        }
        if !is_limited {
            let is_in_doubt = !is_plain && !flow.is_overloaded;
            self.doubt = is_in_doubt.then(|| self.new_doubt(line.wait, deadline, now));
            let has_slots = !is_full || self.slots.is_half_empty(running);
            let is_line_alone = has_slots && !flow.is_overloaded;
            self.trial = Trial::new(
                &self.turns,
                !flow.is_healthy && !flow.is_moving,
                is_line_alone,
                now,
            );
        }
        if is_full {
            self.slots.set_cap(deadline, now);
        }
        if is_slow {
            self.line.needed(now);
        }
    }

    fn is_refuted(&mut self, line: Line, deadline: f64, now: f64) -> bool {
        let is_limited = self.is_limited();
        let Some(doubt) = self.doubt.as_mut().filter(|_| is_limited) else {
            // The server does start requests, and one that the limits let in since is late as well.
            return line.wait > deadline && self.late_at.is_some_and(|at| now - line.wait >= at);
        };
        let helps = doubt.helps(line, now);
        match helps {
            Some(true) => self.doubt = None,
            Some(false) if self.is_crowded => self.refuted_at = Some(now),
            _ => {}
        }
        helps == Some(false)
    }

    pub(super) fn has_queue(
        &self,
        running: usize,
        line: Line,
        significant: f64,
        deadline: f64,
        now: f64,
    ) -> bool {
        // Waits that are all alike can lie on both sides of what is harmless.
        line.wait.max(self.waits.mean().unwrap_or(0.0)) > self.at_once(deadline)
            && self.doubt().is_none()
            && (self.expects_a_queue(running, line, deadline, now) || self.turns.are_in_order())
            && (self.harmful_crowd(line, significant, deadline, now))
                .is_some_and(|crowd| self.evidence.is_reached(crowd))
    }

    fn expects_a_queue(&self, running: usize, line: Line, deadline: f64, now: f64) -> bool {
        let streaming = (running + line.length + line.overtaken).saturating_sub(self.waiting);
        self.turns.expect_a_queue(streaming, deadline, now)
    }

    fn new_doubt(&self, wait: f64, deadline: f64, now: f64) -> Doubt {
        let aim = self.line.affordable(deadline);
        Doubt::new(self.waiting, wait, aim, deadline, now)
    }

    pub(super) fn doubt(&self) -> Option<&Doubt> {
        self.doubt.as_ref().filter(|_| self.is_limited())
    }

    pub(super) fn spares(&mut self, any: bool, now: f64) {
        self.doubt.iter_mut().for_each(|it| it.spares(any, now));
    }

    fn harmful_crowd(
        &self,
        line: Line,
        significant: f64,
        deadline: f64,
        now: f64,
    ) -> Option<usize> {
        // Where some requests are slow by themselves, a few in a row prove little.
        let is_mixed = line.overtaken > 0 || self.line.has_overtaking();
        let significant = if is_mixed { SURE } else { significant };
        (self.evidence).harmful_crowd(HARMLESS * deadline, significant, now)
    }

    fn hangs(&self, line: Line, flow: Flow, deadline: f64, now: f64) -> bool {
        let stuck_for = line.wait.min(now - self.turns.latest_start);
        let is_stuck = stuck_for > STUCK * deadline && (flow.is_healthy || stuck_for > DEAD_AFTER);
        is_stuck || flow.silence > SILENT * deadline
    }

    /// The longest wait that shows no sign of a queue.
    pub(super) fn at_once(&self, deadline: f64) -> f64 {
        self.line.lone_wait() + HARMLESS * deadline
    }

    fn is_limited(&self) -> bool {
        self.slots.has_cap() || self.line.is_in_force()
    }

    fn lift(&mut self) {
        (self.late_at, self.doubt) = (None, None);
        (self.trial, self.is_crowded) = (Trial::default(), false);
        // Or the next limit would rest on this one alone.
        self.turns.expect_no_queue();
        self.slots.lift();
        self.line.lift();
    }
}
