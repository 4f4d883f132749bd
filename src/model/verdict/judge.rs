//! The one judge, for live requests, saved records, the simulator and the load test alike.

use super::{Grade, Verdict};
use crate::model::objective::{ObjectiveSet, TIMES};
use crate::support::micros;
use crate::{Cancelled, MissOn, Objective, Outcome, Record, Slo};

impl Slo {
    /// Judges a request against every objective at once.
    ///
    /// It reads only the record, so a saved record gets the verdict that the live one got.
    ///
    /// ```
    /// use goodput::{Objective, Preset, Record, Slo};
    ///
    /// let slo = Slo::preset(Preset::Chat).build()?;
    /// let record: Record = serde_json::from_str(r#"{"ttft_ms":1182.4,"tpot_ms":18.4}"#)?;
    ///
    /// let verdict = slo.judge(&record);
    /// assert!(verdict.failed().eq([Objective::Ttft]));
    /// assert_eq!(verdict.to_string(), "miss: ttft 1.182s > 1s; unjudged: max_gap");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn judge(&self, record: &Record) -> Verdict {
        let mut verdict = Verdict {
            grade: Grade::Good,
            outcome: record.outcome,
            finish: record.finish,
            is_unclassed: record.unclassed,
            ..Verdict::BLANK
        };
        if record.unclassed {
            verdict.grade = Grade::Excluded;
            return verdict;
        }
        for objective in self.limited().iter() {
            if let Some(limit) = self.limit_micros_for(objective, record) {
                verdict.judge_time(self, record, objective, limit);
            }
        }
        if verdict.failed.is_empty() && self.excludes(record.outcome) {
            verdict.grade = Grade::Excluded;
            return verdict;
        }

        // A request that broke off has no finish reason, and fails `completion` for that.
        let has_finished = record.finish.is_some() || record.outcome == Outcome::Completed;
        let bad_finish = record.does_generate()
            && has_finished
            && MissOn::of_finish(record.finish).is_some_and(|event| self.misses_on(event));
        let bad_fallback =
            record.does_generate() && record.fallback && self.misses_on(MissOn::Fallback);
        let failed = &mut verdict.failed;
        failed.insert_if(Objective::Completion, record.outcome != Outcome::Completed);
        failed.insert_if(Objective::Finish, bad_finish);
        failed.insert_if(Objective::Fallback, bad_fallback);
        if !failed.is_empty() {
            verdict.grade = Grade::Miss;
            verdict.waited_for_consumer = verdict.is_explained_by_consumer(record);
        }
        verdict
    }

    /// The limits that an open request has broken for certain, however it goes on.
    #[inline]
    pub(crate) fn broken_by(&self, seen: &Seen) -> ObjectiveSet {
        let mut broken = ObjectiveSet::default();
        for (objective, at_least) in Seen::OBJECTIVES.into_iter().zip(seen.times()) {
            let limit = self.limit_micros(objective);
            broken.insert_if(objective, limit.is_some_and(|limit| at_least > limit));
        }
        broken
    }

    fn excludes(&self, outcome: Outcome) -> bool {
        match outcome {
            Outcome::Invalid => true,
            Outcome::Unreadable => !self.misses_on(MissOn::Unreadable),
            Outcome::Cancelled => self.cancelled() == Cancelled::MissIfLate,
            _ => false,
        }
    }
}

/// What an open request's times have reached, in microseconds. They can only grow.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Seen {
    pub(crate) ttft: u64,
    pub(crate) ttfa: u64,
    pub(crate) ttlt: u64,
    pub(crate) e2e: u64,
    pub(crate) max_gap: u64,
}

impl Seen {
    /// The objectives that an open request can be known to have missed.
    const OBJECTIVES: [Objective; 5] = [
        Objective::Ttft,
        Objective::Ttfa,
        Objective::Ttlt,
        Objective::E2e,
        Objective::MaxGap,
    ];

    #[inline]
    fn times(&self) -> [u64; Self::OBJECTIVES.len()] {
        [self.ttft, self.ttfa, self.ttlt, self.e2e, self.max_gap]
    }

    pub(crate) fn max(self, other: &Self) -> Self {
        Self {
            ttft: self.ttft.max(other.ttft),
            ttfa: self.ttfa.max(other.ttfa),
            ttlt: self.ttlt.max(other.ttlt),
            e2e: self.e2e.max(other.e2e),
            max_gap: self.max_gap.max(other.max_gap),
        }
    }
}

impl Verdict {
    /// What judging starts from. Until then it is a miss, so that it can never pass for good.
    const BLANK: Self = Self {
        grade: Grade::Miss,
        failed: ObjectiveSet::EMPTY,
        unjudged: ObjectiveSet::EMPTY,
        without_output: ObjectiveSet::EMPTY,
        measured: [0; TIMES],
        limits: [0; TIMES],
        outcome: Outcome::Dropped,
        finish: None,
        is_unclassed: false,
        waited_for_consumer: false,
    };

    #[inline]
    fn judge_time(&mut self, slo: &Slo, record: &Record, objective: Objective, limit: u64) {
        let is_comparable = objective != Objective::ReaderWait || has_pace_of(slo, record);
        let time = record.measured(objective).filter(|_| is_comparable);
        let (measured, failed) = match time.map(micros::round) {
            Some(measured) => (measured, measured > limit),
            None => match absence(slo, record, objective) {
                Absence::Undefined => return,
                Absence::Unexplained => return self.unjudged.insert_if(objective, true),
                Absence::NoOutput { waited } => {
                    let failed = record.outcome == Outcome::Completed || waited > limit;
                    self.without_output.insert_if(objective, failed);
                    (waited, failed)
                }
            },
        };
        self.failed.insert_if(objective, failed);
        self.measured[objective.place()] = measured;
        self.limits[objective.place()] = limit;
    }
}

/// Why a record has no time for an objective.
enum Absence {
    /// There were too few chunks to define it, which passes.
    Undefined,
    /// No token ever came.
    NoOutput { waited: u64 },
    /// Whoever wrote the record did not measure it.
    Unexplained,
}

fn has_pace_of(slo: &Slo, record: &Record) -> bool {
    record.reading_pace.map(micros::round) == Some(micros::round(slo.reading_pace()))
}

fn absence(slo: &Slo, record: &Record, objective: Objective) -> Absence {
    // There is never more than a chunk a token.
    let most_chunks = record.chunks.or(record.output_tokens);
    let too_few = |count: Option<u64>| count.is_some_and(|count| count < 2);
    let has_no_gap = too_few(most_chunks) || !record.is_streamed();
    // A monitor that timed the gaps leaves TPOT out only when it is undefined.
    let is_from_a_monitor = record.p99_gap.is_some() && record.tokens_reported.is_some();
    let no_output = || match (record.e2e.map(micros::round), record.outcome) {
        (Some(waited), _) => Absence::NoOutput { waited },
        (None, Outcome::Completed) => Absence::NoOutput { waited: 0 },
        (None, _) => Absence::Unexplained,
    };
    let has_no_answer = record.answer_chunks == Some(0);
    match objective {
        Objective::E2e => Absence::Unexplained,
        _ if !record.does_generate() => Absence::Undefined,
        Objective::Ttft | Objective::Ttlt if most_chunks == Some(0) => no_output(),
        Objective::Ttfa if has_no_answer => no_output(),
        Objective::Tpot if has_no_gap || too_few(record.output_tokens) || is_from_a_monitor => {
            Absence::Undefined
        }
        Objective::MaxGap | Objective::P99Gap if has_no_gap => Absence::Undefined,
        // A pace with no wait beside it says that the answer had no text.
        Objective::ReaderWait
            if has_no_answer || !record.is_streamed() || has_pace_of(slo, record) =>
        {
            Absence::Undefined
        }
        _ => Absence::Unexplained,
    }
}
