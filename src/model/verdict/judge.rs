//! The one judge, for live requests, saved records, the simulator and the load test alike.

use super::{Grade, Verdict};
use crate::model::objective::{ObjectiveSet, TIMES};
use crate::model::slo::Bounds;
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
            failed: ObjectiveSet::EMPTY,
            unjudged: ObjectiveSet::EMPTY,
            without_output: ObjectiveSet::EMPTY,
            measured: [0; TIMES],
            limits: [0; TIMES],
            cause: None,
        };
        let mut times = self.limited();
        times.insert(Objective::E2e);
        times.insert(Objective::Ttft);
        for objective in times.iter() {
            match self.bounds(objective, record) {
                Some(limit) => verdict.judge_time(self, record, objective, limit),
                None => verdict.judge_emptiness(self, record, objective),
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
            verdict.cause = Some(verdict.find_cause(record));
        } else if !verdict.unjudged.is_empty() {
            verdict.grade = Grade::Unjudged;
        }
        verdict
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

impl Verdict {
    #[inline]
    fn judge_time(&mut self, slo: &Slo, record: &Record, objective: Objective, limit: Bounds) {
        let (measured, is_empty) = match time_of(slo, record, objective) {
            Some(measured) => (measured, false),
            None => match absence(slo, record, objective) {
                Absence::Undefined => return,
                Absence::Unexplained => return self.unjudged.insert(objective),
                Absence::NoOutput { waited } => (waited, true),
            },
        };
        let is_over =
            measured > limit.most && at_best(record, objective, measured) > limit.most as f64;
        if is_over || (is_empty && record.outcome == Outcome::Completed) {
            self.fail(objective, measured, limit.most, is_empty);
        } else if at_worst(record, objective, measured) > limit.least {
            self.unjudged.insert(objective);
        }
    }

    /// An answer in one piece is not timed to its first token, but it must still have one.
    fn judge_emptiness(&mut self, slo: &Slo, record: &Record, objective: Objective) {
        if record.is_unstreamed_answer()
            && record.outcome == Outcome::Completed
            && let Some(limit) = slo.limit_micros(objective)
            && record.measured(objective).is_none()
            && let Absence::NoOutput { .. } = absence(slo, record, objective)
        {
            self.fail(objective, 0, limit, true);
        }
    }

    fn fail(&mut self, objective: Objective, measured: u64, limit: u64, is_empty: bool) {
        self.failed.insert(objective);
        self.without_output.insert_if(objective, is_empty);
        self.measured[objective.place()] = measured;
        self.limits[objective.place()] = limit;
    }
}

#[inline]
fn time_of(slo: &Slo, record: &Record, objective: Objective) -> Option<u64> {
    let time = match objective {
        Objective::ReaderWait if !has_pace_of(slo, record) => None,
        // An answer in one piece ends with that piece.
        Objective::E2e if !record.is_streamed() => record.e2e.or(record.ttlt).or(record.ttft),
        _ => record.measured(objective),
    };
    time.map(micros::round)
}

/// The least that a measured time can be, where it rests on a guess at the tokens.
fn at_best(record: &Record, objective: Objective, measured: u64) -> f64 {
    match (objective, record.most_tokens_a_chunk()) {
        (Objective::Tpot, Some(tokens_a_chunk)) => measured as f64 / tokens_a_chunk,
        (Objective::Tpot, None) => record.tpot_least.map_or(measured, micros::round) as f64,
        (Objective::ReaderWait, Some(tokens_a_chunk)) => {
            let more_a_chunk = tokens_a_chunk - record.fewest_tokens_a_chunk();
            let more_tokens = more_a_chunk * record.chunks.unwrap_or(0) as f64;
            measured as f64 - more_tokens * record.reading_pace.map_or(0, micros::round) as f64
        }
        _ => measured as f64,
    }
}

#[inline]
fn at_worst(record: &Record, objective: Objective, measured: u64) -> u64 {
    let most = record.tpot_most.filter(|_| objective == Objective::Tpot);
    most.map_or(measured, |most| micros::round(most).max(measured))
}

/// Why a record has no time for an objective.
enum Absence {
    /// There were too few chunks to define it, or nobody asked for it. That passes.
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
    let has_no_gap = too_few(most_chunks);
    // A monitor that timed the gaps leaves TPOT out only when it is undefined.
    let is_from_a_monitor = record.p99_gap.is_some() && record.tokens_reported.is_some();
    let no_output = || match (record.e2e.map(micros::round), record.outcome) {
        (Some(waited), _) => Absence::NoOutput { waited },
        (None, Outcome::Completed) => Absence::NoOutput { waited: 0 },
        (None, _) => Absence::Unexplained,
    };
    let has_no_answer = record.answer_chunks == Some(0);
    match objective {
        _ if slo.is_implied(objective) => Absence::Undefined,
        Objective::Ttft | Objective::Ttlt if most_chunks == Some(0) => no_output(),
        Objective::Ttfa if has_no_answer => no_output(),
        Objective::Tpot if has_no_gap || too_few(record.output_tokens) || is_from_a_monitor => {
            Absence::Undefined
        }
        Objective::MaxGap | Objective::P99Gap if has_no_gap => Absence::Undefined,
        // A pace with no wait beside it says that the answer had no text.
        Objective::ReaderWait if has_no_answer || has_pace_of(slo, record) => Absence::Undefined,
        _ => Absence::Unexplained,
    }
}
