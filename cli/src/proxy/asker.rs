//! Decides which calls may ask for token counts, so that the question fails none for long.
//!
//! An upstream may fail a changed request in any way, and for only one model, caller or replica. So
//! wherever the question is in doubt, `forward` takes it back after any failure that may be a refusal.
//! Where calls with the question fail, the next go without it, which also keeps an outage from
//! doubling the load. It is tried again ever more rarely while only those succeed.
//!
//! An answer that has begun cannot be taken back, which is why the head of a stream may wait.

use std::collections::hash_map::{Entry, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use goodput::{Outcome, RequestHandle};
use http::HeaderName;
use http::header::AUTHORIZATION;
use http::request::Parts;
use tokio::time::Instant;

/// How long a model that refused is not asked. It may be replaced meanwhile.
const PAUSE: Duration = Duration::from_secs(600);
/// A header with one of these in its name, or in its scheme of authorization, vouches for the body's
/// bytes, or ties the call to them.
const SEALS: [&str; 6] = [
    "digest",
    "hmac",
    "idempotency",
    "md5",
    "sha256",
    "signature",
];
const KEYS: [&str; 3] = ["authorization", "api-key", "x-api-key"];
/// This many failures spare calls a question that has been answered, and put it in doubt. Elsewhere one will do.
const FAILURES: usize = 3;
/// It is trusted after this many answers in a row. One is too few: a pool's replicas may differ.
const CLEAN_RUN: u32 = 16;
/// How many calls must succeed without a question that is in doubt, before its first, second and each
/// later try.
const SPARED: [u32; 3] = [1, 32, 1024];
const MOST_KNOWN: usize = 4096;

#[derive(Debug, Default)]
pub struct Asker {
    hasher: RandomState,
    known: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Known {
    /// By the hash of its name.
    models: HashMap<u64, Model>,
    /// By the hash of a model, an address and a key.
    callers: HashMap<u64, Caller>,
    /// A call has failed both ways, and none has succeeded since.
    is_down: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Model {
    HasAnswered,
    RefusedAt(Instant),
}

#[derive(Debug, Default)]
struct Caller {
    has_been_answered: bool,
    /// It has had a clean run, and has not failed too often since.
    is_trusted: bool,
    failures: usize,
    clean_run: u32,
    left_to_spare: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Asks,
    AsksInDoubt,
    IsSpared,
}

/// One call that could ask. When it is dropped, the asker learns from its record.
#[derive(Debug)]
pub struct Trial {
    asker: Arc<Asker>,
    model: u64,
    caller: u64,
    part: Part,
    request: Option<RequestHandle>,
}

impl Asker {
    pub fn may_ask(head: &Parts) -> bool {
        // Only these routes have the option. The other formats always report counts.
        let path = head.uri.path().trim_end_matches('/');
        let scheme = (head.headers.get(AUTHORIZATION))
            .and_then(|value| Some(value.to_str().ok()?.split_once(' ')?.0))
            .unwrap_or_default()
            .to_ascii_lowercase();
        let mut names = head
            .headers
            .keys()
            .map(HeaderName::as_str)
            .chain([&*scheme]);
        let is_signed = names.any(|name| SEALS.iter().any(|seal| name.contains(seal)));
        path.ends_with("/completions") && !is_signed
    }

    pub fn trial(self: &Arc<Self>, head: &Parts, model: &str, request: &RequestHandle) -> Trial {
        let keys = KEYS.map(|name| head.headers.get(name));
        let caller = self.hasher.hash_one((model, &head.uri, keys));
        let model = self.hasher.hash_one(model);
        let part = self.known().part(model, caller);
        Trial {
            asker: Arc::clone(self),
            model,
            caller,
            part,
            request: Some(request.clone()),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn part(&mut self, model: u64, caller: u64) -> Part {
        let is_paused =
            matches!(self.models.get(&model), Some(Model::RefusedAt(at)) if at.elapsed() < PAUSE);
        let is_down = self.is_down;
        let caller = self.caller(caller);
        match caller.is_trusted {
            _ if is_paused || caller.left_to_spare > 0 => Part::IsSpared,
            true => Part::Asks,
            false if is_down => Part::IsSpared,
            false => Part::AsksInDoubt,
        }
    }

    fn caller(&mut self, caller: u64) -> &mut Caller {
        bounded_entry(&mut self.callers, caller).or_default()
    }

    fn note(&mut self, model: u64, state: Model) {
        bounded_entry(&mut self.models, model).insert_entry(state);
    }
}

pub fn is_busy(status: u16) -> bool {
    matches!(status, 408 | 429 | 504 | 529)
}

fn bounded_entry<T>(map: &mut HashMap<u64, T>, key: u64) -> Entry<'_, u64, T> {
    if map.len() >= MOST_KNOWN && !map.contains_key(&key) {
        map.clear();
    }
    map.entry(key)
}

impl Caller {
    fn was_answered(&mut self) {
        self.clean_run = self.clean_run.saturating_add(1);
        if self.clean_run >= CLEAN_RUN {
            (self.failures, self.is_trusted) = (0, true);
        }
        self.has_been_answered = true;
    }

    fn has_failed_asking(&mut self) {
        if self.count_failure() {
            self.is_trusted = false;
        }
    }

    /// Says whether the next calls are spared because of it. By itself it leaves the trust, so that
    /// no call is sent twice for an ending that an overload explains too.
    fn count_failure(&mut self) -> bool {
        self.clean_run = 0;
        // Many calls that fail together, as in a crash, are no more reason than a few.
        if self.left_to_spare > 0 {
            return false;
        }
        let least = if self.has_been_answered { 0 } else { FAILURES };
        self.failures = self.failures.saturating_add(1).max(least);
        if let Some(tries) = self.failures.checked_sub(FAILURES) {
            self.left_to_spare = SPARED[tries.min(SPARED.len() - 1)];
        }
        self.left_to_spare > 0
    }

    /// The upstream fails calls by itself, so earlier failures are no reason to go without counts. A
    /// doubt stays, since it may fail the question as well.
    fn has_failed_unasked(&mut self) {
        if self.has_been_answered {
            (self.failures, self.left_to_spare) = (0, 0);
        }
    }
}

impl Trial {
    pub fn asks(&self) -> bool {
        self.part != Part::IsSpared
    }

    /// Whether a failure of this call may well be due to the question.
    pub fn is_in_doubt(&self) -> bool {
        self.part == Part::AsksInDoubt
    }

    /// Notes that the upstream took the request only without the question. If the model has ever answered
    /// that, one refusal may be chance, and must not cost all callers their counts.
    pub fn was_refused(self) {
        let mut known = self.asker.known();
        let pauses = known.models.get(&self.model) != Some(&Model::HasAnswered);
        let warns = pauses && known.models.values().all(|it| *it == Model::HasAnswered);
        if pauses {
            known.note(self.model, Model::RefusedAt(Instant::now()));
        }
        drop(known);
        if warns {
            tracing::warn!(
                "a model of the upstream refuses `stream_options`, so it is asked for token counts \
                 only every ten minutes; --include-usage=false never asks"
            );
        }
        self.has_failed();
    }

    pub fn has_failed(mut self) {
        self.request = None;
        self.asker.known().caller(self.caller).has_failed_asking();
    }

    pub fn has_failed_both_ways(self) {
        self.asker.known().is_down = true;
        self.has_failed();
    }

    pub fn shows_nothing(mut self) {
        self.request = None;
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        let Some(settled) = self.request.as_ref().map(RequestHandle::settled) else {
            return;
        };
        let record = settled.as_ref().map(|it| it.record());
        let outcome = record.map_or(Outcome::Cancelled, |it| it.outcome);
        let had_output = record.is_some_and(|it| it.ttft.is_some());
        let has_failed = matches!(
            outcome,
            Outcome::Failed | Outcome::CutOff | Outcome::TimedOut
        );
        let is_unanswered = matches!(outcome, Outcome::Rejected | Outcome::Unreadable)
            && !record.and_then(|it| it.status).is_some_and(is_busy);
        let mut known = self.asker.known();
        known.is_down &= outcome != Outcome::Completed;
        let caller = known.caller(self.caller);
        match (outcome, self.asks()) {
            (Outcome::Completed, true) => {
                caller.was_answered();
                known.note(self.model, Model::HasAnswered);
            }
            (Outcome::Completed, false) => {
                caller.left_to_spare = caller.left_to_spare.saturating_sub(1);
            }
            (_, false) if has_failed || is_unanswered => caller.has_failed_unasked(),
            (_, true) if has_failed || outcome == Outcome::Invalid => caller.has_failed_asking(),
            // A client may give up on a head that is held back for the doubt.
            (Outcome::Rejected | Outcome::Cancelled, true) if self.is_in_doubt() && !had_output => {
                caller.has_failed_asking();
            }
            // One client that leaves is usual. Several in a row may have been kept waiting by the question.
            (Outcome::Cancelled, true) if !had_output && caller.clean_run > 0 => {
                caller.clean_run = 0;
            }
            (_, true) if is_unanswered || (outcome == Outcome::Cancelled && !had_output) => {
                caller.count_failure();
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use goodput::{Monitor, Slo};

    use super::*;

    struct Calls(Arc<Asker>, Monitor, Parts);

    impl Calls {
        fn new() -> Self {
            let monitor = Monitor::builder(Slo::builder().completion_only().build().unwrap());
            let request = http::Request::post("/v1/completions").body(()).unwrap();
            let monitor = monitor.without_facade().manual_upkeep().build().unwrap();
            Self(Arc::default(), monitor, request.into_parts().0)
        }

        /// Says whether the call asked.
        fn play(&self, model: &str, outcome: impl Fn(bool) -> Outcome) -> bool {
            let mut tracker = self.1.start();
            let trial = self.0.trial(&self.2, model, tracker.handle());
            tracker.end(outcome(trial.asks()));
            trial.asks()
        }

        fn refuse(&self) {
            (self.0.trial(&self.2, "m", self.1.start().handle())).was_refused();
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_model_that_refused_is_asked_again_much_later() {
        let calls = Calls::new();
        calls.refuse();
        tokio::time::advance(PAUSE / 2).await;
        assert!(!calls.play("m", |_| Outcome::Completed));
        assert!(calls.play("other", |_| Outcome::Completed));
        tokio::time::advance(PAUSE / 2).await;
        assert!(calls.play("m", |_| Outcome::Completed));
    }

    #[test]
    fn one_refusal_by_an_upstream_that_has_answered_stops_nothing() {
        let calls = Calls::new();
        calls.play("m", |_| Outcome::Completed);
        calls.refuse();
        assert!(calls.play("m", |_| Outcome::Completed));
    }

    #[test]
    fn a_model_that_fails_the_question_is_rarely_asked_and_the_others_still_are() {
        let calls = Calls::new();
        let odd = |asks| match asks {
            true => Outcome::Invalid,
            false => Outcome::Completed,
        };
        let asked = (0..1000).filter(|_| {
            assert!(calls.play("usual", |_| Outcome::Completed));
            calls.play("odd", odd)
        });
        assert_eq!(Vec::from_iter(asked), [0, 2, 35]);
    }

    #[test]
    fn an_outage_costs_one_call_its_counts() {
        let calls = Calls::new();
        for _ in 0..100 {
            calls.play("m", |_| Outcome::Failed);
        }
        let asked = [(); 3].map(|()| calls.play("m", |_| Outcome::Completed));
        assert_eq!(asked, [false, true, true]);
    }

    /// Of 1,000 calls, those that asked and those that were lost because of that.
    fn asked_and_lost(fails: impl Fn(usize, bool) -> bool) -> (usize, usize) {
        let calls = Calls::new();
        let (mut asked, mut lost) = (0, 0);
        for call in 0..1000 {
            let mut tracker = calls.1.start();
            let trial = calls.0.trial(&calls.2, "m", tracker.handle());
            let has_failed = fails(call, trial.asks());
            asked += usize::from(trial.asks());
            lost += usize::from(has_failed && !fails(call, false) && !trial.is_in_doubt());
            tracker.end([Outcome::Completed, Outcome::Failed][usize::from(has_failed)]);
        }
        (asked, lost)
    }

    #[test]
    fn a_pool_with_one_replica_that_fails_the_question_loses_no_call_or_a_few_if_it_joins_later() {
        for replicas in [2, 3, 8, 16] {
            for (joins_at, expected) in [(0, 0), (100, FAILURES)] {
                let is_refusing = |call| call >= joins_at && call % replicas == 1;
                let (_, lost) = asked_and_lost(|call, asks| asks && is_refusing(call));
                assert_eq!(lost, expected, "{replicas}");
            }
        }
    }

    #[test]
    fn such_a_pool_loses_no_more_for_also_failing_by_itself() {
        let (_, lost) = asked_and_lost(|call, asks| (asks && call % 2 == 1) || call % 50 == 20);
        assert_eq!(lost, 0);
    }

    #[test]
    fn a_client_that_gave_up_on_a_question_in_doubt_is_spared_it() {
        let calls = Calls::new();
        let tracker = calls.1.start();
        drop(calls.0.trial(&calls.2, "m", tracker.handle()));
        calls.play("n", |_| Outcome::Cancelled);
        for model in ["m", "n"] {
            assert!(!calls.play(model, |_| Outcome::Completed));
        }
    }

    #[test]
    fn a_trusted_question_that_goes_unanswered_in_any_way_is_soon_rare_but_not_in_doubt() {
        for (ending, expected) in [
            (Outcome::Rejected, &[0, 1, 2, 4, 37][..]),
            (Outcome::Unreadable, &[0, 1, 2, 4, 37]),
            (Outcome::Cancelled, &[0, 1, 2, 3, 5, 38]),
        ] {
            let calls = Calls::new();
            for _ in 0..CLEAN_RUN {
                calls.play("m", |_| Outcome::Completed);
            }
            let after_rollback = |asks| if asks { ending } else { Outcome::Completed };
            let asked = (0..1000).filter(|_| calls.play("m", after_rollback));
            assert_eq!(Vec::from_iter(asked), expected, "{ending}");
            assert!(calls.0.known().callers.values().all(|it| it.is_trusted));
        }
    }

    #[test]
    fn clients_that_leave_now_and_then_and_an_overload_that_is_over_cost_hardly_any_counts() {
        let calls = Calls::new();
        let ending = |call| match call {
            100..200 => Outcome::Rejected,
            300.. if call % 5 == 0 => Outcome::Cancelled,
            _ => Outcome::Completed,
        };
        let spared = (0..1000).filter(|&call| !calls.play("m", |_| ending(call)));
        assert!(spared.last().is_some_and(|call| call <= 200));
    }

    #[test]
    fn an_upstream_that_fails_by_itself_is_still_asked() {
        assert_eq!(asked_and_lost(|call, _| call % 20 == 1), (1000, 0));
        let (asked, _) = asked_and_lost(|call, _| call % 5 == 1);
        assert!(asked >= 750, "{asked}");
    }
}
