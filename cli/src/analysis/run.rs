//! Judges records as they come, and keeps what a report needs of them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use goodput::{Class, Config, Grade, Outcome, Record, Verdict};

use super::clock::{DAY, WallTime};
use super::endings::Endings;
use super::facts::Facts;
use super::input_summary::Input;
use super::names::{NameId, Names};
use super::replicas::Replicas;
use super::row::{Kind, Row, attribute, timed};
use super::selection::{MAX_BREAKDOWNS, Selection, value_of};
use super::stages::Stages;
use super::tier_counts::TierCounts;
use super::timing::Timing;
use super::worst::WorstRequests;
use crate::render::format::counted;

/// The attribute that marks a warm-up request, with the value [`WARM_UP`].
pub const PHASE: &str = "phase";
pub const WARM_UP: &str = "warmup";
/// The attribute of a request that `bench` never sent.
pub const HELD_BACK: &str = "turned_away_by";

/// The share of a class that may be invalid, unless the user sets another.
const MAX_INVALID: f64 = 0.05;
const MAX_MODELS: u16 = 32;
const MAX_GROUPS: u16 = 1000;

/// The requests of one run.
#[derive(Debug)]
pub struct Run {
    pub facts: Facts,
    pub input: Input,
    pub timing: Timing,
    pub served_by: Replicas,
    /// With a larger share of invalid requests, a class shows nothing.
    pub max_invalid: f64,
    /// Nobody chose its config, which limits nothing.
    pub lacks_limits: bool,
    /// The classes without whose requests the run shows nothing.
    pub expected_classes: Vec<String>,
    pub(super) selection: Selection,
    /// The implied class is always here, so that runs with one config have the same classes.
    pub(super) classes: BTreeMap<String, ClassRun>,
    pub(super) config: Config,
    kinds: HashSet<Arc<Kind>>,
    pub(super) models: Names,
    /// The values of each name of `--by`.
    pub(super) groups: Vec<Names>,
    pub(super) counts: Counts,
    /// The first and the last start, with the lines that they were read from.
    pub(super) outermost: [Option<Source>; 2],
}

/// Where a record comes from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin<'a> {
    pub file: &'a str,
    pub line: Option<u64>,
    /// Its start counts from the beginning of the benchmark, not from 1970.
    pub relative_clock: bool,
    /// The tool that wrote it leaves failures out of its percentiles, so we do too.
    pub samples_successes_only: bool,
    /// The request had not ended, and the record is what was known of it so far.
    pub is_open: bool,
    /// By the limits of whoever wrote it.
    pub was_miss: bool,
}

#[derive(Debug, Default)]
pub(super) struct Source {
    pub start: u64,
    pub file: String,
    pub line: Option<u64>,
}

/// Counts of what a reader of the report should be told.
#[derive(Debug, Default)]
pub(super) struct Counts {
    pub measured: u64,
    pub not_selected: u64,
    /// Those of them that have no start, and so may belong in the window that was chosen.
    pub unplaced: u64,
    pub warm_up: u64,
    pub outcome_assumed: u64,
    pub unknown_class: u64,
    pub generating: u64,
    pub untimed: u64,
    pub stray_starts: u64,
    pub held_back: u64,
    pub open: u64,
    /// Those that missed by the limits of the log's writer, and do not by ours.
    pub former_misses: u64,
}

#[derive(Debug)]
pub struct ClassRun {
    pub class: Class,
    /// Whether it is the class of calls that generate nothing, and the config does not define it.
    pub(super) is_implied: bool,
    /// In order of arrival, once the run has been reported on.
    pub rows: Vec<Row>,
    pub(super) warm_up: Vec<Row>,
    /// For each tier, `main` first.
    pub(super) tiers: Vec<TierCounts>,
    pub(super) stages: Stages,
    pub(super) endings: Endings,
    pub(super) worst: WorstRequests,
}

impl Run {
    pub fn new(config: &Config) -> Self {
        let mut classes: BTreeMap<_, _> = config
            .classes()
            .map(|(name, class)| (name.to_owned(), ClassRun::new(class, false)))
            .collect();
        if let Some(class) = config.class(Config::EMBEDDING_CLASS) {
            classes
                .entry(Config::EMBEDDING_CLASS.to_owned())
                .or_insert_with(|| ClassRun::new(class, true));
        }
        Self {
            facts: Facts::default(),
            input: Input::default(),
            timing: Timing::default(),
            served_by: Replicas::default(),
            max_invalid: MAX_INVALID,
            lacks_limits: false,
            expected_classes: vec![config.default_class().to_owned()],
            selection: Selection::default(),
            classes,
            config: config.clone(),
            kinds: HashSet::new(),
            models: Names::up_to(MAX_MODELS),
            groups: Vec::new(),
            counts: Counts::default(),
            outermost: [None, None],
        }
    }

    /// Keeps only the selected ones of the requests that are added from now on.
    pub fn selecting(mut self, selection: &Selection) -> Self {
        let names = selection.by.iter().take(MAX_BREAKDOWNS);
        self.groups = names.map(|_| Names::up_to(MAX_GROUPS)).collect();
        self.selection = selection.clone();
        if selection.conditions.iter().any(|it| it.key == "class") {
            self.expected_classes.clear();
        }
        self
    }

    pub fn class_of(&self, record: &Record) -> &Class {
        self.config.class_of(record).1
    }

    /// Judges one request. A warm-up request is kept apart from all figures.
    pub fn add(&mut self, record: &Record) {
        self.add_from(record, Origin::default());
    }

    pub fn add_from(&mut self, record: &Record, origin: Origin<'_>) {
        let (name, _) = self.config.class_of(record);
        let is_kept = self.selection.keeps(record, name, origin);
        if is_kept != Some(true) {
            self.counts.unplaced += u64::from(is_kept.is_none());
            self.counts.not_selected += 1;
            if self.selection.is_load(record, name, origin) {
                self.served_by.leave_out(record, origin.file);
            }
            return;
        }
        let has_choice = name != "default" || self.config.classes().nth(1).is_some();
        let names_another = record.class.as_deref().is_some_and(|own| own != name);
        self.counts.unknown_class +=
            u64::from(has_choice && names_another && name == self.config.default_class());
        let Some(class) = self.classes.get_mut(name) else {
            return;
        };

        let was_served = record.outcome == Outcome::Completed || record.chunks > Some(0);
        let mut groups = [NameId::UNKNOWN; MAX_BREAKDOWNS];
        for (index, names) in self.groups.iter_mut().enumerate() {
            let value = value_of(record, name, origin.file, &self.selection.by[index]);
            groups[index] = names.id(value.as_deref(), was_served);
        }
        let slo = class.class.slo();
        let verdict = slo.judge(record);
        let sampled = !origin.samples_successes_only || record.outcome == Outcome::Completed;
        let model = self.models.id(record.model.as_deref(), was_served);
        let mut kind = Kind::new(record, slo, &verdict, sampled, model, groups);
        let source = self.served_by.ids(record, origin.file);
        (kind.replica, kind.is_open) = (source.1, origin.is_open);
        // An open request has missed only the limits that it has passed, and may yet meet the others.
        let grade = |verdict: &Verdict| match origin.is_open {
            true if verdict.violations().next().is_none() => Grade::Unjudged,
            _ => verdict.grade(),
        };
        let further = class.class.tiers().skip(1);
        kind.further_grades = further.map(|(_, slo)| grade(&slo.judge(record))).collect();
        kind.grade = grade(&verdict);
        if kind.grade == Grade::Unjudged {
            kind.failed.clear();
        }
        // It has no ending and no times yet, so it is in no figure.
        if origin.is_open && kind.grades().all(|it| it == Grade::Unjudged) {
            self.counts.open += 1;
            return class.count(&kind);
        }
        let kind = self.kinds.get(&kind).cloned().unwrap_or_else(|| {
            let kind = Arc::new(kind);
            self.kinds.insert(Arc::clone(&kind));
            kind
        });
        let sequence = u32::try_from(self.counts.measured).unwrap_or(u32::MAX);
        let row = Row::new(record, sequence, kind);
        if attribute(record, PHASE) == Some(WARM_UP) {
            self.counts.warm_up += 1;
            class.warm_up.push(row);
            return;
        }

        self.counts.measured += 1;
        self.counts.former_misses += u64::from(origin.was_miss && verdict.is_good());
        self.counts.outcome_assumed += u64::from(record.outcome_assumed);
        self.counts.generating += u64::from(record.generates != Some(false));
        self.counts.held_back += u64::from(attribute(record, HELD_BACK).is_some());
        self.counts.open += u64::from(origin.is_open);
        let span = row.start().zip(row.end());
        class.worst.offer(record, &verdict, origin);
        class.endings.add(record, &row, self.config.vocabulary());
        class.add(record, row);
        match span {
            Some((start, end)) => {
                self.timing.cover(start, end, origin.relative_clock);
                self.note_if_outermost(start, origin);
                if !origin.relative_clock {
                    self.served_by.cover(source, record, end);
                }
            }
            None => self.counts.untimed += 1,
        }
    }

    /// Counts records that a log had dropped by the time `at`, unless `--since` is after that.
    pub fn add_dropped(&mut self, records: u64, at: WallTime) {
        if !self.selection.begins_after(at) {
            self.input.dropped_records += records;
        }
    }

    fn note_if_outermost(&mut self, start: u64, origin: Origin<'_>) {
        let is_beyond = [u64::lt, u64::gt];
        for (kept, is_beyond) in self.outermost.iter_mut().zip(is_beyond) {
            if kept
                .as_ref()
                .is_none_or(|kept| is_beyond(&start, &kept.start))
            {
                let kept = kept.get_or_insert_default();
                (kept.start, kept.line) = (start, origin.line);
                origin.file.clone_into(&mut kept.file);
            }
        }
    }

    /// The number of replicas that the facts state, or else 1.
    pub fn replicas(&self) -> u32 {
        self.facts
            .get("replicas")
            .and_then(|count| count.parse().ok())
            .filter(|&count| count > 0)
            .unwrap_or(1)
    }

    pub fn classes(&self) -> &BTreeMap<String, ClassRun> {
        &self.classes
    }

    /// Why there is nothing to report on, if that is so.
    pub fn why_empty(&self) -> Option<String> {
        let (counts, names) = (&self.counts, self.input.names());
        (counts.measured + counts.warm_up == 0).then(|| match counts.not_selected {
            _ if counts.open > 0 => {
                format!(
                    "none has ended in {names}, with {} open and slow",
                    counts.open
                )
            }
            _ if self.input.is_empty() => format!("there are no records in {names}"),
            all => format!(
                "{} leaves nothing of the {} in {names}",
                self.selection,
                counted(all, "request")
            ),
        })
    }

    /// Class by class.
    pub(super) fn rows(&self) -> impl Iterator<Item = &Row> + Clone {
        self.classes.values().flat_map(|class| &class.rows)
    }

    /// Whether a request shows how the server keeps up. Calls that generate nothing may be quick
    /// while generation is stuck, so they do only if there are no others.
    pub(super) fn shows_health(&self, row: &Row) -> bool {
        row.kind.generates != Some(false) || self.counts.generating == 0
    }

    /// Both ends are included. The run must be in order.
    pub(super) fn arrived_between(&self, from: u64, to: u64) -> impl Iterator<Item = &Row> {
        self.classes.values().flat_map(move |class| {
            let rows = timed(&class.rows);
            let rows = &rows[rows.partition_point(|row| row.start() < Some(from))..];
            &rows[..rows.partition_point(|row| row.start() <= Some(to))]
        })
    }

    pub(super) fn put_in_order(&mut self) {
        self.forget_stray_starts();
        self.served_by.join_files();
        for class in self.classes.values_mut() {
            for tier in &mut class.tiers {
                tier.lost = self.input.lost_requests() + self.counts.unplaced;
            }
            class
                .rows
                .sort_unstable_by_key(|row| (row.start(), row.sequence));
        }
    }

    /// A start far from all the others, such as one in 1970, would make every rate nearly zero.
    pub fn forget_stray_starts(&mut self) {
        const SAMPLES: usize = 10_000;
        let (Some(extent), None) = (self.timing.wall, self.timing.relative) else {
            return;
        };
        if extent.last_arrival - extent.first_arrival <= DAY || extent.arrivals < 5 {
            return;
        }
        let stride = (extent.arrivals as usize).div_ceil(SAMPLES);
        let mut starts: Vec<_> = self.rows().filter_map(Row::start).step_by(stride).collect();
        starts.sort_unstable();
        let outer = starts.len().div_ceil(10);
        let (low, high) = (starts[outer], starts[starts.len() - 1 - outer]);
        let reach = (high - low).saturating_mul(100).max(DAY);
        let plausible = low.saturating_sub(reach)..=high.saturating_add(reach);

        self.timing.wall = None;
        for row in self.classes.values_mut().flat_map(|class| &mut class.rows) {
            match row.start().zip(row.end()) {
                Some((start, end)) if plausible.contains(&start) => {
                    self.timing.cover(start, end, false);
                }
                Some(_) => {
                    self.counts.stray_starts += 1;
                    row.forget_start();
                }
                None => {}
            }
        }
        let rows = self.classes.values().flat_map(|class| &class.rows);
        self.served_by.cover_again(rows);
    }
}

impl ClassRun {
    /// Whether the chunks of any answer were taken for its tokens.
    pub fn lacks_counts(&self) -> bool {
        self.rows.iter().any(Row::is_timed_by_chunks)
    }

    fn new(class: &Class, is_implied: bool) -> Self {
        let empty = |(tier, slo)| TierCounts::new(tier, slo);
        Self {
            class: class.clone(),
            is_implied,
            rows: Vec::new(),
            warm_up: Vec::new(),
            tiers: class.tiers().map(empty).collect(),
            stages: Stages::default(),
            endings: Endings::default(),
            worst: WorstRequests::default(),
        }
    }

    /// The implied class appears only where it has requests.
    pub(super) fn is_absent(&self) -> bool {
        self.is_implied && self.rows.is_empty()
    }

    /// The implied class needs no number of requests, so the times of a few must raise no doubt.
    pub(super) fn is_incidental(&self) -> bool {
        self.is_implied && (self.rows.len() as u64) < self.class.slo().min_samples()
    }

    fn count(&mut self, kind: &Kind) {
        for (grade, counts) in kind.grades().zip(&mut self.tiers) {
            counts.add(grade, kind);
        }
    }

    fn add(&mut self, record: &Record, row: Row) {
        self.count(&row.kind);
        self.stages.add(record, &row);
        self.rows.push(row);
    }
}
