//! ShareGPT's conversations. The user's turns are sent, and the server's own answers take the place
//! of the recorded ones, which only tell how long an answer should be.

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value};

use super::lower_case;
use super::prompt::{Message, Prompt};
use crate::load::traffic::MAX_TOKENS;

/// In English, with the usual vocabularies.
const BYTES_PER_TOKEN: usize = 4;

/// Takes out the list of turns, if the fields are those of a conversation.
pub fn take_turns(fields: &mut Map<String, Value>) -> Option<Value> {
    (fields.remove("conversations")).or_else(|| fields.remove("conversation"))
}

/// One prompt for each time that the user speaks. Each has the conversation's other `fields`.
pub fn prompts(turns: Value, mut fields: Map<String, Value>) -> anyhow::Result<Vec<Prompt>> {
    let Value::Array(turns) = turns else {
        bail!("\"conversations\" must be a list");
    };
    ensure!(
        !fields.contains_key("messages") && !fields.contains_key("prompt"),
        "give only one of \"conversations\", \"messages\" and \"prompt\""
    );
    // It names the conversation in the file, and is no part of a request.
    fields.remove("id");
    let mut unsent = match fields.remove("system") {
        Some(Value::String(text)) if text.is_empty() => Vec::new(),
        Some(Value::String(text)) => vec![Message::new("system", text)],
        Some(_) => bail!("\"system\" must be a text"),
        None => Vec::new(),
    };
    let mut prompts: Vec<Prompt> = Vec::new();
    for turn in turns {
        let (speaker, text) = speaker_and_text(turn)?;
        match speaker.as_str() {
            _ if text.trim().is_empty() => {}
            "system" => unsent.push(Message::new("system", text)),
            "human" | "user" => {
                unsent.push(Message::new("user", text));
                prompts.push(Prompt::of(std::mem::take(&mut unsent)).with_fields(fields.clone())?);
            }
            "gpt" | "assistant" | "chatgpt" | "bard" | "bing" | "model" => {
                let tokens = (text.len().div_ceil(BYTES_PER_TOKEN)).min(MAX_TOKENS as usize);
                if let Some(question) = prompts.last_mut() {
                    question.recorded_answer_tokens.get_or_insert(tokens as u32);
                }
            }
            _ => bail!("a turn from {speaker:?} cannot be sent; expected human, gpt or system"),
        }
    }
    Ok(prompts)
}

fn speaker_and_text(turn: Value) -> anyhow::Result<(String, String)> {
    const EXPECTED: &str = "each turn must be an object with the texts \"from\" and \"value\"";
    let Value::Object(turn) = turn else {
        bail!(EXPECTED);
    };
    let mut turn = lower_case(turn)?;
    let mut text = |keys: [&str; 2]| match keys.iter().find_map(|&key| turn.remove(key)) {
        Some(Value::String(text)) => Some(text),
        _ => None,
    };
    let speaker = text(["from", "role"]).context(EXPECTED)?;
    let said = text(["value", "content"]).context(EXPECTED)?;
    Ok((speaker.trim().to_lowercase(), said))
}
