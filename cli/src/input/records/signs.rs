//! How a request ended, from whatever its row says of that. Any sign of a failure counts.
//!
//! A name may begin with `is_`, `was_`, `has_`, `http_` or `response_`, or be inside an object
//! `response`, `http` or `info`.

use goodput::parse::bounded;
use goodput::{Ending, Objective, Outcome, Record, Vocabulary};

use super::draft::has_time;
use super::errors;
use crate::input::text::values::{self, Decimal, plain_name};

/// A value that tells how a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// An HTTP status, or a word such as `ok` or `timeout`.
    Status,
    /// Such a word, under a name that may also stand for something else.
    Hint,
    Finish,
    FinishWord,
    /// A finish word too. vLLM gives the stop string under this name, beside the finish reason.
    StopReason,
    /// A message, a code or a flag. Any that is not empty is a failure.
    Error,
    Success,
    /// A flag that stands for this outcome.
    Flag(Outcome),
    /// A flag too, unless it is a number, which is the setting.
    Timeout,
    /// The level of a log line or of a tracer's span.
    Level,
    /// Envoy's codes for what went wrong, which may follow a status of 200.
    EnvoyFlags,
}

impl Sign {
    /// The names that load tools and access logs use, in snake case.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "http_code" | "response_code" => return Some(Self::Status),
            "response_flags" => return Some(Self::EnvoyFlags),
            _ => {}
        }
        let prefixes = ["is_", "was_", "has_", "http_", "response_"];
        let name = prefixes.iter().fold(name, |name, prefix| {
            name.strip_prefix(prefix).unwrap_or(name)
        });
        Some(match name {
            "status" | "request_status" | "status_code" | "statuscode" => Self::Status,
            "code" | "result" | "state" => Self::Hint,
            "finish_reason" | "finish_reasons" | "done_reason" => Self::FinishWord,
            "level" => Self::Level,
            "stop_reason" => Self::StopReason,
            "error" | "errors" | "errored" | "err" | "err_msg" | "error_code" | "error_msg"
            | "error_message" | "error_type" | "error_kind" | "error_class" | "error_reason"
            | "error_text" | "error_detail" | "error_details" | "exception" | "exception_type"
            | "exception_message" | "traceback" | "failure" | "failure_message"
            | "failure_reason" | "fail_reason" => Self::Error,
            "success" | "successful" | "succeeded" | "ok" | "completed" => Self::Success,
            "failed" => Self::Flag(Outcome::Failed),
            "timed_out" | "timedout" => Self::Flag(Outcome::TimedOut),
            "timeout" => Self::Timeout,
            "cancelled" | "canceled" => Self::Flag(Outcome::Cancelled),
            "aborted" | "incomplete" => Self::Flag(Outcome::CutOff),
            "rejected" | "throttled" | "rate_limited" => Self::Flag(Outcome::Rejected),
            _ if names_an_error(name) => Self::Error,
            _ => return None,
        })
    }
}

/// `stream_error` or `client_error_message`, but not a statistic or an earlier try's error.
fn names_an_error(name: &str) -> bool {
    const ENDS: [&str; 8] = [
        "_error",
        "_error_code",
        "_error_message",
        "_error_msg",
        "_error_type",
        "_exception",
        "_failed",
        "_failure",
    ];
    const OTHER_STARTS: [&str; 16] = [
        "std", "standard", "mean", "abs", "absolute", "relative", "last", "prev", "previous",
        "first", "retry", "on", "ignore", "num", "n", "total",
    ];
    ENDS.iter().any(|end| name.ends_with(end))
        && name
            .split('_')
            .next()
            .is_some_and(|start| !OTHER_STARTS.contains(&start))
        && !name.contains("_on_")
}

/// What a row has said so far, beyond what the record keeps.
#[derive(Debug, Default)]
pub struct Signs {
    pub has_empty_status: bool,
    pub is_envoys: bool,
    is_logged_as_error: bool,
    says_success: bool,
    failure: Option<Outcome>,
    error: Option<String>,
    stop_reason: Option<String>,
}

impl Signs {
    /// The error says what `text` should have been.
    pub fn read(
        &mut self,
        sign: Sign,
        text: &str,
        record: &mut Record,
    ) -> Result<(), &'static str> {
        match sign {
            Sign::Status => match (status(text), outcome_of_word(text)) {
                (Some(status), _) => set_status(record, status),
                (None, Some(outcome)) => self.note(outcome),
                (None, None) => return Err("an HTTP status, or a word such as ok or error"),
            },
            Sign::Hint => match (status(text), outcome_of_word(text)) {
                (Some(status @ 400..600), _) => set_status(record, status),
                (Some(_), _) | (None, Some(Outcome::Completed)) => {}
                // A yes or a no may be the model's answer.
                (None, Some(_)) if values::flag(text).is_some() => {}
                (None, Some(outcome)) => self.note(outcome),
                (None, None) => {
                    return Err("a word such as ok or error; rename it if it is no ending");
                }
            },
            Sign::Level => self.is_logged_as_error = text.eq_ignore_ascii_case("error"),
            Sign::EnvoyFlags => values::list(text)
                .filter_map(outcome_of_envoy_flag)
                .for_each(|outcome| self.note(outcome)),
            Sign::Finish => match text.parse() {
                Ok(finish) => record.finish = Some(finish),
                Err(_) => drop(
                    record
                        .finish_word
                        .get_or_insert_with(|| bounded(text).into()),
                ),
            },
            Sign::FinishWord if text.starts_with('[') => {
                record.finish_word = values::list(text).last().map(|word| bounded(word).into());
            }
            Sign::FinishWord => record.finish_word = Some(bounded(text).into()),
            Sign::StopReason => self.stop_reason = Some(bounded(text).to_owned()),
            Sign::Error if errors::is_empty(text) => {}
            Sign::Error => {
                errors::status_in(text)
                    .into_iter()
                    .for_each(|status| set_status(record, status));
                self.error = Some(
                    self.error
                        .take()
                        .map_or(text.to_owned(), |other| format!("{other} {text}")),
                );
            }
            Sign::Success => match outcome_of_word(text) {
                Some(outcome) => self.note(outcome),
                // Under `completed` there may be the time at which it did.
                None if text.starts_with(|first: char| first.is_ascii_digit()) => {}
                None => return Err("true or false"),
            },
            Sign::Timeout if text.starts_with(|first: char| first.is_ascii_digit()) => {}
            Sign::Timeout if values::flag(text) == Some(true) => self.note(Outcome::TimedOut),
            Sign::Timeout => {}
            Sign::Flag(outcome) if values::flag(text) == Some(true) => self.note(outcome),
            Sign::Flag(_) if errors::is_empty(text) || is_count_or_list(text) => {}
            Sign::Flag(_) => return Err("true or false"),
        }
        Ok(())
    }

    fn note(&mut self, outcome: Outcome) {
        match (outcome, self.failure) {
            (Outcome::Completed, _) => self.says_success = true,
            (_, None | Some(Outcome::Failed)) => self.failure = Some(outcome),
            _ => {}
        }
    }

    /// Sets the record's outcome and finish. Gives a remark if the row contradicts itself.
    pub fn decide(
        mut self,
        record: &mut Record,
        stated: Option<Outcome>,
        has_verdict: bool,
        vocabulary: &Vocabulary,
    ) -> Option<&'static str> {
        if record.finish_word.is_none() {
            record.finish_word = self.stop_reason.take().map(Into::into);
        }
        let stated = stated.map(|stated| by_own_vocabulary(record, stated, vocabulary));
        if let (Some(stated), true) = (stated, has_verdict) {
            (record.outcome, record.outcome_assumed) = (stated, false);
            vocabulary.decide(record);
            return None;
        }

        // A program that does not speak HTTP may leave its status at zero.
        let is_said_to_be_whole = stated.is_some() || self.says_success;
        record
            .status
            .take_if(|status| *status < 100 && is_said_to_be_whole);
        let has_output = record.ttft.is_some_and(|ttft| !ttft.is_zero());
        let had_no_response = self.has_empty_status
            && !is_said_to_be_whole
            && record.status.is_none()
            && (record.started_at.is_some() || record.e2e.is_some() || record.id.is_some())
            && !has_output
            && record
                .chunks
                .or(record.output_tokens)
                .is_none_or(|count| count == 0);
        record.outcome = Outcome::Completed;
        vocabulary.decide(record);
        let failure = Some(record.outcome)
            .filter(|&outcome| outcome != Outcome::Completed)
            .or(self.failure.filter(|&outcome| outcome != Outcome::Failed))
            .or(self.error.as_deref().map(errors::outcome_of_message))
            .or(self.failure)
            // A line with no time may be about anything.
            .or((self.is_logged_as_error && has_time(record)).then_some(Outcome::Failed))
            .or(had_no_response.then_some(Outcome::Failed))
            .map(|outcome| {
                errors::unless_after_output(outcome, has_output && self.error.is_some())
            });

        let stated_failure = stated.filter(|&stated| stated != Outcome::Completed);
        record.outcome = stated_failure.or(failure).unwrap_or(Outcome::Completed);
        record.outcome_assumed = !is_said_to_be_whole && failure.is_none();
        (stated == Some(Outcome::Completed) && failure.is_some()).then_some(
            "the outcome is completed, but the status, the finish word or an error says that the request failed, and that counts",
        )
    }
}

/// A flag's name may also head a count, such as that of rejected tokens. And under `failed`, our own
/// records list objectives.
fn is_count_or_list(text: &str) -> bool {
    let mut words = values::list(text).flat_map(str::split_whitespace);
    values::is_number(text)
        || text.starts_with('[')
        || words.all(|word| word.parse::<Objective>().is_ok())
}

/// Of two statuses, the one that is no success stays.
fn set_status(record: &mut Record, status: u16) {
    if record
        .status
        .is_none_or(|before| (200..300).contains(&before))
    {
        record.status = Some(status);
    }
}

/// `503`, `503.0` or `503 Service Unavailable`. Any other number stands for no response, as 0 does.
fn status(text: &str) -> Option<u16> {
    let number = text
        .split(' ')
        .next()
        .and_then(|first| Decimal::Point.parse(first).or(Decimal::Comma.parse(first)))?;
    let is_status = (100.0..1000.0).contains(&number) && number.fract() == 0.0;
    Some(if is_status { number as u16 } else { 0 })
}

fn outcome_of_word(text: &str) -> Option<Outcome> {
    if let Some(flag) = values::flag(text) {
        return Some(if flag {
            Outcome::Completed
        } else {
            Outcome::Failed
        });
    }
    Some(match &*plain_name(bounded(text)) {
        "ok" | "success" | "successful" | "succeeded" | "complete" | "done" | "finished" => {
            Outcome::Completed
        }
        "error" | "errored" | "err" | "fail" | "failure" | "exception" | "ko" => Outcome::Failed,
        "connection_reset" | "connection_refused" | "connection_error" => Outcome::Failed,
        "timeout" | "deadline_exceeded" => Outcome::TimedOut,
        "canceled" => Outcome::Cancelled,
        "abort" | "aborted" | "incomplete" | "interrupted" => Outcome::CutOff,
        "throttled" | "rate_limited" | "overloaded" | "unavailable" | "resource_exhausted" => {
            Outcome::Rejected
        }
        word => return word.parse().ok(),
    })
}

fn outcome_of_envoy_flag(flag: &str) -> Option<Outcome> {
    Some(match &*flag.to_ascii_uppercase() {
        // A delay that was injected, and an answer from a cache.
        "DI" | "RFCF" => return None,
        "UT" | "SI" | "DT" | "UMSDR" => Outcome::TimedOut,
        "DC" | "DR" => Outcome::Cancelled,
        "UO" | "RL" | "OM" | "DO" => Outcome::Rejected,
        _ => Outcome::Failed,
    })
}

/// A record may have been written before the service gave its status or its finish word a meaning.
/// Where the built-in meaning decided, the service's own takes its place.
fn by_own_vocabulary(record: &mut Record, stated: Outcome, vocabulary: &Vocabulary) -> Outcome {
    let built_in = Vocabulary::new();
    if *vocabulary == built_in {
        return stated;
    }
    if let Some(status) = record.status
        && let (Some(own), usual) = (vocabulary.outcome_of(status), built_in.outcome_of(status))
        && Some(own) != usual
        && [usual, Some(Outcome::Completed), Some(Outcome::Invalid)].contains(&Some(stated))
    {
        return own;
    }
    let Some(word) = record.finish_word.as_deref() else {
        return stated;
    };
    let (own, usual) = (vocabulary.ending_of(word), built_in.ending_of(word));
    if own == usual || !(stated == Outcome::Completed || usual == Ending::Broken(stated)) {
        return stated;
    }
    match own {
        Ending::Finished(finish) => {
            record.finish = Some(finish);
            Outcome::Completed
        }
        Ending::Broken(outcome) => outcome,
        _ => Outcome::Failed,
    }
}
