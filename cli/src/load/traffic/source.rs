//! Draws the conversations of a run that is not a trace's.

use std::sync::Arc;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::content::Content;
use super::conversation::{Conversation, Passage, Question, Text};
use super::mix::{self, Part};
use super::prompt_file::{Prompt, PromptFile};
use super::{Purpose, random};

/// Gives out the ids of one run's passages.
///
/// The seed does not decide them. If a run had the words of an earlier one, the server's prefix
/// cache would make it look faster than it is.
#[derive(Debug)]
pub struct PassageIds {
    salt: u64,
}

impl PassageIds {
    pub fn fresh() -> Self {
        Self {
            salt: rand::random(),
        }
    }

    /// A passage that no other request has.
    pub fn unique(&self, tokens: u32) -> Passage {
        self.shared(rand::random(), tokens)
    }

    /// The passage that `number` stands for throughout the run.
    pub fn shared(&self, number: u64, tokens: u32) -> Passage {
        let id = self.salt ^ number;
        Passage { id, tokens }
    }
}

#[derive(Debug)]
pub struct Source<'a> {
    content: &'a Content,
    ids: PassageIds,
    /// The file's entries, in seeded order.
    entries: Vec<&'a [Arc<Prompt>]>,
    pub entries_used: usize,
    classes: ChaCha8Rng,
    systems: ChaCha8Rng,
    prompts: ChaCha8Rng,
    outputs: ChaCha8Rng,
    long: ChaCha8Rng,
}

impl<'a> Source<'a> {
    /// It goes on in the prompt file after the entries that earlier runs have used.
    pub fn new(content: &'a Content, seed: u64, entries_used: usize) -> Self {
        let entries = content.file.iter().flat_map(|file| &file.entries);
        let mut entries: Vec<_> = entries.map(Vec::as_slice).collect();
        entries.shuffle(&mut random(seed, Purpose::PromptOrder));
        Self {
            content,
            ids: PassageIds::fresh(),
            entries,
            entries_used,
            classes: random(seed, Purpose::Classes),
            systems: random(seed, Purpose::SystemPrompts),
            prompts: random(seed, Purpose::PromptLengths),
            outputs: random(seed, Purpose::OutputLengths),
            long: random(seed, Purpose::LongPrompts),
        }
    }

    pub fn draw(&mut self) -> Conversation {
        let content = self.content;
        let part = mix::choose(&content.mix, &mut self.classes);
        let turns = part.and_then(|part| part.turns).or(content.turns);
        let questions = match &content.file {
            Some(file) => {
                let prompts = self.next_prompts(file, turns).into_iter();
                prompts.map(|prompt| self.written(prompt, part)).collect()
            }
            None => (0..turns.unwrap_or(1))
                .map(|_| self.synthetic(part))
                .collect(),
        };
        let system = content.system().map(|(count, tokens)| {
            let number = self.systems.random_range(0..count);
            self.ids.shared(number.into(), tokens)
        });
        Conversation {
            class: part.map(|part| Arc::clone(&part.class)),
            streamed: None,
            system,
            questions,
        }
    }

    /// A file's own conversations are cut to `turns`, and its lone prompts are joined into as many.
    fn next_prompts(&mut self, file: &PromptFile, turns: Option<u32>) -> Vec<&'a Arc<Prompt>> {
        let turns = turns.map(|turns| turns as usize);
        let joined = turns.filter(|_| !file.has_conversations()).unwrap_or(1);
        let first = self.entries_used;
        self.entries_used += joined;
        (first..self.entries_used)
            .flat_map(|index| self.entries[index % self.entries.len()])
            .take(turns.unwrap_or(usize::MAX))
            .collect()
    }

    fn written(&mut self, prompt: &Arc<Prompt>, part: Option<&Part>) -> Question {
        let content = self.content;
        let drawn = self.answer_tokens(part);
        let given = part.and_then(|part| part.output_tokens);
        let is_given = given.or(content.output_tokens).is_some();
        let in_file = prompt.max_tokens.or(prompt.recorded_answer_tokens);
        Question {
            text: Text::Written(Arc::clone(prompt)),
            answer_tokens: in_file.filter(|_| !is_given).unwrap_or(drawn),
        }
    }

    fn synthetic(&mut self, part: Option<&Part>) -> Question {
        let content = self.content;
        let lengths = part.and_then(|part| part.prompt_tokens);
        let usual = (lengths.unwrap_or(content.prompt_tokens)).sample(&mut self.prompts);
        let is_long = self.long.random::<f64>() < content.long_share;
        let tokens = if is_long { content.long_tokens } else { usual };
        Question {
            text: Text::Synthetic(vec![self.ids.unique(tokens)]),
            answer_tokens: self.answer_tokens(part),
        }
    }

    fn answer_tokens(&mut self, part: Option<&Part>) -> u32 {
        let lengths = part.and_then(|part| part.output_tokens);
        (lengths.unwrap_or(self.content.output_lengths())).sample(&mut self.outputs)
    }
}
