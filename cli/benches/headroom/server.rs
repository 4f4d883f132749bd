//! The engine of `goodput sim` with a step of any shape. Times are in seconds.

use std::collections::{BTreeMap, VecDeque};

const PROMPT_TOKENS_A_STEP: u32 = 2048;

#[derive(Clone, Copy)]
pub struct Model {
    pub cap: usize,
    /// The milliseconds of a step, from the sequences that decode and the prompt tokens.
    pub step: fn(f64, f64) -> f64,
}

/// That of `goodput sim`.
pub fn straight_step(sequences: f64, prompt: f64) -> f64 {
    (6.0 + 0.25 * sequences).max(2.0 + 0.02 * prompt)
}

/// Nearly flat up to 32 sequences, where arithmetic takes over from memory.
pub fn knee_step(sequences: f64, prompt: f64) -> f64 {
    (9.0 + 0.05 * sequences).max(sequences / 3.0) + 0.02 * prompt
}

pub struct Job<T> {
    pub unread: u32,
    pub output: u32,
    pub user: T,
}

pub struct Server<T> {
    model: Model,
    waiting: VecDeque<Job<T>>,
    reading: VecDeque<Job<T>>,
    /// By the step that gives their last token.
    decoding: BTreeMap<u64, Vec<Job<T>>>,
    sequences: usize,
    steps: u64,
    /// When the step ends, or infinity if there is no work.
    pub due: f64,
}

impl<T> Server<T> {
    pub fn new(model: Model) -> Self {
        Self {
            model,
            waiting: VecDeque::new(),
            reading: VecDeque::new(),
            decoding: BTreeMap::new(),
            sequences: 0,
            steps: 0,
            due: f64::INFINITY,
        }
    }

    pub fn open(&self) -> usize {
        self.waiting.len() + self.reading.len() + self.sequences
    }

    pub fn submit(&mut self, job: Job<T>, now: f64) {
        self.waiting.push_back(job);
        if self.due.is_infinite() {
            self.begin_step(now);
        }
    }

    /// Ends the step that is due, with first and last tokens, and begins the next.
    pub fn step(&mut self, mut first: impl FnMut(&mut T), last: impl FnMut(Job<T>)) {
        self.steps += 1;
        while self.reading.front().is_some_and(|job| job.unread == 0) {
            let mut job = self.reading.pop_front().unwrap();
            first(&mut job.user);
            let end = self.steps + u64::from(job.output) - 1;
            self.decoding.entry(end).or_default().push(job);
            self.sequences += 1;
        }
        let ended = self.decoding.remove(&self.steps).unwrap_or_default();
        self.sequences -= ended.len();
        ended.into_iter().for_each(last);
        self.begin_step(self.due);
    }

    fn begin_step(&mut self, now: f64) {
        let (mut read, mut index) = (0, 0);
        while read < PROMPT_TOKENS_A_STEP {
            if index == self.reading.len() && index + self.sequences < self.model.cap {
                self.reading.extend(self.waiting.pop_front());
            }
            let Some(job) = self.reading.get_mut(index) else {
                break;
            };
            let tokens = job.unread.min(PROMPT_TOKENS_A_STEP - read);
            (job.unread, read, index) = (job.unread - tokens, read + tokens, index + 1);
        }
        self.due = match self.open() {
            0 => f64::INFINITY,
            _ => now + (self.model.step)(self.sequences as f64, read.into()) / 1e3,
        };
    }
}
