//! The built-in formats.
//!
//! A chunk that brings no usage and no finish reason may be recognised again by
//! [`super::template`] without coming here. So reading one twice must change nothing.

mod anthropic;
mod gemini;
mod local;
mod openai;
mod responses;

use self::anthropic::Anthropic;
use self::gemini::Gemini;
use self::openai::OpenAi;
use super::answer::Answer;
use super::framing::Syntax;
use super::json::{Json, Kind};
use super::{Event, Reading};

const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Debug)]
pub(super) enum Builtin {
    OpenAi(OpenAi),
    Responses,
    Anthropic(Anthropic),
    Gemini(Gemini),
    Ollama,
    Tgi,
    LlamaCpp,
}

impl Builtin {
    pub(super) fn openai() -> Self {
        Self::OpenAi(OpenAi::default())
    }

    pub(super) fn recognise(syntax: Syntax, event: Event<'_>, json: Json<'_>) -> Option<Self> {
        Some(if openai::recognises(json) {
            Self::openai()
        } else if anthropic::recognises(json) {
            Self::Anthropic(Anthropic::default())
        } else if responses::recognises(json) {
            Self::Responses
        } else if gemini::recognises(json) {
            Self::Gemini(Gemini::default())
        } else if local::is_ollama(json) {
            Self::Ollama
        } else if local::is_tgi(json) {
            Self::Tgi
        } else if local::is_llama_cpp(json) {
            Self::LlamaCpp
        } else {
            error_message(event, json)?;
            Self::guess_from_error(syntax, json)
        })
    }

    /// Names a body that holds nothing but an error. The outcome does not depend on the guess.
    fn guess_from_error(syntax: Syntax, json: Json<'_>) -> Self {
        let error = json.get("error");
        if json.get("type").word() == b"error" {
            if error.is_set() && !json.get("sequence_number").is_set() {
                return Self::Anthropic(Anthropic::default());
            }
            Self::Responses
        } else if json.get("error_type").is_set() {
            Self::Tgi
        } else if error.has_text() && syntax == Syntax::Objects {
            Self::Ollama
        } else if error.get("status").has_text() {
            Self::Gemini(Gemini::default())
        } else if json.get("code").is(Kind::Number) && !json.get("object").is_set() {
            Self::LlamaCpp
        } else {
            Self::openai()
        }
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::OpenAi(openai) => openai.name(),
            Self::Responses => "openai-responses",
            Self::Anthropic(_) => "anthropic",
            Self::Gemini(_) => "gemini",
            Self::Ollama => "ollama",
            Self::Tgi => "tgi",
            Self::LlamaCpp => "llamacpp",
        }
    }

    /// Whether `[DONE]` is this format's own end marker. Proxies add it to others, whole or not.
    pub(super) fn ends_with_done(&self) -> bool {
        matches!(self, Self::OpenAi(_))
    }

    pub(super) fn read(&mut self, json: Json<'_>, answer: &mut Answer, reading: &mut Reading) {
        match self {
            Self::OpenAi(openai) => openai.read(json, answer, reading),
            Self::Responses => responses::read(json, answer, reading),
            Self::Anthropic(anthropic) => anthropic.read(json, answer, reading),
            Self::Gemini(gemini) => gemini.read(json, answer, reading),
            Self::Ollama => local::read_ollama(json, answer, reading),
            Self::Tgi => local::read_tgi(json, answer, reading),
            Self::LlamaCpp => local::read_llama_cpp(json, answer, reading),
        }
    }
}

/// The message of an event that is an error, in any of the ways that servers write one.
pub(super) fn error_message(event: Event<'_>, json: Json<'_>) -> Option<String> {
    let mut is_error = event.name == b"error";
    for (key, value) in json.members() {
        match key {
            b"error" if holds_error(value) => return Some(describe(value)),
            b"type" | b"object" => is_error |= value.word() == b"error",
            _ => {}
        }
    }
    is_error.then(|| match json.get("message").string() {
        Some(message) => shorten(message),
        None => shorten(String::from_utf8_lossy(event.data.trim_ascii()).into_owned()),
    })
}

/// Some servers send an `error` that is null or empty when all is well.
fn holds_error(error: Json<'_>) -> bool {
    error.has_text()
        || error.bool() == Some(true)
        || error.members().any(|(_, value)| value.is_set())
}

fn describe(error: Json<'_>) -> String {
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
