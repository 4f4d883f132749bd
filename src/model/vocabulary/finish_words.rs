//! What the finish reasons of known servers mean, and how one that nobody has listed is read.

use super::Ending::{self, Broken, Finished};
use crate::Finish::{Filtered, Length, Other, Stop};
use crate::Outcome::{CutOff, Failed, Rejected, TimedOut};
use crate::support::text::bounded;

/// What an unlisted word means if it contains one of these. The first match decides.
#[rustfmt::skip]
const STEMS: [(&[&str], Ending); 5] = [
    (&["timeout", "time_out", "timed_out", "timedout", "deadline", "expire"], Broken(TimedOut)),
    (
        &["overload", "capacity", "throttl", "rate_limit", "ratelimit", "quota", "insufficient",
          "exhausted", "unavailable", "busy"],
        Broken(Rejected),
    ),
    (
        &["error", "fail", "exception", "crash", "abort", "cancel", "interrupt", "kill",
          "terminat", "shutdown", "shut_down", "preempt", "disconnect", "malformed", "invalid",
          "unexpected", "out_of_memory"],
        Broken(Failed),
    ),
    (
        &["filter", "safety", "moderat", "guardrail", "block", "prohibit", "policy", "refus"],
        Finished(Filtered),
    ),
    (&["length", "max_token", "token_limit", "context_window", "truncat"], Finished(Length)),
];

/// The meaning of a word in any letter case, with `_`, `-`, a space or a capital between its parts.
pub(super) fn ending_of(word: &str) -> Ending {
    listed(word).unwrap_or_else(|| match ending_in_any_spelling(word) {
        Finished(Other) => ending_in_any_spelling(&split_at_capitals(bounded(word))),
        known => known,
    })
}

pub(super) fn is_known(word: &str) -> bool {
    const LONGEST: usize = 40;
    let is_in_word = |byte: u8| byte.is_ascii_alphabetic() || byte == b'_';
    let has_meaning = || ending_of(word) != Finished(Other);
    listed(word).is_some()
        || (word.len() <= LONGEST && word.bytes().all(is_in_word))
            && (has_meaning() || listed(&word.to_ascii_lowercase()).is_some())
}

/// `OutOfMemory` as `Out_Of_Memory`.
fn split_at_capitals(word: &str) -> String {
    let (mut split, mut follows_small) = (String::new(), false);
    for letter in word.chars() {
        if follows_small && letter.is_ascii_uppercase() {
            split.push('_');
        }
        split.push(letter);
        follows_small = letter.is_ascii_lowercase();
    }
    split
}

fn ending_in_any_spelling(word: &str) -> Ending {
    let word = bounded(word.trim()).to_ascii_lowercase();
    let word = word.replace(['-', ' '], "_");
    listed(&word).unwrap_or_else(|| {
        STEMS
            .iter()
            .find(|(stems, _)| stems.iter().any(|stem| word.contains(stem)))
            .map_or(Finished(Other), |&(_, ending)| ending)
    })
}

/// The words of the providers' SDKs and of the open servers' sources.
#[rustfmt::skip]
fn listed(word: &str) -> Option<Ending> {
    Some(match word {
        "stop" | "tool_calls" | "function_call"                    // OpenAI
        | "completed" | "requires_action"                          // Responses, Interactions
        | "end_turn" | "stop_sequence" | "tool_use" | "pause_turn" // Anthropic, Bedrock
        | "compaction"                                             // Anthropic
        | "complete" | "tool_call"                                 // Cohere
        | "eos" | "eos_token" | "word"                             // Together, TGI, llama.cpp
        | "finish" | "stop_criteria_met"                           // Titan
        => Finished(Stop),

        "length" | "max_output_tokens" | "max_messages"            // OpenAI
        | "max_tokens" | "model_context_window_exceeded"           // Anthropic, Bedrock, Gemini
        | "continuation" | "requires_continuation" | "budget_exceeded" // Gemini
        | "model_length" | "limit"                                 // Mistral, llama.cpp
        => Finished(Length),

        "content_filter" | "refusal" | "sensitive"                 // OpenAI, Anthropic, Z.ai
        | "guardrail_intervened" | "content_filtered"              // Bedrock
        | "safety" | "recitation" | "language" | "blocklist" | "prohibited_content" | "spii"
        | "model_armor" | "escalation" | "image_safety" | "image_prohibited_content"
        | "image_recitation"                                       // Gemini
        => Finished(Filtered),

        "other" | "image_other" | "repetition" | "load" | "unload" // Gemini, vLLM, Ollama
        => Finished(Other),

        // Our own names, which a service may pass on as its word.
        "cut_off" => Broken(CutOff),
        "rejected" => Broken(Rejected),
        "dropped" => Broken(Failed),

        // Failures whose names do not say so.
        "no_image" | "too_many_tool_calls" | "missing_thought_signature"
        | "pup_limited_disabled"                                   // Gemini
        => Broken(Failed),

        _ => return None,
    })
}
