//! OpenAI chat and completions, with the variations of the servers that speak them.

use super::{describe, holds_error};
use crate::Finish;
use crate::wire::Reading;
use crate::wire::answer::{Answer, Counts, sum};
use crate::wire::json::{Json, Kind};

pub(super) fn recognises(json: Json<'_>) -> bool {
    json.get("choices").is(Kind::Array) || json.get("object").word() == b"chat.completion.chunk"
}

#[derive(Debug, Default)]
pub(in crate::wire) struct OpenAi {
    has_text: bool,
    has_delta: bool,
    has_usage: bool,
    last_finished: Option<u64>,
    /// llama-server reports on each choice alone, after its finish: the last such choice and its
    /// tokens.
    last_tally: Option<(u64, u64)>,
    earlier_tallies: u64,
}

impl OpenAi {
    pub(super) fn name(&self) -> &'static str {
        if self.has_text && !self.has_delta {
            "openai-completions"
        } else {
            "openai-chat"
        }
    }

    pub(super) fn read(&mut self, json: Json<'_>, answer: &mut Answer, reading: &mut Reading) {
        let [mut choices, mut usage, mut timings, mut groq] = [Json::default(); 4];
        let mut object: &[u8] = &[];
        for (key, value) in json.members() {
            match key {
                b"choices" => choices = value,
                b"usage" => usage = value,
                b"timings" => timings = value,
                b"x_groq" => groq = value,
                b"model" => answer.name_model(reading, || value),
                b"object" => object = value.word(),
                _ => {}
            }
        }
        self.has_text |= object == b"text_completion";
        if object == b"chat.completion" && !choices.has_children() && !self.has_delta {
            answer.mark_document_unless_sse();
        }
        let finish_reasons = answer.finish_reasons();
        for (position, choice) in (0..).zip(choices.items()) {
            self.read_choice(position, choice, answer, reading);
        }
        if holds_error(groq.get("error")) {
            reading.error = Some(describe(groq.get("error")));
        }

        if !usage.has_children() {
            usage = groq.get("usage");
        }
        if usage.has_children() {
            self.report(
                usage_counts(usage),
                !choices.has_children(),
                answer,
                reading,
            );
            self.has_usage |= reading.usage.is_some();
        } else if timings.has_children() && !self.has_usage {
            let is_tally = answer.finish_reasons() != finish_reasons;
            self.report(timings_counts(timings), is_tally, answer, reading);
        }
    }

    fn read_choice(
        &mut self,
        position: u64,
        choice: Json<'_>,
        answer: &mut Answer,
        reading: &mut Reading,
    ) {
        let [mut delta, mut message, mut text, mut reason, mut error] = [Json::default(); 5];
        let mut index = position;
        for (key, value) in choice.members() {
            match key {
                b"index" => index = value.count().unwrap_or(position),
                b"delta" => delta = value,
                b"message" => message = value,
                b"text" => text = value,
                b"finish_reason" => reason = value,
                b"error" => error = value,
                _ => {}
            }
        }
        // Together repeats a delta in `text`. Perplexity repeats it in `message`, and adds an empty
        // one to an answer that is not streamed.
        if !self.has_delta && (message.is_set() || !delta.is_set()) {
            answer.mark_document_unless_sse();
        }
        let has_output = if delta.is_set() && answer.is_streamed() {
            self.has_delta = true;
            has_output(delta, answer)
        } else {
            self.has_text |= text.is(Kind::String) && !message.is_set();
            text.has_text() || (!answer.is_streamed() && has_output(message, answer))
        };
        reading.tokens |= u64::from(has_output);

        answer.open_choice(index);
        match reason.word() {
            word if word == b"error" || holds_error(error) => reading.error = Some(describe(error)),
            b"" => {}
            word => {
                answer.finish_choice(index, Some(finish(word)));
                self.last_finished = Some(index);
            }
        }
    }

    /// Reports are running totals, except for tallies that follow different choices' finishes.
    fn report(
        &mut self,
        mut counts: Counts,
        is_tally: bool,
        answer: &Answer,
        reading: &mut Reading,
    ) {
        if let (true, Some(choice), Some(output @ 1..)) =
            (is_tally, self.last_finished, counts.output)
        {
            if let Some((earlier_choice, tokens)) = self.last_tally.replace((choice, output))
                && earlier_choice != choice
            {
                self.earlier_tallies = self.earlier_tallies.saturating_add(tokens);
            }
            counts.output = Some(output.saturating_add(self.earlier_tallies));
        }
        reading.usage = answer.usage(counts);
    }
}

fn has_output(delta: Json<'_>, answer: &mut Answer) -> bool {
    let mut found = false;
    for (key, value) in delta.members() {
        found |= match key {
            b"content" => value.has_text() || parts_have_output(value, answer),
            b"reasoning" | b"reasoning_content" => answer.reasoning(value),
            b"refusal" => value.has_text(),
            b"audio" => value.get("transcript").has_text(),
            b"function_call" => call_has_output(value),
            b"tool_calls" => value.items().any(|call| {
                call_has_output(call.get("function")) || call_has_output(call.get("custom"))
            }),
            _ => false,
        };
    }
    found
}

/// Mistral's content is a list of typed parts while the model thinks.
fn parts_have_output(parts: Json<'_>, answer: &mut Answer) -> bool {
    parts.items().any(|part| {
        let thinking = part.get("thinking");
        answer.reasoning(thinking)
            || thinking
                .items()
                .any(|thought| answer.reasoning(thought.get("text")))
            || part.get("text").has_text()
    })
}

fn call_has_output(call: Json<'_>) -> bool {
    call.members().any(|(key, value)| {
        matches!(key, b"name" | b"arguments" | b"input")
            && (value.has_text() || value.has_children())
    })
}

fn finish(reason: &[u8]) -> Finish {
    match reason {
        b"stop" | b"tool_calls" | b"function_call" | b"eos" | b"eos_token" | b"stop_sequence" => {
            Finish::Stop
        }
        b"length" | b"model_length" => Finish::Length,
        b"content_filter" => Finish::Filtered,
        _ => Finish::Other,
    }
}

fn usage_counts(usage: Json<'_>) -> Counts {
    let input = usage.get("prompt_tokens").count();
    let mut output = usage.get("completion_tokens").count();
    let reasoning = usage
        .get("completion_tokens_details")
        .get("reasoning_tokens")
        .count();
    // xAI counts reasoning outside `completion_tokens`, and only the total shows it.
    if usage.get("total_tokens").count() == sum([input, output, reasoning]) {
        output = sum([output, reasoning]);
    }
    let cached = usage
        .get("prompt_tokens_details")
        .get("cached_tokens")
        .count();
    let cached = cached.or_else(|| usage.get("prompt_cache_hit_tokens").count());
    Counts {
        input,
        cached,
        output,
        reasoning,
    }
}

/// llama-server's own figures, for when the request asked for no usage.
fn timings_counts(timings: Json<'_>) -> Counts {
    let cached = timings.get("cache_n").count();
    Counts {
        input: sum([timings.get("prompt_n").count(), cached]),
        cached,
        output: timings.get("predicted_n").count(),
        reasoning: None,
    }
}
