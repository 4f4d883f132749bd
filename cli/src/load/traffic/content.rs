//! The options that say what is asked, and how long the answers are.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;

use super::lengths::{Lengths, parse_tokens};
use super::mix::{self, Part};
use super::prompt_file::PromptFile;
use crate::args::parse;

const USUAL_OUTPUT: Lengths = Lengths::around(220);
const USUAL_LONG_TOKENS: u32 = 16_000;
const USUAL_SYSTEM_TOKENS: u32 = 1000;
const MAX_TURNS: u32 = 1000;
const CONVERSATIONS: &str = "Conversations and shared prefixes";

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Prompts and answers")]
pub struct Content {
    /// Prompt lengths: 512 (fixed), 300..1700 (uniform) or mean=800[,sigma=0.6] (log-normal)
    #[arg(long, value_name = "LENGTHS", default_value = "300..1700")]
    pub prompt_tokens: Lengths,

    /// Answer lengths, written the same way and sent as max_tokens [default: mean=220]
    #[arg(long, value_name = "LENGTHS")]
    pub output_tokens: Option<Lengths>,

    /// The share of requests that have a long prompt, such as 5%
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = parse::share)]
    pub(super) long_share: f64,

    /// The length of a long prompt
    #[arg(long, value_name = "N", default_value_t = USUAL_LONG_TOKENS, value_parser = parse_tokens)]
    pub(super) long_tokens: u32,

    /// Send these in place of synthetic prompts: lines of text or of JSON, or a ShareGPT file
    #[arg(long, value_name = "FILE",
          conflicts_with_all = ["prompt_tokens", "long_share", "long_tokens"])]
    pub(super) prompts: Option<PathBuf>,

    /// One class of a mix, with its share and any lengths of its own; repeat it for each class:
    /// batch=20%,prompt-tokens=8000,output-tokens=mean=900,turns=1
    #[arg(long, value_name = "CLASS=SHARE,...", conflicts_with = "class")]
    pub mix: Vec<Part>,

    /// Make conversations of N turns; the rate and the duration then say when those begin
    #[arg(long, value_name = "N", help_heading = CONVERSATIONS, value_parser = parse_turns)]
    pub(super) turns: Option<u32>,

    /// How long a user waits after an answer before the next turn
    #[arg(long, value_name = "TIME", help_heading = CONVERSATIONS, default_value = "0s",
          value_parser = parse::time)]
    pub(super) turn_pause: std::time::Duration,

    /// Open each conversation with one of N shared system prompts
    #[arg(long, value_name = "N", help_heading = CONVERSATIONS, value_parser = parse::count)]
    system_prompts: Option<u32>,

    /// The length of a shared system prompt, on top of --prompt-tokens; without
    /// --system-prompts there is one [default: 1000]
    #[arg(long, value_name = "N", help_heading = CONVERSATIONS, value_parser = parse_tokens)]
    system_tokens: Option<u32>,

    /// What `--prompts` holds, once it has been read.
    #[arg(skip)]
    pub file: Option<Arc<PromptFile>>,
}

pub(super) fn parse_turns(text: &str) -> Result<u32, String> {
    match text.trim().parse() {
        Ok(turns @ 1..=MAX_TURNS) => Ok(turns),
        _ => Err(format!(
            "`{text}` is not a whole number from 1 to {MAX_TURNS}"
        )),
    }
}

impl Content {
    pub(super) fn read_prompts(&mut self) -> anyhow::Result<Vec<String>> {
        let Some(path) = &self.prompts else {
            return Ok(Vec::new());
        };
        let file = self.file.insert(Arc::new(PromptFile::read(path)?));
        Ok(file.warnings())
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.prompts.is_none() || self.mix.iter().all(|part| part.prompt_tokens.is_none()),
            "--prompts has its own lengths, so a class of --mix cannot set prompt-tokens"
        );
        ensure!(
            self.turn_pause.is_zero() || self.has_conversations(),
            "--turn-pause needs conversations: give --turns, or a ShareGPT file as --prompts"
        );
        mix::check(&self.mix)
    }

    pub(super) fn warning(&self) -> Option<String> {
        (self.long_tokens != USUAL_LONG_TOKENS && self.long_share == 0.0)
            .then(|| "No prompt has the length of --long-tokens: give --long-share too.".into())
    }

    pub fn output_lengths(&self) -> Lengths {
        self.output_tokens.unwrap_or(USUAL_OUTPUT)
    }

    /// The number of shared system prompts and their length, if there are any.
    pub(super) fn system(&self) -> Option<(u32, u32)> {
        self.system_prompts.or(self.system_tokens)?;
        Some((
            self.system_prompts.unwrap_or(1),
            self.system_tokens.unwrap_or(USUAL_SYSTEM_TOKENS),
        ))
    }

    /// Whether any conversation has more than one turn.
    pub fn has_conversations(&self) -> bool {
        self.mean_turns() > 1.0
    }

    /// How long after its first request a conversation's last one comes, on average, if each
    /// request is open for `seconds`.
    pub fn conversation_seconds(&self, seconds: f64) -> f64 {
        (self.mean_turns() - 1.0) * (seconds + self.turn_pause.as_secs_f64())
    }

    pub(super) fn mean_turns(&self) -> f64 {
        let mean = |turns: Option<u32>| match &self.file {
            Some(file) if file.has_conversations() => file.mean_turns(turns),
            _ => turns.unwrap_or(1).into(),
        };
        if self.mix.is_empty() {
            return mean(self.turns);
        }
        let weighted = |part: &Part| part.weight * mean(part.turns.or(self.turns));
        self.mix.iter().map(weighted).sum::<f64>() / mix::total_weight(&self.mix)
    }

    pub(super) fn facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = match &self.file {
            Some(file) => vec![("prompts", format!("{} from a file", file.entries.len()))],
            None => self.prompt_facts(),
        };
        let mut prompts = self.file.iter().flat_map(|file| file.prompts());
        let is_recorded = prompts.any(|it| it.max_tokens.or(it.recorded_answer_tokens).is_some());
        let lengths = match self.output_tokens {
            None if is_recorded => "as in the file".into(),
            _ => self.output_lengths().to_string(),
        };
        facts.push(("output_tokens", lengths));
        if !self.mix.is_empty() {
            let parts: Vec<_> = self.mix.iter().map(Part::to_string).collect();
            facts.push(("mix", parts.join(" ")));
        }
        facts.extend(self.turns.map(|turns| ("turns", turns.to_string())));
        if self.has_conversations() {
            let pause = humantime::format_duration(self.turn_pause);
            facts.push(("turn_pause", pause.to_string()));
        }
        if let Some((count, tokens)) = self.system() {
            facts.push(("system_prompts", count.to_string()));
            facts.push(("system_tokens", tokens.to_string()));
        }
        facts
    }

    /// The options that decide the lengths of synthetic prompts.
    pub fn prompt_facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = vec![("prompt_tokens", self.prompt_tokens.to_string())];
        if self.long_share > 0.0 {
            facts.push(("long_share", self.long_share.to_string()));
            facts.push(("long_tokens", self.long_tokens.to_string()));
        }
        facts
    }
}
