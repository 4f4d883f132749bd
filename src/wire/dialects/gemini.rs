//! Gemini and Vertex AI. There is no end marker, and output may follow `STOP`.

use crate::wire::answer::Answer;
use crate::wire::framing::Syntax;
use crate::wire::json::Json;
use crate::wire::output::{Counts, Output, sum};
use crate::{Ending, Finish, Outcome};

pub(super) fn recognises(json: Json<'_>) -> bool {
    json.members()
        .any(|(key, _)| matches!(key, b"candidates" | b"usageMetadata" | b"promptFeedback"))
        && !json.get("embedding").is_set()
        && !json.get("embeddings").is_set()
}

/// The two parts of the output count, either of which an event may leave out.
#[derive(Debug, Default)]
pub(in crate::wire) struct Gemini {
    candidates: Option<u64>,
    thoughts: Option<u64>,
}

impl Gemini {
    pub(super) fn read(&mut self, json: Json<'_>, answer: &mut Answer) {
        if answer.syntax == Syntax::Objects {
            answer.mark_document();
        }
        answer.name_model(|| json.get("modelVersion"));
        let candidates = json.get("candidates");
        for (position, candidate) in (0..).zip(candidates.items()) {
            let index = candidate.get("index").count().unwrap_or(position);
            for part in candidate.get("content").get("parts").items() {
                read_part(index, part, answer);
            }
            // More output shows that an earlier `STOP` was not the last word.
            if answer.is_chunk() {
                answer.choices.reopen(index);
            }
            read_finish(index, candidate.get("finishReason"), answer);
        }
        if !candidates.has_children() {
            read_block_reason(json.get("promptFeedback").get("blockReason"), answer);
        }
        self.read_usage(json.get("usageMetadata"), answer);
    }

    fn read_usage(&mut self, usage: Json<'_>, answer: &mut Answer) {
        let count = |key| usage.get(key).count().filter(|&count| count > 0);
        let (candidates, thoughts) = (count("candidatesTokenCount"), count("thoughtsTokenCount"));
        self.candidates = candidates.or(self.candidates);
        self.thoughts = thoughts.or(self.thoughts);
        answer.report(Counts {
            input: count("promptTokenCount"),
            cached: count("cachedContentTokenCount"),
            output: candidates
                .or(thoughts)
                .and(sum([self.candidates, self.thoughts])),
            reasoning: self.thoughts,
            discarded: None,
        });
    }
}

fn read_part(index: u64, part: Json<'_>, answer: &mut Answer) {
    let is_thought = part.get("thought").bool() == Some(true);
    for (key, value) in part.members() {
        match key {
            b"text" if is_thought => answer.packed_summary(value),
            b"text" => answer.text(index, value),
            b"inlineData" | b"fileData" if is_thought => {
                answer.found(Output::Summary, value.is_set());
            }
            b"inlineData" | b"fileData" | b"functionCall" | b"executableCode" => {
                answer.item(value.is_set());
                answer.call_name(value.get("name"));
                answer.arguments(value.get("args"));
            }
            _ => {}
        }
    }
}

/// The reason is a protobuf enum, by name or by number.
fn read_finish(index: u64, reason: Json<'_>, answer: &mut Answer) {
    let Some(number @ 1..) = reason.count() else {
        answer.finish(index, reason);
        return;
    };
    // From 6 up Google's two APIs number the reasons differently. Up to 8 both mean a filter, and
    // each has failures among the rest.
    let ending = match number {
        1 => Finish::Stop.into(),
        2 => Finish::Length.into(),
        3 | 4 | 6..=8 => Finish::Filtered.into(),
        5 => Finish::Other.into(),
        _ => Ending::Broken(Outcome::Failed),
    };
    answer.finish_with(index, number.to_string().as_bytes(), Some(ending));
}

fn read_block_reason(reason: Json<'_>, answer: &mut Answer) {
    let name = reason.word();
    if reason.count().is_some_and(|number| number > 0) {
        answer.close(0, Some(Finish::Filtered), None);
    } else if !name.is_empty() && !name.ends_with(b"_UNSPECIFIED") {
        answer.finish_with(0, name, Some(Finish::Filtered.into()));
    }
}
