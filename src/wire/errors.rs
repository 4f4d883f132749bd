//! Finds a server's error in an event, in any of the ways that servers write one.

use super::Event;
use super::answer::Answer;
use super::json::{Json, Kind};

const MAX_MESSAGE_BYTES: usize = 1024;

/// Fails the answer if the event is an error.
#[inline]
pub(super) fn read_error(event: Event<'_>, json: Json<'_>, answer: &mut Answer) {
    if let Some(message) = error_message(event, json) {
        answer.fail_as(json.get("error_type").word(), message);
        let error = json.get("error");
        // Gateways give a refusal for load the type of a caller's mistake.
        let shed = answer.is_refusal(error.get("code").word()).then_some(429);
        answer.fail_with_status(shed.or(status_in(error)).or(status_in(json)));
    }
}

/// The HTTP status that an error has, or that its type stands for.
pub(super) fn status_in(error: Json<'_>) -> Option<u16> {
    let keys = ["code", "status", "status_code", "statusCode"].into_iter();
    let mut numbers = keys.filter_map(|key| u16::try_from(error.get(key).count()?).ok());
    let by_type = (error.get("type").word() == b"invalid_request_error").then_some(400);
    numbers
        .find(|number| (400..600).contains(number))
        .or(by_type)
}

pub(super) fn error_message(event: Event<'_>, json: Json<'_>) -> Option<String> {
    let mut is_error = names_error(event.name);
    for (key, value) in json.members() {
        match key {
            b"error" | b"errors" if holds_error(value) => return Some(describe(value)),
            // FastAPI, which many servers are built on, writes an error as this key alone.
            b"detail" if json.members().nth(1).is_none() && holds_error(value) => {
                return Some(describe(value));
            }
            b"type" | b"object" | b"event_type" => is_error |= names_error(value.word()),
            b"status" | b"code" | b"status_code" | b"statusCode" => {
                is_error |= names_error(value.word()) || matches!(value.count(), Some(400..600));
            }
            // MiniMax's codes are its own, and 0 is success.
            b"base_resp" if value.get("status_code").count() > Some(0) => {
                return Some(describe(value.get("status_msg")));
            }
            b"success" => is_error |= value.bool() == Some(false),
            _ => {}
        }
    }
    is_error.then(|| message_or_text(json, event.data))
}

#[inline]
fn names_error(word: &[u8]) -> bool {
    word.split_last_chunk::<5>().is_some_and(|(start, end)| {
        end.eq_ignore_ascii_case(b"error") && matches!(start, [] | [.., b'.' | b'_' | b'-'])
    })
}

/// The payload's `message`, or else all of its text.
pub(super) fn message_or_text(json: Json<'_>, text: &[u8]) -> String {
    let text = text.trim_ascii();
    let start = text.get(..2 * MAX_MESSAGE_BYTES).unwrap_or(text);
    let text = || String::from_utf8_lossy(start).into_owned();
    shorten(json.get("message").string().unwrap_or_else(text))
}

/// Some servers send an `error` that is null, empty or 0 when all is well.
#[inline]
pub(super) fn holds_error(error: Json<'_>) -> bool {
    match error.kind() {
        None | Some(Kind::Null) => false,
        Some(Kind::Bool(value)) => value,
        Some(Kind::Number) => error.count() != Some(0),
        Some(Kind::String | Kind::Array) => error.is_filled(),
        Some(Kind::Object) => error.members().any(|(_, value)| value.is_set()),
    }
}

pub(super) fn describe(error: Json<'_>) -> String {
    let error = error.items().next().unwrap_or(error);
    let message = [
        error,
        error.get("message"),
        error.get("type"),
        error.get("code"),
    ]
    .into_iter()
    .find_map(Json::string);
    message.map_or_else(
        || "the server reported an error with no message".to_owned(),
        shorten,
    )
}

fn shorten(mut message: String) -> String {
    if let Some((cut, _)) = message
        .char_indices()
        .find(|&(at, _)| at >= MAX_MESSAGE_BYTES)
    {
        message.truncate(cut);
    }
    message
}
