//! SGLang's own `/generate`.
//!
//! Each payload has all the text so far, unless the server is set to send only what is new. No
//! field says which, so each payload is compared with the one before.

use std::hash::{DefaultHasher, Hasher};

use crate::wire::answer::Answer;
use crate::wire::choices::PerChoice;
use crate::wire::errors::{describe, status_in};
use crate::wire::framing::Syntax;
use crate::wire::json::{Json, Kind};
use crate::wire::output::{Counts, Output, sum};

pub(super) fn recognises(json: Json<'_>) -> bool {
    json.get("meta_info").is(Kind::Object)
        && (json.get("text").is(Kind::String) || json.get("output_ids").is(Kind::Array))
}

#[derive(Debug, Default)]
pub(in crate::wire) struct Sglang {
    choices: PerChoice<Progress>,
    payloads: u64,
    /// The prompts' tokens of the items of a batch so far.
    batch_input: Option<u64>,
    /// Once a payload has shown it.
    is_cumulative: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Progress {
    tokens: u64,
    text_len: usize,
    text_hash: u64,
}

impl Sglang {
    pub(super) fn read(&mut self, json: Json<'_>, answer: &mut Answer) {
        let meta = json.get("meta_info");
        if !meta.is_set() {
            return;
        }
        answer.mark_document();
        // A batch that is not streamed is a list, whose items have no index.
        let position = match answer.syntax {
            Syntax::Array => self.payloads,
            _ => 0,
        };
        let index = json.get("index").count().unwrap_or(position);
        self.payloads += 1;

        let text = json.get("text");
        let now = Progress {
            tokens: meta.get("completion_tokens").count().unwrap_or(0),
            text_len: text.word().len(),
            text_hash: hash(text.word()),
        };
        let before = std::mem::replace(self.choices.get_mut(index), now);
        if text.is_set() {
            let new_text = self.new_text(json, before, now);
            answer.written_text(index, new_text);
        } else {
            answer.found(Output::Text, now.tokens > before.tokens);
        }

        let mut input = meta.get("prompt_tokens").count();
        if answer.syntax == Syntax::Array {
            input = sum([self.batch_input, input]);
            self.batch_input = input;
        }
        let total = answer.choices.total_with(index, now.tokens);
        answer.report(Counts {
            input,
            cached: meta.get("cached_tokens").count(),
            output: Some(total).filter(|&tokens| tokens > 0),
            ..Counts::default()
        });

        let reason = meta.get("finish_reason");
        answer.finish(index, reason);
        if reason.get("message").has_text() && answer.is_failure(reason.get("type").word()) {
            answer.fail(describe(reason));
            answer.fail_with_status(status_in(reason));
        }
    }

    fn new_text<'a>(&mut self, json: Json<'a>, before: Progress, now: Progress) -> &'a [u8] {
        let text = json.get("text").word();
        if before.text_len == 0 {
            return text;
        }
        let added = text
            .split_at_checked(before.text_len)
            .filter(|(start, _)| hash(start) == before.text_hash)
            .map(|(_, added)| added);
        let new_tokens = now.tokens.saturating_sub(before.tokens);
        let repeats_tokens =
            (new_tokens == 0 && now.tokens > 0) || json.get("output_ids").numbers() > new_tokens;
        match (added, self.is_cumulative) {
            (_, Some(false)) => text,
            // The same text again is either nothing new, or the same token twice.
            (Some([]), None) if !repeats_tokens => text,
            (Some(added), _) => {
                self.is_cumulative = self.is_cumulative.or((!added.is_empty()).then_some(true));
                added
            }
            // The server has trimmed a stop string off the whole text.
            (None, _) if repeats_tokens && new_tokens > 0 => &[],
            (None, Some(true)) if new_tokens == 0 => &[],
            (None, _) => {
                self.is_cumulative = Some(false);
                text
            }
        }
    }
}

fn hash(text: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text);
    hasher.finish()
}
