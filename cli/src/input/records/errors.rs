//! What the statuses and error messages of other programs say about a request.

use goodput::{Outcome, Record, Vocabulary};
use http::StatusCode;
use serde_json::Value;

use crate::input::text::values;

/// The outcome of a request that failed with this message and with no status that decides.
pub fn outcome_of_message(message: &str) -> Outcome {
    let cause = last_line(message).to_ascii_lowercase();
    if cause.contains("timeout") || cause.contains("timed out") {
        Outcome::TimedOut
    } else {
        Outcome::Failed
    }
}

/// An error in the middle of an answer is not the caller's mistake, whatever code it carries.
pub fn unless_after_output(outcome: Outcome, has_output: bool) -> Outcome {
    match outcome {
        Outcome::Invalid if has_output => Outcome::Failed,
        outcome => outcome,
    }
}

/// Gives its status and outcome to a request that a load tool reports as failed.
pub fn fail(record: &mut Record, code: Option<u16>, message: &str, vocabulary: &Vocabulary) {
    record.status = code
        .filter(|code| (100..1000).contains(code))
        .or_else(|| status_in(message));
    record.outcome = Outcome::Completed;
    vocabulary.decide(record);
    record.outcome = match record.outcome {
        Outcome::Completed => outcome_of_message(message),
        decided => unless_after_output(decided, record.ttft.is_some()),
    };
}

/// Whether the value under a name such as `error` says that there was none.
pub fn is_empty(text: &str) -> bool {
    fn is_empty_json(value: &Value) -> bool {
        match value {
            Value::Null => true,
            Value::Bool(flag) => !flag,
            Value::Number(number) => number.as_f64() == Some(0.0),
            Value::String(text) => is_empty_word(text),
            Value::Array(items) => items.iter().all(is_empty_json),
            Value::Object(entries) => entries.values().all(is_empty_json),
        }
    }
    fn is_empty_word(text: &str) -> bool {
        let words = [
            "ok",
            "success",
            "no error",
            "no_error",
            "nil",
            "<nil>",
            "undefined",
            "0,0",
            "200",
        ];
        values::is_missing(text)
            || values::flag(text) == Some(false)
            || words.iter().any(|word| word.eq_ignore_ascii_case(text))
    }
    is_empty_word(text) || serde_json::from_str(text).is_ok_and(|value| is_empty_json(&value))
}

/// The error status that a message names: by its number, or by its reason phrase at the start.
pub fn status_in(message: &str) -> Option<u16> {
    let message = message.trim();
    by_reason(message)
        .or_else(|| by_number(message.lines().next()?))
        .or_else(|| by_number(last_line(message)))
}

/// The frames of a traceback may name errors that did not happen. Its last line is the error.
fn last_line(message: &str) -> &str {
    message.trim_end().lines().last().unwrap_or_default()
}

/// `429`, `HTTP 429`, `"code": 429` or `429 Too Many Requests`, but not `read 429 bytes`.
fn by_number(line: &str) -> Option<u16> {
    const LEADS: [&str; 3] = ["http", "code", "status"];
    const MAX_BYTES: usize = 1024;
    let end = (0..=MAX_BYTES).rfind(|&end| line.is_char_boundary(end));
    let start = line[..end.unwrap_or(0)].to_ascii_lowercase();
    let start = start.strip_suffix(".0").unwrap_or(&start);
    let words: Vec<_> = start
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    words.iter().enumerate().find_map(|(index, word)| {
        let status = word
            .parse()
            .ok()
            .filter(|status| (400..600).contains(status))?;
        let is_led = index
            .checked_sub(1)
            .is_some_and(|before| LEADS.contains(&words[before]));
        let has_reason = reason(status).is_some_and(|reason| {
            let next = words.get(index + 1).zip(reason.split(' ').next());
            next.is_some_and(|(next, first)| next.eq_ignore_ascii_case(first))
        });
        (words.len() == 1 || is_led || has_reason).then_some(status)
    })
}

/// Python's clients give only the phrase, as in `Bad Request` or `Bad Request: …`.
fn by_reason(message: &str) -> Option<u16> {
    // Python and newer standards have other words for these two.
    let renamed = [
        (413, "Request Entity Too Large"),
        (413, "Content Too Large"),
        (422, "Unprocessable Content"),
    ];
    let phrase = message.split(':').next()?.trim();
    let standard = (400..=511).filter_map(|status| Some((status, reason(status)?)));
    let (status, _) = standard
        .chain(renamed)
        .find(|(_, known)| known.eq_ignore_ascii_case(phrase))?;
    Some(status)
}

fn reason(status: u16) -> Option<&'static str> {
    StatusCode::from_u16(status).ok()?.canonical_reason()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_is_found_only_where_a_message_names_one() {
        for message in [
            "429",
            "429.0",
            "HTTP 429 Too Many Requests: slow down",
            "Too Many Requests: {\n\"code\": 400\n}",
            r#"{"message": "busy", "code": 429}"#,
            "Error code: 429 - {}",
            r#"HTTPStatusError("Client error '429 Too Many Requests' for url 'http://a'")"#,
        ] {
            assert_eq!(status_in(message), Some(429), "{message}");
        }
        for message in [
            "read 429 bytes",
            "Traceback:\n  if status == 400:\nValueError",
            "host:443",
            "-1",
        ] {
            assert_eq!(status_in(message), None, "{message}");
        }
    }
}
