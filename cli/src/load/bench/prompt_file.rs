//! Reads `--prompts FILE`: one prompt a line, as plain text or as JSON, or one JSON array.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::load::MAX_TOKENS;

const MAX_FILE_BYTES: u64 = 256 << 20;

/// One turn of a conversation, passed on as the file has it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Message(pub Map<String, Value>);

impl Message {
    pub fn user(text: String) -> Self {
        Self(Map::from_iter([
            ("role".into(), "user".into()),
            ("content".into(), text.into()),
        ]))
    }
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Prompt {
    pub messages: Vec<Message>,
    pub max_tokens: Option<u32>,
}

pub fn read(path: &Path) -> anyhow::Result<Vec<Prompt>> {
    let prompts = read_text(path).and_then(|text| parse(&text));
    prompts.with_context(|| format!("cannot read the prompts in {}", path.display()))
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    const TOO_LARGE: &str = "the file is larger than 256 MiB";
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() <= MAX_FILE_BYTES, TOO_LARGE);
    let mut bytes = Vec::new();
    let decoder = DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .utf8_passthru(true)
        .build(file);
    decoder.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, TOO_LARGE);
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    text.context("the file is not UTF-8 text; save it as UTF-8")
}

fn parse(text: &str) -> anyhow::Result<Vec<Prompt>> {
    let text = text.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']).map(str::trim));
    let lines = lines.filter(|(_, line)| !line.is_empty());
    let start = text.trim_start();
    let opens_array = start.strip_prefix('[').map(str::trim_start);
    let prompts: anyhow::Result<Vec<_>> =
        if opens_array.is_some_and(|rest| rest.starts_with(['{', '"', ']'])) {
            let items: Vec<Value> = serde_json::from_str(&text)?;
            let read = |(n, item)| from_json(item).with_context(|| format!("item {n}"));
            (1..).zip(items).map(read).collect()
        } else if start.starts_with('{') || lines.clone().any(|(_, line)| is_json_prompt(line)) {
            lines
                .map(|(n, line)| from_line(line).with_context(|| format!("line {n}")))
                .collect()
        } else {
            lines.map(|(_, line)| from_json(line.into())).collect()
        };
    let prompts = prompts?;
    ensure!(!prompts.is_empty(), "the file holds no prompt");
    Ok(prompts)
}

/// Keeps JSON lines below a comment or a title from being sent as if they were text.
fn is_json_prompt(line: &str) -> bool {
    line.starts_with('{') && from_line(line.trim_end_matches(',')).is_ok()
}

fn from_line(line: &str) -> anyhow::Result<Prompt> {
    match serde_json::from_str(line) {
        Ok(value) => from_json(value),
        Err(error) => bail!("not one JSON object (see column {})", error.column()),
    }
}

fn from_json(value: Value) -> anyhow::Result<Prompt> {
    let mut fields = match value {
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key.trim().to_lowercase(), value))
            .collect(),
        other => Map::from_iter([("prompt".into(), other)]),
    };
    fields.retain(|_, value| !value.is_null());
    let messages = match (fields.remove("messages"), fields.remove("prompt")) {
        (Some(Value::Array(turns)), None) if !turns.is_empty() => turns
            .into_iter()
            .map(message)
            .collect::<anyhow::Result<_>>()?,
        (None, Some(Value::String(text))) if !text.trim().is_empty() => vec![Message::user(text)],
        _ => bail!("expected either \"prompt\" with a text or \"messages\" with a list"),
    };
    let max_tokens = fields.get("max_tokens").map(|tokens| {
        let number = tokens
            .as_f64()
            .or_else(|| tokens.as_str()?.trim().parse().ok());
        number
            .filter(|n| n.fract() == 0.0 && (1.0..=f64::from(MAX_TOKENS)).contains(n))
            .map(|n| n as u32)
            .with_context(|| format!("\"max_tokens\" is not a whole number from 1 to {MAX_TOKENS}"))
    });
    Ok(Prompt {
        messages,
        max_tokens: max_tokens.transpose()?,
    })
}

fn message(turn: Value) -> anyhow::Result<Message> {
    match turn {
        Value::Object(fields) if fields.contains_key("role") => Ok(Message(fields)),
        _ => bail!("each of the \"messages\" must be an object with a \"role\""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_bytes(bytes: &[u8]) -> Result<Vec<Prompt>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read(file.path()).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn every_way_of_saving_gives_the_same_prompts() {
        let expected: Vec<_> = ["[a] café", "two"]
            .map(|text| Prompt {
                messages: vec![Message::user(text.into())],
                max_tokens: None,
            })
            .into();
        let utf16 = "\u{feff}[a] café\r\ntwo"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let texts = [
            "[a] café\ntwo\n",
            "\u{feff}\r\n[a] café \r\n\r\ntwo",
            "[a] café\rtwo\r",
            "{\"Prompt\":\"[a] café\",\"max_tokens\":null}\n\n\
             {\"messages\":[{\"role\":\"user\",\"content\":\"two\"}]}",
            "[\n \"[a] café\",\n {\"prompt\": \"two\"}\n]",
        ];
        for bytes in texts.map(Vec::from).into_iter().chain([utf16]) {
            assert_eq!(read_bytes(&bytes).as_ref(), Ok(&expected), "{bytes:?}");
        }
    }

    #[test]
    fn a_bad_file_is_refused_with_the_place_and_the_cause() {
        let cases: [(&[u8], &str); 7] = [
            (b"\n \n", "holds no prompt"),
            (
                b"# Prompts\n{\"prompt\":\"a\"}",
                "line 1: not one JSON object",
            ),
            (b"caf\xe9", "not UTF-8"),
            (
                b"{\"prompt\":\"a\"}\r\n\r\n{\"prompt\":",
                "line 3: not one JSON object",
            ),
            (b"{\"text\":\"a\"}", "line 1: expected either"),
            (
                b"{\"prompt\":\"a\",\"max_tokens\":0}",
                "line 1: \"max_tokens\"",
            ),
            (b"[\"a\", {\"messages\":[1]}]", "item 2: each of"),
        ];
        for (bytes, cause) in cases {
            let error = read_bytes(bytes).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
