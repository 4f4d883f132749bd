//! One continuous-batching engine. Pure: time is passed in, as a distance from the start.
//!
//! A request leaves the queue when the batch has a free slot and the step can read more. It gets its
//! first token at the end of the step that finishes its prompt.

use std::collections::VecDeque;
use std::time::Duration;

use super::cache::{Blocks, PrefixCache};
use super::model::Model;

/// What a request asks of the engine.
#[derive(Debug)]
pub struct Job {
    prompt: u32,
    output: u32,
    /// The prompt, and then as much of the output as a later prompt may repeat.
    pub text: Blocks,
}

impl Job {
    /// A job of this many tokens, which shares no prefix with another.
    pub fn new(prompt: u32, output: u32) -> Self {
        Self {
            prompt,
            output,
            text: Blocks::default(),
        }
    }

    fn kv_tokens(&self) -> u64 {
        u64::from(self.prompt) + u64::from(self.output)
    }
}

/// What came before a request's first token.
#[derive(Debug, Clone, Copy)]
pub struct Prefill {
    pub queue: Duration,
    pub took: Duration,
    /// The prompt tokens that the prefix cache had, if there is one.
    pub cached: Option<u32>,
}

/// Whoever waits for an answer.
pub trait Listener {
    /// The prompt has been read. The first token follows at once.
    fn prefilled(&mut self, prefill: Prefill);

    fn token(&mut self);

    /// The last token has been given.
    fn done(self);

    /// Whether nobody waits any longer, so that the slot can be freed.
    fn has_left(&self) -> bool {
        false
    }
}

#[derive(Debug)]
struct Sequence<L> {
    listener: L,
    job: Job,
    unread: u32,
    unwritten: u32,
    cached: Option<u32>,
    arrived: Duration,
    admitted: Duration,
    decoding: bool,
}

#[derive(Debug)]
pub struct Replica<L> {
    waiting: VecDeque<Sequence<L>>,
    batch: Vec<Sequence<L>>,
    cache: Option<PrefixCache>,
}

impl<L: Listener> Replica<L> {
    pub fn new(model: &Model) -> Self {
        Self {
            waiting: VecDeque::new(),
            batch: Vec::new(),
            cache: model.prefix_cache.map(PrefixCache::new),
        }
    }

    pub fn open_requests(&self) -> usize {
        self.waiting.len() + self.batch.len()
    }

    pub fn enqueue(&mut self, now: Duration, job: Job, listener: L) {
        self.waiting.push_back(Sequence {
            listener,
            unread: job.prompt,
            unwritten: job.output,
            job,
            cached: None,
            arrived: now,
            admitted: now,
            decoding: false,
        });
    }

    /// Fills the batch, first come first served, and gives the length of the step, if there is
    /// any work. A request leaves the queue when there is a slot, prefill budget and KV memory.
    pub fn begin_step(&mut self, now: Duration, model: &Model) -> Option<Duration> {
        self.batch.retain(|sequence| !sequence.listener.has_left());
        let budget = model.prefill_budget();
        let (mut decoding, mut prefill, mut kv_tokens) = (0, 0, 0);
        for sequence in &mut self.batch {
            decoding += u32::from(sequence.decoding);
            prefill += sequence.read_prompt(budget - prefill);
            kv_tokens += sequence.job.kv_tokens();
        }
        while prefill < budget && self.batch.len() < model.cap as usize {
            let Some(mut sequence) = self.waiting.pop_front() else {
                break;
            };
            if sequence.listener.has_left() {
                continue;
            }
            kv_tokens += sequence.job.kv_tokens();
            if model.kv_tokens.is_some_and(|room| kv_tokens > room) && !self.batch.is_empty() {
                self.waiting.push_front(sequence);
                break;
            }
            sequence.admit(now, self.cache.as_ref());
            prefill += sequence.read_prompt(budget - prefill);
            self.batch.push(sequence);
        }
        (!self.batch.is_empty()).then(|| model.step(decoding, prefill))
    }

    /// Gives a token to every sequence whose prompt has been read, and counts those that ended.
    pub fn end_step(&mut self, now: Duration) -> usize {
        self.batch
            .extract_if(.., |sequence| sequence.write_token(now, &mut self.cache))
            .map(|sequence| sequence.listener.done())
            .count()
    }
}

impl<L: Listener> Sequence<L> {
    fn admit(&mut self, now: Duration, cache: Option<&PrefixCache>) {
        self.admitted = now;
        self.cached = cache.map(|cache| cache.find(&self.job.text, self.job.prompt));
        self.unread -= self.cached.unwrap_or(0);
    }

    fn read_prompt(&mut self, budget: u32) -> u32 {
        let read = self.unread.min(budget);
        self.unread -= read;
        read
    }

    /// Returns whether the answer is now whole.
    fn write_token(&mut self, now: Duration, cache: &mut Option<PrefixCache>) -> bool {
        if self.unread > 0 {
            return false;
        }
        if !self.decoding {
            self.decoding = true;
            self.keep(self.job.prompt, cache);
            self.listener.prefilled(Prefill {
                queue: self.admitted - self.arrived,
                took: now - self.admitted,
                cached: self.cached,
            });
        }
        self.listener.token();
        self.unwritten = self.unwritten.saturating_sub(1);
        if self.unwritten == 0 {
            self.keep(u32::MAX, cache);
        }
        self.unwritten == 0
    }

    fn keep(&self, tokens: u32, cache: &mut Option<PrefixCache>) {
        if let Some(cache) = cache {
            cache.keep(&self.job.text, tokens);
        }
    }
}
