//! Reads `--prompts FILE`: one prompt a line, as plain text or as JSON, or one JSON array.

mod prompt;
mod sharegpt;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub use self::prompt::{LIMIT_FIELDS, Message, Prompt, texts_of};
use crate::input::{describe_json_error, is_trace, read_text};
use crate::render::format::counted;

/// The usual ShareGPT file has 670 MB.
const MAX_FILE_MIB: u64 = 1024;
/// How much of a file tells whether it is a trace.
const HEAD_BYTES: usize = 64 << 10;

/// The prompts of one line or item: one, or a conversation's.
type Entry = Vec<Arc<Prompt>>;

#[derive(Debug, PartialEq)]
pub struct PromptFile {
    /// At least one, and none is empty.
    pub entries: Vec<Entry>,
    /// For each number of turns from 1, how many entries have at least that many.
    reaching_turn: Vec<usize>,
    without_a_question: u64,
}

impl PromptFile {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let file = read_text(path, MAX_FILE_MIB).and_then(|text| Self::new(parse(&text)?));
        file.with_context(|| format!("cannot read the prompts in {}", path.display()))
    }

    fn new(mut entries: Vec<Entry>) -> anyhow::Result<Self> {
        let all = entries.len();
        entries.retain(|entry| !entry.is_empty());
        let longest = entries.iter().map(Vec::len).max();
        let mut reaching_turn = vec![0; longest.context("the file holds no prompt")?];
        for entry in &entries {
            (reaching_turn.iter_mut().take(entry.len())).for_each(|count| *count += 1);
        }
        Ok(Self {
            without_a_question: (all - entries.len()) as u64,
            entries,
            reaching_turn,
        })
    }

    pub fn prompts(&self) -> impl Iterator<Item = &Prompt> {
        self.entries.iter().flatten().map(AsRef::as_ref)
    }

    pub fn has_conversations(&self) -> bool {
        self.reaching_turn.len() > 1
    }

    /// Of the entries, once they are cut to `most` turns.
    pub fn mean_turns(&self, most: Option<u32>) -> f64 {
        let most = most.map_or(usize::MAX, |most| most as usize);
        self.reaching_turn.iter().take(most).sum::<usize>() as f64 / self.entries.len() as f64
    }

    pub fn warnings(&self) -> Vec<String> {
        let left_out = counted(self.without_a_question, "conversation");
        let warning = format!("Left out of --prompts: {left_out} in which the user says nothing.");
        Vec::from_iter((self.without_a_question > 0).then_some(warning))
    }
}

fn parse(text: &str) -> anyhow::Result<Vec<Entry>> {
    let start = text.trim_start();
    let opens_array = start.strip_prefix('[').map(str::trim_start);
    let has_json_prompts = || lines(text).any(|(_, line)| is_json_prompt(line));
    let head = &text.as_bytes()[..text.len().min(HEAD_BYTES)];
    ensure!(
        !is_trace(head) || has_json_prompts(),
        "this is a trace, with times and lengths but no text: replay it with --trace"
    );
    if opens_array.is_some_and(|rest| rest.starts_with(['{', '"', ']'])) {
        let items: Vec<&RawValue> = serde_json::from_str(text)?;
        let read = |(n, item): (usize, &RawValue)| {
            from_json(serde_json::from_str(item.get())?).with_context(|| format!("item {n}"))
        };
        (1..).zip(items).map(read).collect()
    } else if start.starts_with('{') || has_json_prompts() {
        let read = |(n, line)| from_line(line).with_context(|| format!("line {n}"));
        lines(text).map(read).collect()
    } else {
        ensure!(
            !lines(text).next().is_some_and(|(_, line)| is_header(line)),
            "this is a table, whose rows would be sent as text: save one prompt a line, \
             as plain text or as JSON"
        );
        let read = |(_, line): (_, &str)| from_json(line.into());
        lines(text).map(read).collect()
    }
}

/// The lines that are not blank, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    (1..)
        .zip(lines.map(str::trim))
        .filter(|(_, line)| !line.is_empty())
}

fn is_header(line: &str) -> bool {
    const NAMES: [&str; 7] = [
        "id",
        "prompt",
        "question",
        "query",
        "instruction",
        "input",
        "text",
    ];
    let mut cells = line
        .split([',', ';', '\t'])
        .map(|it| it.trim_matches([' ', '"']));
    let is_name = |cell: &str| NAMES.contains(&cell.to_lowercase().trim_end_matches('s'));
    // A sentence may list one of the others between commas.
    let may_be_sentence = line.ends_with(['.', '?', '!', ':']);
    cells.any(|cell| cell.eq_ignore_ascii_case("prompt") || (is_name(cell) && !may_be_sentence))
}

/// Keeps JSON below a comment, a title or a fence from being sent as if it were text.
fn is_json_prompt(line: &str) -> bool {
    let keys = ["\"prompt\":", "\"messages\":", "\"conversations\":"];
    let inside = line.trim_start_matches(['[', '{', ' ']);
    let item = line.trim_matches(['[', ']', ',', ' ']);
    keys.iter().any(|key| inside.starts_with(key))
        || (item.starts_with('{') && from_line(item).is_ok())
}

fn from_line(line: &str) -> anyhow::Result<Entry> {
    match serde_json::from_str(line) {
        Ok(value) => from_json(value),
        Err(error) => bail!("not one JSON object: {}", describe_json_error(&error)),
    }
}

fn from_json(value: Value) -> anyhow::Result<Entry> {
    let mut fields = match value {
        Value::Object(fields) => lower_case(fields)?,
        other => Map::from_iter([("prompt".into(), other)]),
    };
    let prompts = match sharegpt::take_turns(&mut fields) {
        Some(turns) => sharegpt::prompts(turns, fields)?,
        None => vec![Prompt::from_fields(fields)?],
    };
    Ok(prompts.into_iter().map(Arc::new).collect())
}

/// The fields that have a value, named as the APIs name theirs.
fn lower_case(fields: Map<String, Value>) -> anyhow::Result<Map<String, Value>> {
    let mut lowered = Map::new();
    for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        let earlier = lowered.insert(key.trim().to_lowercase(), value);
        ensure!(earlier.is_none(), "{key:?} is given twice");
    }
    Ok(lowered)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_bytes(bytes: &[u8]) -> Result<PromptFile, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        PromptFile::read(file.path()).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn every_way_of_saving_gives_the_same_prompts() {
        let expected = ["[a] café", "two"]
            .map(|text| vec![Arc::new(Prompt::of(vec![Message::new("user", text)]))]);
        let expected = PromptFile::new(expected.into()).unwrap();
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
        let cases: [(&[u8], &str); 17] = [
            (
                b"```json\n[\n {\n  \"conversations\": []\n }\n]\n```",
                "line 1: not one JSON object",
            ),
            (
                b"TIMESTAMP,ContextTokens,GeneratedTokens\r\n2023-11-16 18:17:03.97,4808,10",
                "--trace",
            ),
            (
                br#"{"timestamp":0,"input_length":9,"output_length":5,"hash_ids":[0]}"#,
                "--trace",
            ),
            (b"id;Prompt\n1;Why?", "this is a table"),
            (b"prompt\nWhy?", "this is a table"),
            (b"id,prompt,correct?\n1,Why?,yes", "this is a table"),
            (b"No.,Questions\n1,Why?", "this is a table"),
            (br#"{"prompt":"a","Seed":1,"seed":2}"#, "given twice"),
            (
                br#"{"prompt":"a","max_tokens":5,"max_completion_tokens":6}"#,
                "only one of",
            ),
            (
                br#"[{"conversations":[{"from":"observation","value":"a"}]}]"#,
                "item 1: a turn from \"observation\"",
            ),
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
