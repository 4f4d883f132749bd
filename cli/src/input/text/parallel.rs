//! Parses JSON objects on all cores, and hands the results back in order.

use std::ops::Range;
use std::{io, iter, thread};

use pariter::IteratorExt;

use super::objects::Objects;

/// More would wait for the one thread that reads and judges.
const MAX_WORKERS: usize = 4;
const BATCHES_A_WORKER: usize = 4;
const BATCH_BYTES: usize = 64 << 10;
const BATCH_OBJECTS: usize = 256;

#[derive(Default)]
struct Batch {
    text: Vec<u8>,
    /// The line of each object, and its place in `text`.
    objects: Vec<(u64, Range<usize>)>,
}

impl Batch {
    /// The next objects, if there are any.
    fn read(objects: &mut Objects) -> io::Result<Option<Self>> {
        let mut batch = Self::default();
        while batch.text.len() < BATCH_BYTES
            && batch.objects.len() < BATCH_OBJECTS
            && let Some((line, object)) = objects.next()?
        {
            let start = batch.text.len();
            batch.text.extend_from_slice(object);
            batch.objects.push((line, start..batch.text.len()));
        }
        Ok((!batch.objects.is_empty()).then_some(batch))
    }

    fn parse<T>(self, parse: impl Fn(&[u8]) -> T) -> Vec<(u64, T)> {
        let objects = self.objects.into_iter();
        objects
            .map(|(line, range)| (line, parse(&self.text[range])))
            .collect()
    }
}

/// Calls `take` with the line of each object, and with what `parse` made of it.
pub fn parse_objects<T: Send + 'static>(
    objects: &mut Objects,
    parse: impl Fn(&[u8]) -> T + Clone + Send + 'static,
    mut take: impl FnMut(u64, &T),
) -> io::Result<()> {
    let workers = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_WORKERS);
    let mut result = Ok(());
    let batches = iter::from_fn(|| {
        Batch::read(objects).unwrap_or_else(|error| {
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
            move |batch| batch.parse(&parse),
        )
        .flatten()
        .for_each(|(line, parsed)| take(line, &parsed));
    result
}
