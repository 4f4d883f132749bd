//! A class's figures again, for each kind of request and each stretch of time.

use std::collections::BTreeMap;

use serde::Serialize;

use super::figures::Figures;
use super::row::Row;
use super::run::{ClassRun, Run};
use crate::render::format;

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
    pub by_output_length: Vec<Slice>,
    pub by_prompt_length: Vec<Slice>,
    pub by_model: Vec<Slice>,
    /// Whether part of the prompt came from the cache; and the warm-up, if there was one.
    pub by_warmth: Vec<Slice>,
    pub over_time: Vec<Period>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Slice {
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
}

/// The requests that arrived in one stretch, in seconds from the run's first arrival.
#[derive(Clone, Debug, Serialize)]
pub struct Period {
    pub from_s: f64,
    pub to_s: f64,
    #[serde(flatten)]
    pub slice: Slice,
}

impl Slices {
    pub(super) fn of(run: &Run, class: &ClassRun, whole: &Figures) -> Self {
        let slo = class.class.slo();
        let slices = |group_of: &dyn Fn(&Row) -> Option<usize>,
                      name_of: &dyn Fn(usize) -> String|
         -> Vec<Slice> {
            let mut groups: BTreeMap<usize, Vec<&Row>> = BTreeMap::new();
            for row in &class.rows {
                // Requests that cannot be placed come last, so that the slices add up.
                groups
                    .entry(group_of(row).unwrap_or(usize::MAX))
                    .or_default()
                    .push(row);
            }
            let slice = |(group, rows): (usize, Vec<&Row>)| Slice {
                name: if group == usize::MAX {
                    UNKNOWN.to_owned()
                } else {
                    name_of(group)
                },
                figures: if rows.len() == class.rows.len() {
                    whole.clone()
                } else {
                    Figures::of(rows.into_iter(), slo, run.timing.seconds())
                },
            };
            groups.into_iter().map(slice).collect()
        };
        let by_length = |bands: &[(&str, u64)], tokens: fn(&Row) -> Option<u64>| {
            slices(
                &|row| {
                    tokens(row)
                        .and_then(|tokens| bands.iter().position(|&(_, most)| tokens <= most))
                },
                &|band| bands[band].0.to_owned(),
            )
        };

        let mut by_warmth = slices(&|row| row.cache_hit.map(usize::from), &|warm| {
            ["cold", "warm"][warm].to_owned()
        });
        if !class.warm_up.is_empty() {
            by_warmth.push(Slice {
                name: "warm-up".to_owned(),
                figures: Figures::of(class.warm_up.iter(), slo, None),
            });
        }
        Self {
            by_output_length: by_length(&OUTPUT_BANDS, |row| row.output_tokens.get()),
            by_prompt_length: by_length(&PROMPT_BANDS, |row| row.input_tokens.get()),
            by_model: slices(&|row| Some(row.model.into()), &|model| {
                run.model_name(model).to_owned()
            }),
            by_warmth,
            over_time: periods(run, class),
        }
    }
}

const UNKNOWN: &str = "unknown";

fn periods(run: &Run, class: &ClassRun) -> Vec<Period> {
    let Some(extent) = run.timing.on_one_clock() else {
        return Vec::new();
    };
    let mut rest = &class.rows[class.rows.partition_point(|row| row.start.get().is_none())..];
    let span = extent.last_arrival - extent.first_arrival;
    if span == 0 || rest.is_empty() {
        return Vec::new();
    }
    let count = (rest.len() as u64 / MIN_REQUESTS_A_PERIOD).clamp(1, MAX_PERIODS);
    let width = span.div_ceil(count);
    let period = |index: u64| {
        let end = extent
            .first_arrival
            .saturating_add(width.saturating_mul(index + 1));
        let is_within = |row: &Row| index + 1 == count || row.start.get() < Some(end);
        let (rows, later) = rest.split_at(rest.partition_point(is_within));
        rest = later;
        let seconds = width as f64 / 1e6;
        let from_s = index as f64 * seconds;
        Period {
            from_s,
            to_s: from_s + seconds,
            slice: Slice {
                name: if index == 0 {
                    "0 s".to_owned()
                } else {
                    format::millis(from_s * 1e3)
                },
                figures: Figures::of(rows.iter(), class.class.slo(), Some(seconds)),
            },
        }
    };
    (0..count).map(period).collect()
}
