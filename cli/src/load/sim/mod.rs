//! A model of a continuous-batching server, in virtual or in real time.

mod chat;
mod engine;
mod real_time;
mod server;
mod virtual_time;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use goodput::{Monitor, RequestHandle, Usage};
use goodput_tail::Admission;
use rand::rngs::ChaCha8Rng;

use self::engine::{Model, Prefill};
pub use self::server::serve;
use super::traffic::{Lengths, MAX_TOKENS};

const MODEL_NAME: &str = "sim";

/// The simulated server: its engines, and the kind of model that they run.
#[derive(Debug, Clone, clap::Args)]
pub struct Simulator {
    #[command(flatten)]
    model: Model,

    /// Write this many tokens of reasoning before each answer: 500, 200..900 or mean=800
    #[arg(long, value_name = "LENGTHS")]
    reasoning_tokens: Option<Lengths>,

    /// Put admission control in front, which refuses requests that could not be on time
    #[arg(long)]
    admit: bool,
}

/// The size of one request, in tokens.
#[derive(Debug, Clone, Copy)]
struct Shape {
    prompt: u32,
    reasoning: u32,
    answer: u32,
}

impl Shape {
    fn output(self) -> u32 {
        self.reasoning + self.answer
    }

    /// How much of the answer a later turn finds in the cache. Reasoning is left out of the history,
    /// so what followed it no longer matches.
    fn cached_answer(self) -> u32 {
        if self.reasoning == 0 { self.answer } else { 0 }
    }

    fn usage(self) -> Usage {
        let usage = Usage::new().input(self.prompt.into());
        let usage = usage.output(self.output().into());
        match self.reasoning {
            0 => usage,
            tokens => usage.reasoning(tokens.into()),
        }
    }
}

impl Simulator {
    /// The size of the next request, or why the server refuses it.
    fn shape(&self, prompt: u64, answer: u64, random: &mut ChaCha8Rng) -> Result<Shape, String> {
        let within_limit = |what, tokens| match u32::try_from(tokens) {
            Ok(tokens @ 1..=MAX_TOKENS) => Ok(tokens),
            _ => Err(format!("{what} must be from 1 to {MAX_TOKENS} tokens")),
        };
        let shape = Shape {
            reasoning: (self.reasoning_tokens).map_or(0, |lengths| lengths.sample(random)),
            prompt: within_limit("the prompt", prompt.max(1))?,
            answer: within_limit("max_tokens", answer)?,
        };
        let needed = u64::from(shape.prompt + shape.output());
        match self.model.kv_tokens {
            Some(room) if needed > room => Err(format!(
                "the prompt and its answer have {needed} tokens, and the KV memory holds {room}"
            )),
            _ => Ok(shape),
        }
    }

    /// The options, for the run's metadata.
    fn settings(&self) -> Vec<(&'static str, String)> {
        let mut settings = self.model.settings();
        let reasoning = self.reasoning_tokens.map(|lengths| lengths.to_string());
        settings.extend(reasoning.map(|lengths| ("reasoning_tokens", lengths)));
        settings.extend(self.admit.then(|| ("admit", "yes".to_owned())));
        settings
    }

    fn admission(&self, monitor: &Monitor) -> Option<Admission> {
        self.admit.then(|| Admission::new(monitor))
    }
}

fn note_stages(request: &RequestHandle, prefill: Prefill) {
    request
        .add_stage("queue", prefill.queue)
        .add_stage("prefill", prefill.took);
}

/// Stands for a word in the prefix cache.
fn id_of(word: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(word)
}
