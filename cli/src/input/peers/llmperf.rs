//! llmperf's `…_individual_responses.json`: an array with an object for each request.

use goodput::{Record, Vocabulary};
use serde::Deserialize;
use serde_json::Value;

use super::{Count, measured};
use crate::input::records::{derive, errors};
use crate::input::text::json;

pub fn recognises(object: &str) -> bool {
    object.contains("\"end_to_end_latency_s\"") && object.contains("\"ttft_s\"")
}

/// `inter_token_latency_s` is not read: it includes the wait for the first token.
#[derive(Deserialize)]
struct Response {
    /// A status, -1 for an error that has none, or whatever an error event gave as its code.
    #[serde(default)]
    error_code: Value,
    error_msg: Option<String>,
    ttft_s: Option<f64>,
    end_to_end_latency_s: Option<f64>,
    number_input_tokens: Option<Count>,
    number_output_tokens: Option<Count>,
}

pub fn parse(object: &str, vocabulary: &Vocabulary) -> Result<Record, String> {
    let response: Response =
        serde_json::from_str(object).map_err(|error| json::describe(&error))?;
    let mut record = Record::default();
    record.ttft = measured("ttft_s", response.ttft_s)?;
    record.e2e = measured("end_to_end_latency_s", response.end_to_end_latency_s)?;
    record.input_tokens = response.number_input_tokens.map(u64::from);
    record.output_tokens = response.number_output_tokens.map(u64::from);
    if record.ttft.is_none() {
        // Its tokenizer finds one token in an empty text.
        (record.chunks, record.output_tokens) = (Some(0), Some(0));
    }
    // After an error event whose code is null, only the message and the missing end show it.
    let message = response.error_msg.unwrap_or_default();
    if !response.error_code.is_null() || !message.is_empty() || record.e2e.is_none() {
        let code = response.error_code.as_f64().map(|code| code as u16);
        errors::fail(&mut record, code, &message, vocabulary);
    }
    derive::missing_times(&mut record)?;
    Ok(record)
}
