//! What a whole body came to.

use std::io::{self, Write};

use goodput::wire::{Content, Reader, Reading};
use goodput::{Finish, Outcome};
use serde::Serialize;

use crate::render::harmless;

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    dialect: Option<&'static str>,
    streamed: Option<bool>,
    model: Option<String>,
    pub events: u64,
    pub broken_events: u64,
    pub chunks: u64,
    first_chunk_event: Option<u64>,
    reasoning_chunks: Option<u64>,
    #[serde(skip)]
    has_reasoning: bool,
    input_tokens: Option<u64>,
    cached_tokens: Option<u64>,
    output_tokens: Option<u64>,
    outcome: Option<Outcome>,
    finish: Option<Finish>,
    finish_word: Option<String>,
    generates: Option<bool>,
    error: Option<String>,
}

impl Summary {
    pub fn add(&mut self, reading: &Reading) {
        if reading.tokens > 0 {
            self.chunks += 1;
            self.has_reasoning |= reading.content == Content::Reasoning;
            self.first_chunk_event.get_or_insert(self.events);
        }
        self.events += 1;
        if let Some(usage) = reading.usage {
            // A record keeps no larger count.
            let capped = |count: Option<u64>| count.map(|count| count.min(u32::MAX.into()));
            self.input_tokens = capped(usage.input_tokens).or(self.input_tokens);
            self.cached_tokens = capped(usage.cached_tokens).or(self.cached_tokens);
            self.output_tokens = capped(usage.output_tokens).or(self.output_tokens);
        }
        self.model = self.model.take().or_else(|| reading.model.clone());
        self.finish = reading.finish.or(self.finish);
        self.finish_word = reading.finish_word.clone().or(self.finish_word.take());
        if reading.generates_nothing {
            self.generates = Some(false);
        }
    }

    pub fn conclude(&mut self, reader: &Reader, outcome: Outcome) {
        self.dialect = reader.dialect();
        self.streamed = reader.is_streamed();
        self.reasoning_chunks = reader.reasoning_chunks();
        self.generates = self.generates.or(self.dialect.map(|_| true));
        self.outcome = Some(outcome);
        self.error = reader.error().map(str::to_owned);
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let reported = |tokens: Option<u64>| {
            tokens.map_or("not reported".to_owned(), |tokens| tokens.to_string())
        };
        let dialect = match (self.dialect, self.streamed) {
            (None, _) => "not recognised".to_owned(),
            (Some(name), Some(false)) => format!("{name}, not streamed"),
            (Some(name), _) => format!("{name}, streamed"),
        };
        let chunks = match self.first_chunk_event {
            Some(event) => format!("{}; TTFT ends at event {event}", self.chunks),
            None if self.generates == Some(false) => "0; this call generates nothing".to_owned(),
            None => "0".to_owned(),
        };
        let reasoning = match self.reasoning_chunks {
            Some(0) => None,
            Some(1) => Some("1 chunk before the answer".to_owned()),
            Some(chunks) => Some(format!("{chunks} chunks before the answer")),
            None => self.has_reasoning.then(|| "no answer came".to_owned()),
        };
        let finish = self.finish.map(|finish| match &self.finish_word {
            Some(word) if word != finish.as_str() && self.error.is_none() => {
                format!("{finish}; the server says `{word}`")
            }
            _ => finish.to_string(),
        });
        let cached = self.cached_tokens.filter(|&tokens| tokens > 0);
        let cached = cached
            .map(|tokens| format!(", {tokens} of them cached"))
            .unwrap_or_default();
        let outcome = self.outcome.map(|outcome| match (&self.error, outcome) {
            (Some(error), _) => format!("{outcome}: {error}"),
            (None, Outcome::CutOff) => {
                format!("{outcome}: the body stops before the answer is whole")
            }
            (None, _) => outcome.to_string(),
        });
        let lines = [
            ("dialect", Some(dialect)),
            ("model", self.model.clone()),
            (
                "broken events",
                (self.broken_events > 0).then(|| self.broken_events.to_string()),
            ),
            ("chunks", Some(chunks)),
            ("reasoning", reasoning),
            ("input tokens", Some(reported(self.input_tokens) + &cached)),
            ("output tokens", Some(reported(self.output_tokens))),
            ("finish", finish),
            ("outcome", outcome),
        ];
        if self.events > 0 {
            writeln!(out)?;
        }
        for (label, value) in lines {
            if let Some(value) = value {
                writeln!(out, "{label:<14} {}", harmless(&value))?;
            }
        }
        Ok(())
    }
}
