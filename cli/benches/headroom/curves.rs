//! The estimate on servers whose steps are not a straight line.

use std::time::Duration;

use anyhow::Result;
use goodput::headroom::Estimator;

use crate::fleet::{Fleet, slo};
use crate::server::{Model, knee_step};

type Step = fn(f64, f64) -> f64;

/// The milliseconds of a step with `n` sequences and `p` prompt tokens.
const STEPS: [(&str, Step); 5] = [
    ("prompts add to the step", |n, p| 6.0 + 0.25 * n + 0.02 * p),
    ("padded to a multiple of 8", |n, p| {
        6.0 + 2.0 * (n / 8.0).ceil() + 0.02 * p
    }),
    ("a square root", |n, p| 4.0 + 3.0 * n.sqrt() + 0.02 * p),
    ("a parabola", |n, p| {
        6.0 + 0.15 * n + 0.004 * n * n + 0.02 * p
    }),
    ("a knee at 32", knee_step),
];

pub fn run() -> Result<()> {
    for (name, step) in STEPS {
        let model = Model { cap: 4096, step };
        let holds = |rate| Fleet::new(model, 1, 0, false).holds(rate, 3.0 * 3600.0);
        let capacity = crate::highest([1.0, 32.0], 9, holds);
        let [half, near] = [0.5, 0.9].map(|share| {
            let estimate = |seed| estimate(model, share * capacity, seed);
            crate::errors(&Vec::from_iter((101..=105).filter_map(estimate)), capacity)
        });
        println!("  {name}: {capacity:.1} a second; at 50%, {half}; at 90%, {near}");
    }
    Ok(())
}

fn estimate(model: Model, rate: f64, seed: u64) -> Option<(f64, bool)> {
    let (mut fleet, slo) = (Fleet::new(model, 1, seed, false), slo());
    fleet.records = Some(Vec::new());
    fleet.serve(rate, 300.0);
    let mut estimator = Estimator::default();
    for (record, arrival) in fleet.records? {
        estimator.add(&record, &slo, Duration::from_secs_f64(arrival));
    }
    estimator.capacity().map(|it| (it.rps, it.is_ceiling))
}
