//! Parses lines on all cores, and hands the results back in order.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use super::lines::Lines;

/// More would wait for the one thread that reads and judges.
const MAX_WORKERS: usize = 4;
const BATCHES_A_WORKER: usize = 4;
const BATCH_BYTES: usize = 64 << 10;
const BATCH_LINES: usize = 256;

/// Goes back and forth between the reader and one worker, so that the worker frees what it
/// allocated.
struct Batch<T> {
    text: Vec<u8>,
    lines: Vec<(u64, Range<usize>)>,
    parsed: Vec<T>,
}

impl<T> Batch<T> {
    /// Takes the next lines that are not blank. False if there are none.
    fn refill(&mut self, lines: &mut Lines) -> io::Result<bool> {
        self.text.clear();
        self.lines.clear();
        while self.text.len() < BATCH_BYTES && self.lines.len() < BATCH_LINES && lines.advance()? {
            let (start, line) = (self.text.len(), lines.line().trim_ascii());
            if !line.is_empty() {
                self.text.extend_from_slice(line);
                self.lines.push((lines.number, start..self.text.len()));
            }
        }
        Ok(!self.lines.is_empty())
    }
}

/// Calls `take` with the number of each line that is not blank, and with what `parse` made of it.
pub fn parse_lines<T: Send>(
    lines: &mut Lines,
    parse: fn(&[u8]) -> T,
    mut take: impl FnMut(u64, &T),
) -> io::Result<()> {
    thread::scope(|scope| {
        let count = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MAX_WORKERS);
        let spawn = |_| {
            let ((to_worker, batches), (results, from_worker)) = (channel(), channel());
            scope.spawn(move || work(&batches, &results, parse));
            (to_worker, from_worker)
        };
        let workers: Vec<_> = (0..count).map(spawn).collect();

        let mut awaited = VecDeque::new();
        let mut send = |mut batch: Batch<T>, worker: usize, awaited: &mut VecDeque<usize>| {
            if batch.refill(lines)? {
                workers[worker].0.send(batch).map_err(|_| worker_died())?;
                awaited.push_back(worker);
            }
            io::Result::Ok(())
        };
        for index in 0..count * BATCHES_A_WORKER {
            let batch = Batch {
                text: Vec::new(),
                lines: Vec::new(),
                parsed: Vec::new(),
            };
            send(batch, index % count, &mut awaited)?;
        }
        while let Some(worker) = awaited.pop_front() {
            let batch = workers[worker].1.recv().map_err(|_| worker_died())?;
            for (&(number, _), parsed) in batch.lines.iter().zip(&batch.parsed) {
                take(number, parsed);
            }
            send(batch, worker, &mut awaited)?;
        }
        Ok(())
    })
}

fn work<T>(batches: &Receiver<Batch<T>>, results: &Sender<Batch<T>>, parse: fn(&[u8]) -> T) {
    for mut batch in batches {
        // Freeing one result before making the next lets the allocator hand the same memory back.
        let mut stale = std::mem::take(&mut batch.parsed).into_iter();
        batch.parsed.extend(batch.lines.iter().map(|(_, range)| {
            stale.next();
            parse(&batch.text[range.clone()])
        }));
        if results.send(batch).is_err() {
            return;
        }
    }
}

fn worker_died() -> io::Error {
    io::Error::other("a thread that parses lines has died")
}
