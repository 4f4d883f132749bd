//! A class's figures again, for each kind of request and each stretch of time.

use std::collections::BTreeMap;

use serde::Serialize;

use super::clock::Span;
use super::figures::Figures;
use super::names::UNKNOWN;
use super::replicas::REPLICA;
use super::row::{LAST_TURN_APART, Row, timed};
use super::run::{ClassRun, Run};
use super::timing::Seconds;

/// Each band's name and its greatest length.
const OUTPUT_BANDS: [(&str, u64); 3] = [("<64", 63), ("64–256", 256), (">256", u64::MAX)];
const PROMPT_BANDS: [(&str, u64); 5] = [
    ("≤1k", 1 << 10),
    ("1k–4k", 1 << 12),
    ("4k–16k", 1 << 14),
    ("16k–64k", 1 << 16),
    (">64k", u64::MAX),
];
const MAX_PERIODS: u64 = 20;
const MIN_REQUESTS_A_PERIOD: u64 = 10;

#[derive(Clone, Debug, Serialize)]
pub struct Slices {
    /// For each name of `--by`, a slice for each value.
    pub by: BTreeMap<String, Vec<Slice>>,
    pub by_output_length: Vec<Slice>,
    pub by_prompt_length: Vec<Slice>,
    pub by_model: Vec<Slice>,
    pub by_replica: Vec<Slice>,
    pub by_turn: Vec<Slice>,
    /// Whether most of the prompt came from the cache; and the warm-up, if there was one.
    pub by_warmth: Vec<Slice>,
    pub over_time: Vec<Period>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Slice {
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
}

/// The requests that arrived in one stretch of time.
#[derive(Clone, Debug, Serialize)]
pub struct Period {
    #[serde(flatten)]
    pub span: Span,
    #[serde(flatten)]
    pub slice: Slice,
}

/// The places of the rows that share each key.
pub(super) fn group<K: Ord>(rows: &[Row], key: impl Fn(&Row) -> K) -> BTreeMap<K, Vec<u32>> {
    let mut groups: BTreeMap<K, Vec<u32>> = BTreeMap::new();
    for (place, row) in (0..).zip(rows) {
        groups.entry(key(row)).or_default().push(place);
    }
    groups
}

struct Slicer<'a> {
    class: &'a ClassRun,
    whole: &'a Figures,
    seconds: Seconds,
}

impl Slicer<'_> {
    /// Requests that cannot be placed come last, so that the slices add up.
    fn by<K: Ord, N: Into<String>>(
        &self,
        key: impl Fn(&Row) -> Option<K>,
        name: impl Fn(K) -> N,
    ) -> Vec<Slice> {
        let rows = &self.class.rows;
        let slice = |(key, places): (Result<K, ()>, Vec<u32>)| Slice {
            name: key.map_or(UNKNOWN.to_owned(), |key| name(key).into()),
            figures: if places.len() == rows.len() {
                self.whole.clone()
            } else {
                let rows = places.iter().map(|&place| &rows[place as usize]);
                Figures::of(rows, self.class.class.slo(), self.seconds)
            },
        };
        let groups = group(rows, |row| key(row).ok_or(()));
        groups.into_iter().map(slice).collect()
    }

    fn by_length(&self, bands: &[(&str, u64)], tokens: fn(&Row) -> Option<u64>) -> Vec<Slice> {
        let band = |tokens| bands.iter().position(|&(_, most)| tokens <= most);
        self.by(|row| band(tokens(row)?), |band| bands[band].0)
    }
}

impl Slices {
    pub(super) fn of(run: &Run, class: &ClassRun, whole: &Figures, seconds: Seconds) -> Self {
        let slicer = Slicer {
            class,
            whole,
            seconds,
        };
        let mut by_warmth = slicer.by(
            |row| row.kind.is_warm,
            |is_warm| if is_warm { "warm" } else { "cold" },
        );
        if !class.warm_up.is_empty() {
            by_warmth.push(Slice {
                name: "warm-up".to_owned(),
                figures: Figures::of(class.warm_up.iter(), class.class.slo(), Seconds::default()),
            });
        }
        let turn = |turn: u8| match turn {
            ..=LAST_TURN_APART => turn.to_string(),
            _ => format!(">{LAST_TURN_APART}"),
        };
        let replicas = &run.served_by;
        let mut by_replica = slicer.by(|row| Some(replicas.of(row)), |id| replicas.name(id));
        by_replica.sort_by(|a, b| a.name.cmp(&b.name));
        let by = run.groups.iter().enumerate().map(|(index, names)| {
            if run.selection.by[index] == REPLICA {
                return (REPLICA.to_owned(), by_replica.clone());
            }
            let mut slices = slicer.by(|row| Some(row.kind.groups[index]), |id| names.name(id));
            slices.sort_by(|a, b| a.name.cmp(&b.name));
            (run.selection.by[index].clone(), slices)
        });
        Self {
            by: by.collect(),
            by_output_length: slicer.by_length(&OUTPUT_BANDS, Row::output_tokens),
            by_prompt_length: slicer.by_length(&PROMPT_BANDS, Row::input_tokens),
            by_model: slicer.by(|row| Some(row.kind.model), |id| run.models.name(id)),
            by_replica,
            by_turn: slicer.by(|row| row.kind.turn, turn),
            by_warmth,
            over_time: periods(run, class),
        }
    }
}

fn periods(run: &Run, class: &ClassRun) -> Vec<Period> {
    let Some((extent, clock)) = run.timing.on_one_clock().zip(run.timing.clock()) else {
        return Vec::new();
    };
    let mut rest = timed(&class.rows);
    let span = extent.last_arrival - extent.first_arrival;
    if span == 0 || rest.is_empty() {
        return Vec::new();
    }
    let count = (rest.len() as u64 / MIN_REQUESTS_A_PERIOD).clamp(1, MAX_PERIODS);
    let width = span.div_ceil(count);
    let period = |index: u64| {
        let [from, to] = [index, index + 1].map(|index| {
            extent
                .first_arrival
                .saturating_add(width.saturating_mul(index))
        });
        let is_within = |row: &Row| index + 1 == count || row.start() < Some(to);
        let (rows, later) = rest.split_at(rest.partition_point(is_within));
        rest = later;
        let seconds = Seconds {
            whole: Some(width as f64 / 1e6),
            steady: None,
        };
        Period {
            span: clock.span(from, to),
            slice: Slice {
                name: clock.show(from),
                figures: Figures::of(rows.iter(), class.class.slo(), seconds),
            },
        }
    };
    (0..count).map(period).collect()
}
