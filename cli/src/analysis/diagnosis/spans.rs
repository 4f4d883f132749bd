//! The times in which something was so, in microseconds.

use crate::analysis::row::Row;

/// Keeps the work linear where a request stays open through very many spans.
const MAX_OVERLAPS: usize = 1000;

#[derive(Debug, Default)]
pub struct Spans(Vec<[u64; 2]>);

impl Spans {
    /// Spans that come roughly in order are joined as they come, and so take little room.
    pub fn add(&mut self, [from, to]: [u64; 2]) {
        match self.0.last_mut() {
            Some(last) if from <= last[1] && last[0] <= to => {
                *last = [from.min(last[0]), to.max(last[1])];
            }
            _ => self.0.push([from, to]),
        }
    }

    /// Must come between the last addition and the first question, unless they were added in order.
    pub fn sort(&mut self) {
        let mut spans = std::mem::take(&mut self.0);
        spans.sort_unstable();
        spans.into_iter().for_each(|span| self.add(span));
    }

    /// For how long each span that touches this time overlaps it.
    pub fn overlaps(&self, [from, to]: [u64; 2]) -> impl Iterator<Item = f64> {
        let later = &self.0[self.0.partition_point(|span| span[1] < from)..];
        let touching = later.iter().take_while(move |span| span[0] <= to);
        let overlap = move |span: &[u64; 2]| span[1].min(to).saturating_sub(span[0].max(from));
        touching
            .take(MAX_OVERLAPS)
            .map(move |it| overlap(it) as f64)
    }

    /// Whether the spans, within `time`, come to at least half of `lost`.
    pub fn account_for(&self, time: [u64; 2], lost: f64) -> bool {
        let overlap: f64 = self.overlaps(time).sum();
        overlap > 0.0 && overlap >= lost / 2.0
    }
}

/// From a request's arrival to its first output, and from that to its end.
pub fn phases(row: &Row) -> Option<[[u64; 2]; 2]> {
    let (start, end) = (row.start()?, row.end()?);
    let first = start.saturating_add(row.wait()?);
    Some([[start, first], [first, end]])
}
