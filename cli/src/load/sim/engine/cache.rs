//! The prefix cache, in blocks of 16 tokens as vLLM has it.
//!
//! It forgets the least recently used blocks.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

const BLOCK_TOKENS: u32 = 16;

/// Names each whole block of a text by all that comes before its end, so that two texts share
/// names just as far as they share a prefix.
#[derive(Debug, Clone, Default)]
pub struct Blocks {
    names: Vec<u64>,
    tokens: u64,
    /// Stands for all of the text so far.
    chain: u64,
}

impl Blocks {
    /// Appends the first `tokens` tokens of the text that `id` stands for.
    pub fn push(&mut self, id: u64, tokens: u32) {
        let start = combine(self.chain, id);
        self.tokens += u64::from(tokens);
        let completed = self.names.len() as u64..self.tokens / u64::from(BLOCK_TOKENS);
        self.names
            .extend(completed.map(|index| combine(start, index)));
        self.chain = combine(!start, self.tokens);
    }

    fn within(&self, tokens: u32) -> &[u64] {
        &self.names[..self.names.len().min((tokens / BLOCK_TOKENS) as usize)]
    }
}

fn combine(left: u64, right: u64) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((left, right))
}

/// Forgets the blocks that were used longest ago.
#[derive(Debug)]
pub struct PrefixCache {
    capacity: usize,
    last_use: HashMap<u64, u64>,
    by_last_use: BTreeMap<u64, u64>,
    uses: u64,
}

impl PrefixCache {
    pub fn new(tokens: u64) -> Self {
        Self {
            capacity: (tokens / u64::from(BLOCK_TOKENS)) as usize,
            last_use: HashMap::new(),
            by_last_use: BTreeMap::new(),
            uses: 0,
        }
    }

    /// How many tokens of a prompt need not be read. The last must be, to give the first output.
    pub fn find(&self, text: &Blocks, prompt_tokens: u32) -> u32 {
        let blocks = text.within(prompt_tokens.saturating_sub(1)).iter();
        let found = blocks.take_while(|name| self.last_use.contains_key(name));
        found.count() as u32 * BLOCK_TOKENS
    }

    /// Keeps the first `tokens` of the text. Its end is forgotten before its beginning.
    pub fn keep(&mut self, text: &Blocks, tokens: u32) {
        for &name in text.within(tokens).iter().rev() {
            self.uses += 1;
            if let Some(earlier) = self.last_use.insert(name, self.uses) {
                self.by_last_use.remove(&earlier);
            }
            self.by_last_use.insert(self.uses, name);
            if self.last_use.len() > self.capacity
                && let Some((_, oldest)) = self.by_last_use.pop_first()
            {
                self.last_use.remove(&oldest);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(passages: &[(u64, u32)]) -> Blocks {
        let mut blocks = Blocks::default();
        for &(id, tokens) in passages {
            blocks.push(id, tokens);
        }
        blocks
    }

    #[test]
    fn only_whole_blocks_of_a_shared_prefix_are_found() {
        let mut cache = PrefixCache::new(1000);
        cache.keep(&text(&[(1, 40), (2, 56)]), 96);
        assert_eq!(cache.find(&text(&[(1, 40), (3, 56)]), 96), 32);
        assert_eq!(cache.find(&text(&[(3, 40), (2, 56)]), 96), 0);
        assert_eq!(cache.find(&text(&[(1, 40), (2, 56), (4, 9)]), 105), 96);
        assert_eq!(cache.find(&text(&[(1, 40), (2, 56)]), 96), 80);
    }

    #[test]
    fn a_full_cache_forgets_the_end_of_the_oldest_text() {
        let (old, new) = (text(&[(1, 64)]), text(&[(2, 48)]));
        let mut cache = PrefixCache::new(80);
        cache.keep(&old, 64);
        cache.keep(&new, 48);
        assert_eq!((cache.find(&old, 99), cache.find(&new, 99)), (32, 48));
    }
}
