//! The built-in formats.

mod anthropic;
mod bedrock;
mod cohere;
mod embeddings;
mod gemini;
mod interactions;
mod local;
mod openai;
mod responses;
mod sglang;

use self::anthropic::Anthropic;
use self::gemini::Gemini;
use self::openai::OpenAi;
use self::responses::Responses;
use super::Event;
use super::answer::Answer;
use super::errors::error_message;
use super::framing::Syntax;
use super::json::{Json, Kind};

#[derive(Debug)]
pub(super) enum Builtin {
    OpenAi(OpenAi),
    Responses(Responses),
    Anthropic(Anthropic),
    Gemini(Gemini),
    Ollama,
    Tgi,
    LlamaCpp,
    Converse,
    Invoke(bedrock::Invoke),
    Cohere,
    Interactions,
    Sglang(Box<sglang::Sglang>),
    Embeddings(embeddings::Shape),
}

impl Builtin {
    pub(super) fn openai() -> Self {
        Self::OpenAi(OpenAi::default())
    }

    pub(super) fn recognise(syntax: Syntax, event: Event<'_>, json: Json<'_>) -> Option<Self> {
        if syntax == Syntax::EventStream {
            return bedrock::recognise_framed(event, json);
        }
        Self::of_payload(json)
            .or_else(|| Self::of_document(syntax, json))
            .or_else(|| error_message(event, json).map(|_| Self::guess_from_error(syntax, json)))
    }

    /// The formats that never come in server-sent events.
    fn of_document(syntax: Syntax, json: Json<'_>) -> Option<Self> {
        match (syntax, json) {
            (Syntax::Objects, json) if bedrock::is_completion(json) => {
                Some(Self::Invoke(bedrock::Invoke::Completion))
            }
            (Syntax::Objects | Syntax::Array, json) => {
                embeddings::recognise(json, syntax == Syntax::Array).map(Self::Embeddings)
            }
            _ => None,
        }
    }

    fn of_payload(json: Json<'_>) -> Option<Self> {
        Some(match json {
            _ if openai::recognises(json) => Self::openai(),
            _ if anthropic::recognises(json) => Self::Anthropic(Anthropic::default()),
            _ if responses::recognises(json) => Self::Responses(Responses::default()),
            _ if gemini::recognises(json) => Self::Gemini(Gemini::default()),
            _ if local::is_ollama(json) => Self::Ollama,
            _ if local::is_tgi(json) => Self::Tgi,
            _ if local::is_llama_cpp(json) => Self::LlamaCpp,
            _ if cohere::recognises(json) => Self::Cohere,
            _ if interactions::recognises(json) => Self::Interactions,
            _ if sglang::recognises(json) => Self::Sglang(Box::default()),
            _ if bedrock::is_converse(json) => Self::Converse,
            _ => return None,
        })
    }

    /// Names a body that holds nothing but an error. The outcome does not depend on the guess.
    fn guess_from_error(syntax: Syntax, json: Json<'_>) -> Self {
        if json.get("event_type").is_set() {
            return Self::Interactions;
        }
        let error = json.get("error");
        if json.get("type").word() == b"error" {
            if error.is_set() && !json.get("sequence_number").is_set() {
                return Self::Anthropic(Anthropic::default());
            }
            Self::Responses(Responses::default())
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
            Self::Responses(_) => "openai-responses",
            Self::Anthropic(_) => "anthropic",
            Self::Gemini(_) => "gemini",
            Self::Ollama => "ollama",
            Self::Tgi => "tgi",
            Self::LlamaCpp => "llamacpp",
            Self::Converse => "bedrock-converse",
            Self::Invoke(_) => "bedrock-invoke",
            Self::Cohere => "cohere",
            Self::Interactions => "gemini-interactions",
            Self::Sglang(_) => "sglang",
            Self::Embeddings(shape) => shape.name(),
        }
    }

    /// Whether the start of an event shows that it need not be parsed.
    #[inline]
    pub(super) fn says_nothing(&self, data: &[u8]) -> bool {
        let kind = || {
            data.strip_prefix(br#"{"type":""#)?
                .split(|&byte| byte == b'"')
                .next()
        };
        match self {
            Self::Responses(_) => kind().is_some_and(responses::says_nothing),
            Self::Anthropic(_) => matches!(kind(), Some(b"ping" | b"content_block_stop")),
            _ => false,
        }
    }

    /// Whether an event is of this format, even if it has nothing in it. Only where `[DONE]` alone
    /// can end an answer does it matter what JSON is.
    #[inline]
    pub(super) fn understands(&self, json: Json<'_>) -> bool {
        match self {
            Self::OpenAi(_) => openai::understands(json),
            _ => json.kind().is_some(),
        }
    }

    /// Whether `[DONE]` is this format's own end marker. Proxies add it to others, whole or not.
    pub(super) fn ends_with_done(&self) -> bool {
        matches!(self, Self::OpenAi(_))
    }

    pub(super) fn read(&mut self, event: Event<'_>, json: Json<'_>, answer: &mut Answer) {
        match self {
            Self::OpenAi(openai) => openai.read(json, answer),
            Self::Responses(responses) => responses.read(json, answer),
            Self::Anthropic(anthropic) => anthropic.read(json, answer),
            Self::Gemini(gemini) => gemini.read(json, answer),
            Self::Ollama => local::read_ollama(json, answer),
            Self::Tgi => local::read_tgi(json, answer),
            Self::LlamaCpp => local::read_llama_cpp(json, answer),
            Self::Converse => bedrock::read_converse(event, json, answer),
            Self::Invoke(invoke) => invoke.read(event, json, answer),
            Self::Cohere => cohere::read(json, answer),
            Self::Interactions => interactions::read(json, answer),
            Self::Sglang(sglang) => sglang.read(json, answer),
            Self::Embeddings(_) => embeddings::read(json, answer),
        }
    }
}
