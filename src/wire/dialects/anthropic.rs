//! Anthropic Messages.

use crate::Finish;
use crate::wire::Reading;
use crate::wire::answer::{Answer, Counts, sum};
use crate::wire::json::{Json, Kind};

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
    pub(super) fn read(&mut self, json: Json<'_>, answer: &mut Answer, reading: &mut Reading) {
        match json.get("type").word() {
            b"content_block_delta" => reading.tokens = has_output(json.get("delta"), answer).into(),
            b"content_block_start" => {
                reading.tokens = has_output(json.get("content_block"), answer).into()
            }
            b"message_start" => self.read_message(json.get("message"), answer, reading),
            b"message_delta" => {
                read_stop_reason(json.get("delta"), answer);
                self.read_usage(json.get("usage"), answer, reading);
            }
            b"message_stop" => reading.end = true,
            b"message" => {
                self.read_message(json, answer, reading);
                reading.end = true;
            }
            _ => {}
        }
    }

    fn read_message(&mut self, message: Json<'_>, answer: &mut Answer, reading: &mut Reading) {
        answer.name_model(reading, || message.get("model"));
        reading.tokens = message
            .get("content")
            .items()
            .any(|block| has_output(block, answer))
            .into();
        read_stop_reason(message, answer);
        self.read_usage(message.get("usage"), answer, reading);
    }

    fn read_usage(&mut self, usage: Json<'_>, answer: &Answer, reading: &mut Reading) {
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
            reading.usage = answer.usage(counts);
        }
    }
}

/// For a block or a delta of one. Signatures, citations and compaction summaries are not output.
fn has_output(block: Json<'_>, answer: &mut Answer) -> bool {
    block.members().any(|(key, value)| match key {
        b"text" | b"partial_json" | b"name" => value.has_text(),
        b"thinking" => answer.reasoning(value),
        _ => false,
    })
}

fn read_stop_reason(holder: Json<'_>, answer: &mut Answer) {
    let finish = match holder.get("stop_reason").word() {
        b"" => return,
        b"end_turn" | b"stop_sequence" | b"tool_use" | b"pause_turn" => Finish::Stop,
        b"max_tokens" | b"model_context_window_exceeded" => Finish::Length,
        b"refusal" => Finish::Filtered,
        _ => Finish::Other,
    };
    answer.finish_choice(0, Some(finish));
}
