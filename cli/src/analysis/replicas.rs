//! Which replica served each request.
//!
//! The diagnosis names any replicas that have most of the misses and miss at least twice as often as
//! the others.
//!
//! For costs, the number of replicas is how many served at once on average, unless `--replicas` gives
//! it, or the run's facts give a larger one.

use std::collections::{BTreeMap, HashMap, HashSet};

use goodput::Record;

use super::names::{NameId, Names};
use super::row::{Row, attribute, entry};
use super::work::Work;

pub const REPLICA: &str = "replica";
const MAX_REPLICAS: u16 = 1000;
/// A start is stored to the millisecond, and a record waits a moment to be written.
const ROUNDING: u64 = 10_000;

/// The replica that a record names, be it only by a label or an attribute.
pub fn named_in(record: &Record) -> Option<&str> {
    let other = || entry(&record.labels, REPLICA).or_else(|| attribute(record, REPLICA));
    record.replica.as_deref().or_else(other)
}

/// The first and the last end by the wall clock. A log is written in that order, so the parts of a
/// rotated one do not overlap.
#[derive(Debug)]
struct Span {
    ends: [u64; 2],
    work: Work,
    /// No record names it.
    is_file: bool,
}

impl Span {
    const NO_ENDS: [u64; 2] = [u64::MAX, 0];

    fn cover(&mut self, end: u64) {
        self.ends = [end.min(self.ends[0]), end.max(self.ends[1])];
    }

    fn length(&self) -> f64 {
        (self.ends[1] - self.ends[0]) as f64
    }
}

#[derive(Debug)]
pub struct Replicas {
    /// A replica that no record names goes by its file.
    names: Names,
    spans: BTreeMap<NameId, Span>,
    /// For each, the requests that `--where` left out.
    left_out: HashMap<NameId, Work>,
    /// The files that name replicas. Their other requests reached none, as those that a gateway refused.
    naming: HashSet<NameId>,
    /// Each file that only goes on from another, and the first file of their replica.
    continued: HashMap<NameId, NameId>,
}

impl Default for Replicas {
    fn default() -> Self {
        Self {
            names: Names::up_to(MAX_REPLICAS),
            spans: BTreeMap::new(),
            left_out: HashMap::new(),
            naming: HashSet::new(),
            continued: HashMap::new(),
        }
    }
}

impl Replicas {
    /// The file and the replica of a record.
    pub(super) fn ids(&mut self, record: &Record, file: &str) -> (NameId, NameId) {
        let file = self.names.id(Some(file).filter(|it| !it.is_empty()), true);
        let named = named_in(record).map(|name| self.names.id(Some(name), true));
        (file, named.unwrap_or(file))
    }

    pub(super) fn cover(&mut self, (file, replica): (NameId, NameId), record: &Record, end: u64) {
        let is_named = named_in(record).is_some();
        let span = self.spans.entry(replica).or_insert(Span {
            ends: Span::NO_ENDS,
            work: Work::default(),
            is_file: !is_named,
        });
        span.cover(end);
        span.work.add(record);
        self.naming.extend(is_named.then_some(file));
    }

    /// Takes the spans from these rows alone.
    pub(super) fn cover_again<'a>(&mut self, rows: impl Iterator<Item = &'a Row>) {
        (self.spans.values_mut()).for_each(|span| span.ends = Span::NO_ENDS);
        for row in rows {
            if let Some((span, end)) = self.spans.get_mut(&row.kind.replica).zip(row.end()) {
                span.cover(end);
            }
        }
        self.spans.retain(|_, span| span.ends != Span::NO_ENDS);
    }

    pub(super) fn leave_out(&mut self, record: &Record, file: &str) {
        let (_, replica) = self.ids(record, file);
        self.left_out.entry(replica).or_default().add(record);
    }

    pub(super) fn has_left_out(&self) -> bool {
        self.spans.keys().any(|id| self.left_out.contains_key(id))
    }

    /// Of the replicas that served a chosen request, with what was left out.
    pub(super) fn whole(&self) -> Work {
        let spans = self.spans.iter();
        let parts = spans.flat_map(|(id, span)| [Some(&span.work), self.left_out.get(id)]);
        parts.flatten().fold(Work::default(), Work::with)
    }

    fn serving(&self) -> impl Iterator<Item = &Span> {
        let spans =
            (self.spans.iter()).filter(|(id, span)| !(span.is_file && self.naming.contains(id)));
        spans.map(|(_, span)| span)
    }

    /// How many serve at a moment of the run, on average.
    pub fn side_by_side(&self) -> u32 {
        let spans = || self.serving().map(|span| span.ends);
        let whole = spans().reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
        let length = |[first, last]: [u64; 2]| (last - first) as f64;
        let covered: f64 = spans().map(length).sum();
        whole.map_or(0, |whole| (covered / length(whole)).round() as u32)
    }

    /// The mean load of a replica, as a share of that which a request met. A standby lowers it.
    pub(super) fn evenness(&self) -> f64 {
        if self.side_by_side() <= 1 {
            return 1.0;
        }
        // A brief span says little of a rate.
        let least = self.serving().map(Span::length).fold(0.0, f64::max) / 10.0;
        let (mut all, mut time, mut met) = (0.0, 0.0, 0.0);
        for span in self.serving().filter(|it| it.length() > least) {
            let requests = span.work.requests();
            (all, time) = (all + requests, time + span.length());
            met += requests * requests / span.length();
        }
        all * all / (time * met)
    }

    /// Takes files that do not overlap in time for one replica. Where a file could go on from
    /// several, it is the one whose name is most like its own.
    pub(super) fn join_files(&mut self) {
        let unnamed = self.spans.iter().filter(|(_, span)| span.is_file);
        let mut files: Vec<_> = unnamed.map(|(file, span)| (span.ends, *file)).collect();
        files.sort();
        let mut ends = Vec::<(NameId, u64)>::new();
        for ([first, last], file) in files {
            let shared_start = |other: NameId| {
                let pairs = (self.names.name(file).bytes()).zip(self.names.name(other).bytes());
                pairs.take_while(|(own, other)| own == other).count()
            };
            let over = ends.iter_mut().filter(|(_, end)| *end <= first + ROUNDING);
            match over.max_by_key(|(replica, _)| shared_start(*replica)) {
                Some((replica, end)) => {
                    *end = last;
                    self.continued.insert(file, *replica);
                }
                None => ends.push((file, last)),
            }
        }
    }

    pub(super) fn of(&self, row: &Row) -> NameId {
        let own = row.kind.replica;
        self.continued.get(&own).copied().unwrap_or(own)
    }

    pub(super) fn name(&self, id: NameId) -> &str {
        self.names.name(id)
    }

    /// The rows of each replica, in the order given. It is empty unless there are several.
    pub(super) fn split<'a>(
        &self,
        rows: impl Iterator<Item = &'a Row> + Clone,
    ) -> BTreeMap<NameId, Vec<&'a Row>> {
        let (mut split, mut ids) = (
            BTreeMap::<_, Vec<_>>::new(),
            rows.clone().map(|it| self.of(it)),
        );
        if ids.next().is_some_and(|first| ids.any(|id| id != first)) {
            rows.for_each(|row| split.entry(self.of(row)).or_default().push(row));
        }
        split
    }
}
