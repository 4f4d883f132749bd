//! Anthropic Messages.

use crate::wire::answer::Answer;
use crate::wire::json::{Json, Kind};
use crate::wire::output::{Counts, sum};

pub(super) fn recognises(json: Json<'_>) -> bool {
    match json.get("type").word() {
        b"message_start" | b"content_block_start" | b"content_block_delta" => true,
        b"message" => json.get("content").is(Kind::Array),
        _ => false,
    }
}

/// The three parts of the input count, each of which a later event may overwrite alone.
#[derive(Debug, Default)]
pub(in crate::wire) struct Anthropic {
    uncached: Option<u64>,
    cache_read: Option<u64>,
    cache_written: Option<u64>,
}

impl Anthropic {
    pub(super) fn read(&mut self, json: Json<'_>, answer: &mut Answer) {
        match json.get("type").word() {
            b"content_block_delta" => read_block(json.get("delta"), answer),
            b"content_block_start" => read_block(json.get("content_block"), answer),
            b"message_start" => self.read_message(json.get("message"), answer),
            b"message_delta" => {
                answer.finish(0, json.get("delta").get("stop_reason"));
                self.read_usage(json.get("usage"), answer);
            }
            b"message_stop" => answer.end_or_cut_off(),
            b"message" => {
                self.read_message(json, answer);
                answer.mark_document();
                answer.end_or_cut_off();
            }
            _ => {}
        }
    }

    fn read_message(&mut self, message: Json<'_>, answer: &mut Answer) {
        answer.name_model(|| message.get("model"));
        for block in message.get("content").items() {
            read_block(block, answer);
        }
        answer.finish(0, message.get("stop_reason"));
        self.read_usage(message.get("usage"), answer);
    }

    fn read_usage(&mut self, usage: Json<'_>, answer: &mut Answer) {
        let mut counts = Counts::default();
        for (key, value) in usage.members() {
            match key {
                b"input_tokens" => self.uncached = value.count().or(self.uncached),
                b"cache_read_input_tokens" => self.cache_read = value.count().or(self.cache_read),
                b"cache_creation_input_tokens" => {
                    self.cache_written = value.count().or(self.cache_written)
                }
                b"output_tokens" => counts.output = value.count(),
                b"output_tokens_details" => counts.reasoning = value.get("thinking_tokens").count(),
                _ => {}
            }
        }
        if usage.has_children() {
            counts.input = sum([self.uncached, self.cache_read, self.cache_written])
                .filter(|&input| input > 0);
            counts.cached = self.cache_read;
            answer.report(counts);
        }
    }
}

/// Reads a block or a delta of one. Signatures, citations and compaction summaries are not output.
fn read_block(block: Json<'_>, answer: &mut Answer) {
    for (key, value) in block.members() {
        match key {
            b"text" => answer.text(0, value),
            b"name" => answer.call_name(value),
            b"partial_json" | b"input" => answer.arguments(value),
            // `thinking_tokens` counts the raw reasoning, of which this may be a summary.
            b"thinking" => answer.packed_summary(value),
            _ => {}
        }
    }
}
