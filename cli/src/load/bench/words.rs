//! The text of synthetic prompts.

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};
use sha2::{Digest, Sha256};

use crate::load::Traffic;
use crate::load::traffic::Passage;

/// Common words, so that each is one token, with its leading space, in the usual vocabularies.
const WORDS: [&str; 64] = [
    "air", "answer", "area", "back", "bird", "blue", "boat", "book", "bring", "build", "call",
    "city", "close", "cold", "day", "door", "early", "earth", "face", "field", "find", "fire",
    "food", "game", "give", "green", "hand", "hear", "high", "home", "horse", "keep", "land",
    "large", "learn", "light", "line", "long", "make", "money", "music", "name", "night", "open",
    "paper", "place", "plant", "rain", "read", "river", "road", "room", "school", "sea", "small",
    "sound", "stone", "story", "table", "time", "town", "tree", "water", "word",
];

/// A passage's words follow from its id alone.
pub fn text_of(passages: &[Passage]) -> String {
    let tokens: usize = passages.iter().map(|each| each.tokens as usize).sum();
    let mut text = String::with_capacity(tokens * 6);
    for passage in passages {
        let mut random = ChaCha8Rng::seed_from_u64(passage.id);
        let choices = std::iter::repeat_with(|| random.next_u64()).flat_map(u64::to_le_bytes);
        for choice in choices.take(passage.tokens as usize) {
            text.push_str(WORDS[usize::from(choice) % WORDS.len()]);
            text.push(' ');
        }
    }
    text.pop();
    text
}

/// Names the set that a run's prompts are drawn from, whatever the seed: a file's prompts, or the
/// words and their lengths.
pub fn set_hash(traffic: &Traffic) -> anyhow::Result<String> {
    let mut hash = Sha256::new();
    let words = WORDS.as_slice();
    match (&traffic.content.file, traffic.replay.totals()) {
        (Some(file), _) => serde_json::to_writer(&mut hash, &Vec::from_iter(file.prompts())),
        (None, Some(totals)) => serde_json::to_writer(&mut hash, &(words, totals)),
        (None, None) => serde_json::to_writer(&mut hash, &(words, traffic.content.prompt_facts())),
    }?;
    let start = &hash.finalize()[..8];
    Ok(start.iter().map(|byte| format!("{byte:02x}")).collect())
}
