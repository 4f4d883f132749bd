//! Picks a few settings out of a request's JSON as it passes, keeping none of the rest.

use super::framing::StringScanner;
use super::json::unescape;

/// Longer than any key of interest, and than a model name once it is cut to a label.
const MAX_TOKEN_BYTES: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Setting {
    /// The object has opened.
    Start,
    Model(String),
    Stream(bool),
    TokenCap(u64),
    Choices(u64),
    /// The object has closed: there are no more.
    End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Key {
    #[default]
    Other,
    Model,
    Stream,
    TokenCap,
    Choices,
    /// An object that holds the token cap, in the formats of Gemini, Ollama, TGI, Bedrock and SGLang.
    Options,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RequestScanner {
    depth: usize,
    in_options: bool,
    /// The key whose value comes next; `None` where a key comes next.
    key: Option<Key>,
    string: Option<StringScanner>,
    /// The start of the current string, number or keyword, if it matters.
    token: Vec<u8>,
    /// The object has closed, or the body has proved not to be one.
    is_done: bool,
}

impl RequestScanner {
    pub(crate) fn read(&mut self, mut bytes: &[u8], found: &mut impl FnMut(Setting)) {
        while !self.is_done {
            if let Some(string) = &mut self.string {
                let rest = string.skip(bytes);
                let with_quote = rest.map_or(0, |rest| rest.len() + 1);
                self.keep(bytes.get(..bytes.len() - with_quote).unwrap_or_default());
                let Some(rest) = rest else { return };
                (bytes, self.string) = (rest, None);
                self.end_string(found);
            }
            let Some((&byte, rest)) = bytes.split_first() else {
                return;
            };
            bytes = rest;
            self.read_outside_string(byte, found);
        }
    }

    /// Ignores whatever else comes.
    pub(crate) fn stop(&mut self) {
        self.is_done = true;
    }

    fn read_outside_string(&mut self, byte: u8, found: &mut impl FnMut(Setting)) {
        match (byte, self.depth) {
            (b' ' | b'\t' | b'\r' | b'\n', _) | (0xef | 0xbb | 0xbf, 0) | (b':', 1..) => {}
            (b'{', _) | (b'[', 1..) => {
                match self.depth {
                    0 => found(Setting::Start),
                    1 => self.in_options = byte == b'{' && self.key == Some(Key::Options),
                    _ => {}
                }
                self.depth += 1;
                self.key = None;
            }
            (_, 0) => self.is_done = true,
            (b'"', _) => self.string = Some(StringScanner::default()),
            (b',', _) => self.end_value(found),
            (b'}' | b']', _) => {
                self.end_value(found);
                self.depth -= 1;
                if self.depth == 0 {
                    self.is_done = true;
                    found(Setting::End);
                }
            }
            _ => self.keep(&[byte]),
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        let at_level_of_settings = self.depth == 1 || (self.depth == 2 && self.in_options);
        if at_level_of_settings && self.key != Some(Key::Other) {
            let room = MAX_TOKEN_BYTES.saturating_sub(self.token.len());
            self.token
                .extend_from_slice(bytes.get(..room).unwrap_or(bytes));
        }
    }

    fn end_string(&mut self, found: &mut impl FnMut(Setting)) {
        if self.key == Some(Key::Model) && !self.token.is_empty() {
            found(Setting::Model(unescape(&self.token).into_owned()));
        }
        self.key = Some(match (self.key, self.depth, self.token.as_slice()) {
            (None, 1, b"model") => Key::Model,
            (None, 1, b"stream") => Key::Stream,
            (None, 1 | 2, b"n") | (None, 2, b"candidateCount" | b"candidate_count") => Key::Choices,
            (
                None,
                1,
                b"max_tokens" | b"max_completion_tokens" | b"max_output_tokens" | b"n_predict",
            )
            | (
                None,
                2,
                b"maxOutputTokens" | b"max_output_tokens" | b"num_predict" | b"max_new_tokens"
                | b"maxTokens",
            ) => Key::TokenCap,
            (
                None,
                1,
                b"generationConfig" | b"generation_config" | b"options" | b"parameters"
                | b"inferenceConfig" | b"sampling_params",
            ) => Key::Options,
            _ => Key::Other,
        });
        self.token.clear();
    }

    fn end_value(&mut self, found: &mut impl FnMut(Setting)) {
        let token = str::from_utf8(&self.token).unwrap_or_default();
        let count = || token.parse().ok().filter(|&count| count > 0);
        let setting = match self.key.take() {
            Some(Key::Stream) => token.parse().ok().map(Setting::Stream),
            Some(Key::TokenCap) => count().map(Setting::TokenCap),
            Some(Key::Choices) => count().map(Setting::Choices),
            _ => None,
        };
        setting.into_iter().for_each(found);
        self.token.clear();
    }
}
