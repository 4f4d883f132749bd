//! Decides which calls may ask for token counts, so that the question fails none for long.
//!
//! An upstream may fail a changed request in any way, and for only one model or caller. So until a
//! model has answered the question, `forward` takes it back after any failure that may be a refusal.
//! Where calls with the question keep failing, the next go without it, which also keeps an outage
//! from doubling the load. It is tried again ever more rarely while those succeed.

use std::collections::HashMap;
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
/// bytes.
const SEALS: [&str; 5] = ["digest", "hmac", "md5", "sha256", "signature"];
/// After this many failures in a row, the question is suspected.
const FAILURES: usize = 3;
/// How many calls must then succeed without it, before its first, second and each later try.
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
    /// By the hash of a model and a caller's key.
    suspects: HashMap<u64, Suspect>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Model {
    HasAnswered,
    RefusedAt(Instant),
}

#[derive(Debug, Default)]
struct Suspect {
    failures: usize,
    spared: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Asks,
    AsksAgain,
    IsSpared,
}

/// One call that could ask. When it is dropped, the asker learns from its record.
#[derive(Debug)]
pub struct Trial {
    asker: Arc<Asker>,
    model: u64,
    key: u64,
    part: Part,
    request: Option<RequestHandle>,
}

impl Asker {
    pub fn may_ask(head: &Parts) -> bool {
        // Only these routes have the option. The other formats always report counts.
        let path = head.uri.path().trim_end_matches('/');
        let scheme = authorization(head).0.to_ascii_lowercase();
        let mut names = head
            .headers
            .keys()
            .map(HeaderName::as_str)
            .chain([&*scheme]);
        let is_signed = names.any(|name| SEALS.iter().any(|seal| name.contains(seal)));
        path.ends_with("/completions") && !is_signed
    }

    pub fn trial(self: &Arc<Self>, head: &Parts, model: &str, request: &RequestHandle) -> Trial {
        // The credentials of other schemes differ with each call.
        let (scheme, key) = authorization(head);
        let key = scheme.eq_ignore_ascii_case("bearer").then_some(key);
        let key = self.hasher.hash_one((model, scheme, key));
        let (model, mut known) = (self.hasher.hash_one(model), self.known());
        let part = match known.models.get(&model) {
            Some(Model::RefusedAt(at)) if at.elapsed() < PAUSE => Part::IsSpared,
            _ => (known.suspects.get_mut(&key)).map_or(Part::Asks, Suspect::next_part),
        };
        Trial {
            asker: Arc::clone(self),
            model,
            key,
            part,
            request: Some(request.clone()),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn authorization(head: &Parts) -> (&str, &str) {
    let value = head.headers.get(AUTHORIZATION);
    let parts = value.and_then(|value| value.to_str().ok()?.split_once(' '));
    parts.unwrap_or_default()
}

impl Known {
    fn has_answered(&self, model: u64) -> bool {
        self.models.get(&model) == Some(&Model::HasAnswered)
    }

    fn note(&mut self, model: u64, state: Model) {
        if self.models.len() >= MOST_KNOWN && !self.models.contains_key(&model) {
            self.models.clear();
        }
        self.models.insert(model, state);
    }
}

impl Suspect {
    fn next_part(&mut self) -> Part {
        let Some(tries) = self.failures.checked_sub(FAILURES) else {
            return Part::Asks;
        };
        if self.spared < SPARED[tries.min(SPARED.len() - 1)] {
            return Part::IsSpared;
        }
        self.spared = 0;
        Part::AsksAgain
    }
}

impl Trial {
    pub fn asks(&self) -> bool {
        self.part != Part::IsSpared
    }

    /// Whether nothing shows yet that this call's model takes the question.
    pub fn is_unproven(&self) -> bool {
        self.part == Part::AsksAgain || !self.asker.known().has_answered(self.model)
    }

    /// Notes that the upstream took the request only without the question. If the model has ever answered
    /// that, one refusal may be chance, and must not cost all callers their counts.
    pub fn was_refused(self) {
        let mut known = self.asker.known();
        let pauses = !known.has_answered(self.model);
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
        self.note_failure();
    }

    pub fn shows_nothing(mut self) {
        self.request = None;
    }

    fn note_failure(&self) {
        let suspects = &mut self.asker.known().suspects;
        if suspects.len() >= MOST_KNOWN && !suspects.contains_key(&self.key) {
            suspects.clear();
        }
        let suspect = suspects.entry(self.key).or_default();
        // Many calls that fail together, as in a crash, are no more reason than a few.
        if suspect.failures < FAILURES || self.part == Part::AsksAgain {
            suspect.failures += 1;
        }
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        let Some(settled) = self.request.as_ref().and_then(RequestHandle::settled) else {
            return;
        };
        let record = settled.record();
        match (record.outcome, self.asks()) {
            (Outcome::Completed, true) => {
                let mut known = self.asker.known();
                known.note(self.model, Model::HasAnswered);
                known.suspects.remove(&self.key);
            }
            (Outcome::Completed, false) => {
                if let Some(suspect) = self.asker.known().suspects.get_mut(&self.key) {
                    suspect.spared = suspect.spared.saturating_add(1);
                }
            }
            (Outcome::Failed | Outcome::CutOff | Outcome::TimedOut | Outcome::Invalid, true) => {
                self.note_failure()
            }
            (Outcome::Rejected, true) if self.is_unproven() => self.note_failure(),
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
        assert_eq!(Vec::from_iter(asked), [0, 1, 2, 4, 37]);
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
}
