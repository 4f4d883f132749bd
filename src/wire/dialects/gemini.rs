//! Gemini and Vertex AI. There is no end marker, and output may follow `STOP`.

use crate::Finish;
use crate::wire::Reading;
use crate::wire::answer::{Answer, Counts, sum};
use crate::wire::framing::Syntax;
use crate::wire::json::Json;

pub(super) fn recognises(json: Json<'_>) -> bool {
    json.members()
        .any(|(key, _)| matches!(key, b"candidates" | b"usageMetadata" | b"promptFeedback"))
}

/// The two parts of the output count, either of which an event may leave out.
#[derive(Debug, Default)]
pub(in crate::wire) struct Gemini {
    candidates: Option<u64>,
    thoughts: Option<u64>,
}

impl Gemini {
    pub(super) fn read(&mut self, json: Json<'_>, answer: &mut Answer, reading: &mut Reading) {
        if answer.syntax == Syntax::Objects {
            answer.mark_document_unless_sse();
        }
        answer.name_model(reading, || json.get("modelVersion"));
        let candidates = json.get("candidates");
        for (position, candidate) in (0..).zip(candidates.items()) {
            for part in candidate.get("content").get("parts").items() {
                reading.tokens |= u64::from(has_output(part, answer));
            }
            let index = candidate.get("index").count().unwrap_or(position);
            match finish(candidate.get("finishReason")) {
                None => answer.open_choice(index),
                finish => answer.finish_choice(index, finish),
            }
        }
        if !candidates.has_children() && is_given(json.get("promptFeedback").get("blockReason")) {
            answer.finish_choice(0, Some(Finish::Filtered));
        }
        self.read_usage(json.get("usageMetadata"), answer, reading);
    }

    fn read_usage(&mut self, usage: Json<'_>, answer: &Answer, reading: &mut Reading) {
        let count = |key| usage.get(key).count().filter(|&count| count > 0);
        let (candidates, thoughts) = (count("candidatesTokenCount"), count("thoughtsTokenCount"));
        self.candidates = candidates.or(self.candidates);
        self.thoughts = thoughts.or(self.thoughts);
        reading.usage = answer.usage(Counts {
            input: count("promptTokenCount"),
            cached: count("cachedContentTokenCount"),
            output: candidates
                .or(thoughts)
                .and(sum([self.candidates, self.thoughts])),
            reasoning: self.thoughts,
        });
    }
}

fn has_output(part: Json<'_>, answer: &mut Answer) -> bool {
    let text = part.get("text");
    (part.get("thought").bool() == Some(true) && answer.reasoning(text))
        || text.has_text()
        || part.get("functionCall").is_set()
        || part.get("executableCode").is_set()
}

/// A protobuf enum, by name or by number, that is not its zero value.
fn is_given(reason: Json<'_>) -> bool {
    let name = reason.word();
    (!name.is_empty() && !name.ends_with(b"_UNSPECIFIED"))
        || reason.count().is_some_and(|number| number > 0)
}

fn finish(reason: Json<'_>) -> Option<Finish> {
    // From 6 up, Google's two APIs number the reasons differently.
    is_given(reason).then(|| match (reason.word(), reason.count()) {
        (b"STOP", _) | (_, Some(1)) => Finish::Stop,
        (b"MAX_TOKENS", _) | (_, Some(2)) => Finish::Length,
        (
            b"SAFETY"
            | b"RECITATION"
            | b"LANGUAGE"
            | b"BLOCKLIST"
            | b"PROHIBITED_CONTENT"
            | b"SPII"
            | b"MODEL_ARMOR"
            | b"IMAGE_SAFETY"
            | b"IMAGE_PROHIBITED_CONTENT"
            | b"IMAGE_RECITATION",
            _,
        )
        | (_, Some(3 | 4)) => Finish::Filtered,
        _ => Finish::Other,
    })
}
