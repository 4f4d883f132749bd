//! Parses lines on all cores, and hands the results back in order.

use std::ops::Range;
use std::{io, iter, thread};

use pariter::IteratorExt;

use super::lines::Lines;

/// More would wait for the one thread that reads and judges.
const MAX_WORKERS: usize = 4;
const BATCHES_A_WORKER: usize = 4;
const BATCH_BYTES: usize = 64 << 10;
const BATCH_LINES: usize = 256;

#[derive(Default)]
struct Batch {
    text: Vec<u8>,
    lines: Vec<(u64, Range<usize>)>,
}

impl Batch {
    /// The next lines that are not blank, if there are any.
    fn read(lines: &mut Lines) -> io::Result<Option<Self>> {
        let mut batch = Self::default();
        while batch.text.len() < BATCH_BYTES
            && batch.lines.len() < BATCH_LINES
            && lines.advance()?
        {
            let (start, line) = (batch.text.len(), lines.line().trim_ascii());
            if !line.is_empty() {
                batch.text.extend_from_slice(line);
                batch.lines.push((lines.number, start..batch.text.len()));
            }
        }
        Ok((!batch.lines.is_empty()).then_some(batch))
    }

    fn parse<T>(self, parse: fn(&[u8]) -> T) -> Vec<(u64, T)> {
        let lines = self.lines.into_iter();
        lines
            .map(|(number, range)| (number, parse(&self.text[range])))
            .collect()
    }
}

/// Calls `take` with the number of each line that is not blank, and with what `parse` made of it.
pub fn parse_lines<T: Send + 'static>(
    lines: &mut Lines,
    parse: fn(&[u8]) -> T,
    mut take: impl FnMut(u64, &T),
) -> io::Result<()> {
    let workers = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_WORKERS);
    let mut result = Ok(());
    let batches = iter::from_fn(|| {
        Batch::read(lines).unwrap_or_else(|error| {
            result = Err(error);
            None
        })
    });
    batches
        .fuse()
        .parallel_map_custom(
            |pool| {
                pool.threads(workers)
                    .buffer_size(workers * BATCHES_A_WORKER)
            },
            move |batch| batch.parse(parse),
        )
        .flatten()
        .for_each(|(number, parsed)| take(number, &parsed));
    result
}
