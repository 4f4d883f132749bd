//! Kubernetes' HPA through a day whose load goes from one to four times and back.

use std::collections::VecDeque;
use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use goodput::snapshot::Snapshot;

use crate::fleet::{Fleet, TIME_TO_START, slo};
use crate::highest;
use crate::server::{Model, knee_step, straight_step};

const DAY: f64 = 86_400.0;
const LEAST_RATE: f64 = 25.0;
const FIRST_REPLICAS: usize = 4;
/// As in `examples/fleet/keda.yaml`.
const MOST_REPLICAS: usize = 20;
/// The streams at which a step takes as long as TPOT may.
const STREAMS_AT_LIMIT: usize = 136;

// HPA's defaults.
const SYNC: f64 = 15.0;
const TOLERANCE: f64 = 0.1;
const SYNCS_BEFORE_SCALING_DOWN: usize = 20;

#[derive(Clone, Copy)]
struct Day {
    attainment: f64,
    replica_hours: f64,
}

pub fn run() -> Result<()> {
    let mut wrong = 0;
    for cap in [256, 32] {
        let (model, target) = (
            Model {
                cap,
                step: straight_step,
            },
            slo().target(),
        );
        let cheapest = |range, day: &dyn Fn(f64) -> Day| {
            let setting = highest(range, 5, |setting| day(setting).attainment >= target);
            (setting, day(setting))
        };
        let gauge = on_the_rule(model);
        let capacities = capacities(model);
        let (_, best) = cheapest([0.95, 1.1], &|it| scheduled(model, &capacities, it));
        let show = |name: &str, day: Day| {
            println!(
                "  cap {cap}, {name}: {:.2}% good on {:.0} replica-hours, {:.2} times the best",
                100.0 * day.attainment,
                day.replica_hours,
                day.replica_hours / best.replica_hours
            );
        };
        show("the best schedule", best);
        show("the rule", gauge);
        let most = cap.min(STREAMS_AT_LIMIT) as f64;
        let (tuned, day) = cheapest([0.25 * most, most], &|it| on_open_requests(model, it));
        show(&format!("{tuned:.0} open requests, tuned afterwards"), day);
        let usual = (0.8 * most).round();
        show(
            &format!("{usual} open requests"),
            on_open_requests(model, usual),
        );
        wrong += u32::from(gauge.attainment < target);
        wrong += u32::from(gauge.replica_hours > 1.4 * best.replica_hours);
    }
    let day = on_the_rule(Model {
        cap: 4096,
        step: knee_step,
    });
    let (good, hours) = (100.0 * day.attainment, day.replica_hours);
    println!("  a knee at 32, the rule: {good:.2}% good on {hours:.0} replica-hours");
    ensure!(wrong == 0, "the rule missed the target, or cost too much");
    Ok(())
}

fn rate(at: f64) -> f64 {
    LEAST_RATE * (2.5 - 1.5 * (TAU * at / DAY).cos())
}

/// A replica's term in `fleet:llm_replicas:needed`.
fn called_for(snapshot: Snapshot) -> f64 {
    let least = snapshot.cautious_demand_ratio.map_or(1.0, |it| it.min(2.0));
    least.max(snapshot.demand_ratio.unwrap_or(0.0) / 0.9)
}

fn live(mut fleet: Fleet, mut size: impl FnMut(&Fleet) -> usize) -> Day {
    while fleet.now < DAY {
        fleet.serve(rate(fleet.now), SYNC);
        let size = size(&fleet);
        fleet.scale_to(size);
    }
    Day {
        attainment: 1.0 - fleet.missed as f64 / fleet.arrived as f64,
        replica_hours: fleet.replica_seconds / 3600.0,
    }
}

/// HPA on an external metric whose target is an average of 1. It reads the value of one sync before.
fn autoscaled(model: Model, has_monitors: bool, mut metric: impl FnMut(&Fleet) -> f64) -> Day {
    let (mut wishes, mut scraped) = (VecDeque::from([FIRST_REPLICAS]), FIRST_REPLICAS as f64);
    live(
        Fleet::new(model, FIRST_REPLICAS, 1, has_monitors),
        |fleet| {
            let (needed, size) = (std::mem::replace(&mut scraped, metric(fleet)), fleet.size());
            let wish = match (needed / size as f64 - 1.0).abs() <= TOLERANCE {
                true => size,
                false => (needed.ceil() as usize).clamp(1, MOST_REPLICAS),
            };
            wishes.push_front(wish);
            wishes.truncate(SYNCS_BEFORE_SCALING_DOWN);
            let least = wishes.iter().copied().max().unwrap_or(size).min(size);
            wish.clamp(least, size + size.max(4))
        },
    )
}

fn on_the_rule(model: Model) -> Day {
    autoscaled(model, true, |fleet| fleet.snapshots().map(called_for).sum())
}

/// On the mean of the last minute.
fn on_open_requests(model: Model, each: f64) -> Day {
    let mut open = VecDeque::new();
    autoscaled(model, false, |fleet| {
        open.push_front(fleet.open() as f64);
        open.truncate(4);
        open.iter().sum::<f64>() / open.len() as f64 / each
    })
}

/// The rate that holds for an hour on one replica, on two, and so on past the day's peak.
fn capacities(model: Model) -> Vec<f64> {
    let mut capacities = Vec::new();
    while capacities.last() < Some(&(1.1 * rate(DAY / 2.0))) {
        let size = capacities.len() + 1;
        let holds = |rate| Fleet::new(model, size, 0, false).holds(rate, 3600.0);
        capacities.push(highest([6.0, 18.0].map(|it| it * size as f64), 7, holds));
    }
    capacities
}

/// The fewest replicas for each moment, started in time, if each size carries `stretch` times its
/// capacity.
fn scheduled(model: Model, capacities: &[f64], stretch: f64) -> Day {
    let size = |now: f64| {
        let rate = rate(now).max(rate(now + TIME_TO_START));
        1 + capacities.partition_point(|capacity| capacity * stretch < rate)
    };
    live(Fleet::new(model, size(0.0), 1, false), |fleet| {
        size(fleet.now)
    })
}
