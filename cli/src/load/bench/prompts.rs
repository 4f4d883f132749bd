//! The text that is sent: seeded words, or the prompts of a file.

use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use sha2::{Digest, Sha256};

use super::prompt_file::{Message, Prompt};
use crate::load::{Purpose, Shapes, Traffic};

/// Common words, so that each is one token, with its leading space, in the usual vocabularies.
const WORDS: [&str; 64] = [
    "air", "answer", "area", "back", "bird", "blue", "boat", "book", "bring", "build", "call",
    "city", "close", "cold", "day", "door", "early", "earth", "face", "field", "find", "fire",
    "food", "game", "give", "green", "hand", "hear", "high", "home", "horse", "keep", "land",
    "large", "learn", "light", "line", "long", "make", "money", "music", "name", "night", "open",
    "paper", "place", "plant", "rain", "read", "river", "road", "room", "school", "sea", "small",
    "sound", "stone", "story", "table", "time", "town", "tree", "water", "word",
];

/// What the earlier runs of a sweep or a search have used up.
#[derive(Debug, Default, Clone, Copy)]
pub struct Used {
    pub runs: u64,
    pub prompts: usize,
}

/// The prompts of one run.
#[derive(Debug)]
pub struct Prompts<'a> {
    shapes: Shapes,
    random: ChaCha8Rng,
    /// Empty when the prompts are synthetic.
    file: Vec<&'a Prompt>,
    sent: usize,
}

impl<'a> Prompts<'a> {
    /// Each run has other words, or goes on in the file where the last one stopped. The server's
    /// prefix cache would otherwise make every run after the first look faster than it is.
    pub fn new(traffic: &Traffic, file: &'a [Prompt], used: Used) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(traffic.random(Purpose::PromptText).next_u64());
        let mut file: Vec<_> = file.iter().collect();
        file.shuffle(&mut random);
        random.set_stream(used.runs);
        Self {
            shapes: traffic.shapes(),
            random,
            file,
            sent: used.prompts,
        }
    }

    /// The next conversation, and the most tokens that its answer may have.
    pub fn draw(&mut self) -> (Vec<Message>, u32) {
        let shape = self.shapes.draw();
        let from_file = self
            .sent
            .checked_rem(self.file.len())
            .map(|index| self.file[index]);
        self.sent += 1;
        if let Some(prompt) = from_file {
            return (
                prompt.messages.clone(),
                prompt.max_tokens.unwrap_or(shape.output),
            );
        }
        let mut text = String::with_capacity(shape.prompt as usize * 6);
        for word in (0..shape.prompt).filter_map(|_| WORDS.choose(&mut self.random)) {
            text.push_str(word);
            text.push(' ');
        }
        text.pop();
        (vec![Message::user(text)], shape.output)
    }
}

/// Names the set that a run's prompts are drawn from, whatever the seed: a file's prompts, or the
/// words and their lengths.
pub fn set_hash(traffic: &Traffic, file: &[Prompt]) -> String {
    let description = match file {
        [] => serde_json::json!([WORDS.as_slice(), traffic.prompt_facts()]).to_string(),
        prompts => serde_json::to_string(prompts).unwrap_or_default(),
    };
    Sha256::digest(description)[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
