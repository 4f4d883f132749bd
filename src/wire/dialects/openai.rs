//! OpenAI chat and completions, with the variations of the servers that speak them.

use crate::wire::answer::Answer;
use crate::wire::errors::{describe, holds_error};
use crate::wire::json::{Json, Kind};
use crate::wire::output::{Counts, Output, sum};

pub(super) fn recognises(json: Json<'_>) -> bool {
    json.get("choices").is(Kind::Array) || json.get("object").word() == b"chat.completion.chunk"
}

#[inline]
pub(super) fn understands(json: Json<'_>) -> bool {
    let mut keys = json.members().map(|(key, _)| key);
    keys.any(|key| matches!(key, b"object" | b"choices" | b"usage" | b"timings"))
}

#[derive(Debug, Default)]
pub(in crate::wire) struct OpenAi {
    has_text: bool,
    has_delta: bool,
    has_usage: bool,
    last_finished: Option<u64>,
    /// llama-server and Moonshot report on each choice alone, at its finish: the last such choice
    /// and its tokens.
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

    pub(super) fn read(&mut self, json: Json<'_>, answer: &mut Answer) {
        let [mut choices, mut usage, mut timings, mut groq] = [Json::default(); 4];
        let mut object: &[u8] = &[];
        for (key, value) in json.members() {
            match key {
                b"choices" => choices = value,
                b"usage" => usage = value,
                b"timings" => timings = value,
                b"x_groq" => groq = value,
                b"model" => answer.name_model(|| value),
                b"object" => object = value.word(),
                _ => {}
            }
        }
        self.has_text |= object == b"text_completion";
        if object == b"chat.completion" && !choices.has_children() && !self.has_delta {
            answer.mark_document();
        }
        let mut has_finish = false;
        for (position, choice) in (0..).zip(choices.items()) {
            has_finish |= self.read_choice(position, choice, answer);
        }
        if holds_error(groq.get("error")) {
            answer.fail(describe(groq.get("error")));
        }

        if !usage.has_children() {
            usage = groq.get("usage");
        }
        if usage.has_children() {
            let is_tally = !choices.has_children() || (has_finish && timings.has_children());
            self.has_usage |= self.report(usage_counts(usage), is_tally, answer);
        } else if timings.has_children() && !self.has_usage {
            self.report(timings_counts(timings), has_finish, answer);
        }
    }

    /// Says whether the choice has a finish reason.
    fn read_choice(&mut self, position: u64, choice: Json<'_>, answer: &mut Answer) -> bool {
        let [mut delta, mut message, mut text, mut token_ids] = [Json::default(); 4];
        let [mut reason, mut native_reason, mut usage] = [Json::default(); 3];
        let mut index = position;
        for (key, value) in choice.members() {
            match key {
                b"index" => index = value.count().unwrap_or(position),
                b"delta" => delta = value,
                b"message" => message = value,
                b"text" => text = value,
                b"token_ids" => token_ids = value,
                b"finish_reason" => reason = value,
                b"native_finish_reason" => native_reason = value,
                b"usage" => usage = value,
                b"error" if holds_error(value) => answer.fail(describe(value)),
                _ => {}
            }
        }
        // Together repeats a delta in `text`. Perplexity repeats it in `message`, and adds an empty
        // one to an answer that is not streamed.
        if !self.has_delta && (message.is_set() || !delta.is_set()) {
            answer.mark_document();
        }
        let was_chunk = answer.is_chunk();
        if delta.is_set() && answer.is_streamed() {
            self.has_delta = true;
            read_delta(index, delta, answer);
        } else if message.is_set() && !answer.is_streamed() {
            read_delta(index, message, answer);
        } else if text.has_text() || (text.is_set() && !token_ids.is_filled()) {
            self.has_text |= !message.is_set();
            answer.text(index, text);
        } else {
            answer.found(Output::Text, token_ids.is_filled());
        }

        // An agent's server passes on the finish reason of each model call, and then goes on.
        if answer.choices.any_finished() && answer.is_chunk() && !was_chunk {
            answer.choices.reopen(index);
        }
        // Bedrock's DeepSeek has this key alone. Beside a finish reason it is the stop string.
        if reason.kind().is_none() && choice.get("stop_reason").has_text() {
            reason = choice.get("stop_reason");
        }
        // OpenRouter calls a word of the provider's that it does not know `stop`.
        if reason.has_text() && native_reason.has_text() && answer.is_failure(native_reason.word())
        {
            reason = native_reason;
        }
        let has_finish = answer.finish(index, reason);
        if has_finish {
            self.last_finished = Some(index);
        }
        if usage.has_children() {
            self.has_usage |= self.report(usage_counts(usage), has_finish, answer);
        }
        has_finish
    }

    /// Reports are running totals, except for tallies that follow different choices' finishes.
    fn report(&mut self, mut counts: Counts, is_tally: bool, answer: &mut Answer) -> bool {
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
        answer.report(counts)
    }
}

/// Reads a delta, or a whole message.
fn read_delta(index: u64, delta: Json<'_>, answer: &mut Answer) {
    let [mut content, mut reasoning, mut details] = [Json::default(); 3];
    for (key, value) in delta.members() {
        match key {
            b"content" => content = value,
            b"reasoning" | b"reasoning_content" | b"reasoning_text" if value.has_text() => {
                reasoning = value;
            }
            b"reasoning_details" => details = value,
            b"refusal" => answer.plain_text(value),
            b"audio" => {
                answer.plain_text(value.get("transcript"));
                answer.silent_item(value.get("data").has_text());
            }
            b"images" => answer.item(value.has_children()),
            b"function_call" => read_call(value, answer),
            b"tool_calls" => value.items().for_each(|call| {
                read_call(call.get("function"), answer);
                read_call(call.get("custom"), answer);
            }),
            _ => {}
        }
    }
    // OpenRouter repeats the reasoning in its details, which tell a summary from the real text.
    let mut is_summary = false;
    for detail in details.items() {
        is_summary |= detail.get("summary").has_text();
        answer.summary(detail.get("summary"));
        answer.reasoning(detail.get("text"));
    }
    if !is_summary {
        answer.reasoning(reasoning);
    }
    answer.text(index, content);
    for part in content.items() {
        read_part(index, part, answer);
    }
}

/// Mistral's content is a list of typed parts while the model thinks.
fn read_part(index: u64, part: Json<'_>, answer: &mut Answer) {
    let thinking = part.get("thinking");
    answer.reasoning(thinking);
    for thought in thinking.items() {
        answer.reasoning(thought.get("text"));
    }
    answer.text(index, part.get("text"));
    answer.item(part.get("image_url").is_filled());
}

fn read_call(call: Json<'_>, answer: &mut Answer) {
    for (key, value) in call.members() {
        match key {
            b"name" => answer.call_name(value),
            b"arguments" | b"input" => answer.arguments(value),
            _ => {}
        }
    }
}

fn usage_counts(usage: Json<'_>) -> Counts {
    let (mut counts, mut total) = (Counts::default(), None);
    for (key, value) in usage.members() {
        match key {
            b"prompt_tokens" => counts.input = value.count(),
            b"completion_tokens" => counts.output = value.count(),
            b"total_tokens" => total = value.count(),
            b"prompt_tokens_details" => {
                counts.cached = value.get("cached_tokens").count().or(counts.cached);
            }
            b"prompt_cache_hit_tokens" => counts.cached = counts.cached.or(value.count()),
            b"completion_tokens_details" => {
                counts.reasoning = value.get("reasoning_tokens").count();
                counts.discarded = value.get("rejected_prediction_tokens").count();
            }
            _ => {}
        }
    }
    // xAI counts reasoning outside `completion_tokens`, and only the total shows it.
    if total == sum([counts.input, counts.output, counts.reasoning]) {
        counts.output = sum([counts.output, counts.reasoning]);
    }
    counts
}

/// llama-server's own figures, for when the request asked for no usage.
fn timings_counts(timings: Json<'_>) -> Counts {
    let cached = timings.get("cache_n").count();
    Counts {
        input: sum([timings.get("prompt_n").count(), cached]),
        cached,
        output: timings.get("predicted_n").count(),
        ..Counts::default()
    }
}
