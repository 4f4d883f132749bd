//! How long someone who reads the answer as it comes had nothing to read.
//!
//! A chunk may turn out to have held more tokens than it was counted for, once the engine reports
//! its total. So the wait is worked out at the end, from the gaps, and a token costs nothing more.

/// The sizes of one request's chunks, and what is left of the gaps that it could not keep.
#[derive(Debug, Clone)]
pub(super) struct Reader {
    /// Each chunk whose size differs from the one before, and that size. Reasoning has none.
    runs: Vec<(u64, u32)>,
    /// Where the kept gaps begin.
    start: Position,
    /// Of the chunks before that, those that could have kept a reader of some pace waiting longest:
    /// the upper hull of their tokens before and their time.
    corners: Vec<(f64, f64)>,
}

#[derive(Debug, Clone, Copy)]
struct Position {
    /// The number of the next chunk, from 0.
    chunk: u64,
    /// The size of the chunk before that one.
    size: u32,
    /// Microseconds since the answer's first chunk.
    time: i64,
    /// The answer's tokens so far.
    tokens: i64,
}

impl Reader {
    pub(super) fn new(first_size: u32) -> Self {
        Self {
            runs: Vec::new(),
            start: Position {
                chunk: 1,
                size: first_size,
                time: 0,
                tokens: first_size.into(),
            },
            corners: Vec::new(),
        }
    }

    pub(super) fn note_size(&mut self, chunk: u64, size: u32) {
        if self.runs.last().map_or(self.start.size, |&(_, last)| last) != size {
            self.runs.push((chunk, size));
        }
    }

    #[cfg(feature = "http")]
    pub(super) fn forget_answer(&mut self) {
        let chunk = self.start.chunk;
        *self = Self::new(0);
        self.start.chunk = chunk;
    }

    /// Keeps what it needs of gaps that are about to be forgotten.
    pub(super) fn fold(&mut self, gaps: &[u32]) {
        let mut corners = std::mem::take(&mut self.corners);
        self.start = self.walk(gaps, |tokens, time| {
            while let [.., (x0, y0), (x1, y1)] = corners[..]
                && (y1 - y0) * (tokens - x0) <= (time - y0) * (x1 - x0)
            {
                corners.pop();
            }
            corners.push((tokens, time));
        });
        self.corners = corners;
        self.runs.clear();
    }

    /// The longest wait in microseconds, for a reader who takes `pace` for each counted token.
    pub(super) fn longest_wait(&self, gaps: &[u32], trailing: u64, pace: f64) -> u64 {
        let mut longest = 0.0;
        let mut see = |tokens: f64, time: f64| {
            let wait = time - pace * tokens;
            if wait > longest {
                longest = wait;
            }
        };
        self.corners
            .iter()
            .for_each(|&(tokens, time)| see(tokens, time));
        let end = self.walk(gaps, &mut see);
        see(end.tokens as f64, end.time as f64 + trailing as f64);
        (longest + 0.5) as u64
    }

    /// Shows `see` each chunk of the answer after its first: the tokens before it, and its time.
    #[inline]
    fn walk(&self, mut gaps: &[u32], mut see: impl FnMut(f64, f64)) -> Position {
        let mut at = self.start;
        let last = (at.chunk + gaps.len() as u64, None);
        let runs = self.runs.iter().map(|&(chunk, size)| (chunk, Some(size)));
        for (until, next_size) in runs.chain([last]) {
            let length = usize::try_from(until.saturating_sub(at.chunk)).unwrap_or(usize::MAX);
            let (run, rest) = gaps.split_at(length.min(gaps.len()));
            for &gap in run {
                if at.tokens > 0 {
                    at.time += i64::from(gap);
                    if at.size > 0 {
                        see(at.tokens as f64, at.time as f64);
                    }
                }
                at.tokens = at.tokens.saturating_add(at.size.into());
            }
            (gaps, at.chunk, at.size) = (rest, until, next_size.unwrap_or(at.size));
        }
        at
    }
}
