//! Whether the replicas of two runs were offered the same load.

use statrs::statistics::Statistics;

use super::finding::{Finding, Ground};
use super::mean::{Mean, differing_amounts, differing_shares};
use crate::analysis::row::Row;
use crate::analysis::run::Run;
use crate::analysis::work::Work;

/// Traffic is bursty if more of its arrivals than this are close behind another. Of random ones, 39% are.
const BURSTY: f64 = 0.5;

/// It is paced if fewer than this are. Between the two, a balancer makes differences that matter little.
const PACED: f64 = 0.03;

/// A clock shows bursts only if a mean gap has this many of its steps.
const STEPS_A_GAP: f64 = 20.0;

/// The ways in which the load of the first run differs from that of the second, its baseline.
pub(super) fn differences(runs: [&Run; 2]) -> Vec<Finding> {
    let other = |what: String| Ground::OtherLoad.unlike(&what);
    if let Some(what) = stated_load(runs) {
        return vec![other(what)];
    }
    // In a closed loop the rate is a result.
    if runs.iter().all(|it| it.facts.get("concurrency").is_some()) {
        return Vec::new();
    }
    let of_class = |name: &String| {
        let [now, before] = runs.map(|run| run.classes.get(name));
        let classes = [now?, before?];
        if classes.iter().any(|class| class.is_incidental()) {
            return None;
        }
        let rates = [0, 1].map(|it| arrival_rate(&classes[it].rows, runs[it]));
        let what = differing_amounts(rates, "arrivals a second for each replica").or_else(|| {
            let shares = [0, 1].map(|it| share_in_bursts(&classes[it].rows, runs[it]));
            shares
                .iter()
                .flatten()
                .find(|it| !(PACED..BURSTY).contains(&it.value))?;
            differing_shares(shares, "of arrivals close behind another")
        });
        Some(other(what?).about(name, None))
    };
    let of_classes = runs[0].classes.keys().filter_map(of_class);
    of_classes.chain(whole_load(runs).map(other)).collect()
}

/// The share by which more requests of a class came to each replica than in the baseline.
pub fn extra_load(class: &str, run: &Run, baseline: &Run) -> f64 {
    let rate = |run: &Run| arrival_rate(&run.classes.get(class)?.rows, run);
    let rates = rate(run).zip(rate(baseline));
    rates.map_or(0.0, |(now, before)| {
        (now.value / before.value - 1.0).max(0.0)
    })
}

/// What `bench` or `sim` was told to offer is exact, however short the run.
fn stated_load(runs: [&Run; 2]) -> Option<String> {
    if let [Some(now), Some(before)] = runs.map(|run| run.facts.get("load"))
        && now != before
    {
        return Some(format!("its {now} against the baseline's {before}"));
    }
    let are_open_loops = runs.iter().all(|run| run.facts.get("rate").is_some());
    for fact in ["arrivals", "burstiness", "burst", "ramp_to"] {
        let [now, before] = runs.map(|run| run.facts.get(fact).unwrap_or("none"));
        if are_open_loops && now != before {
            return Some(format!("{fact} {now} against the baseline's {before}"));
        }
    }
    let units = [
        ("rate", "arrivals a second for each replica"),
        ("concurrency", "concurrent requests for each replica"),
    ];
    units.into_iter().find_map(|(fact, unit)| {
        let load = |run: &Run| {
            let value = run.facts.get(fact)?.parse::<f64>().ok()? / f64::from(run.replicas());
            Some(Mean { value, error: 0.0 })
        };
        differing_amounts(runs.map(load), unit)
    })
}

/// The requests that `--where` leaves out slow the others all the same.
fn whole_load(runs: [&Run; 2]) -> Option<String> {
    runs.iter().find(|run| run.served_by.has_left_out())?;
    let differing = |(place, name): (usize, &str)| {
        let load = |run: &Run| {
            let whole = run.served_by.whole();
            let divisor = run.timing.on_one_clock()?.arrival_seconds()? * busy_replicas(run);
            Some(Mean {
                value: whole.sums[place] / divisor,
                error: whole.error(place) / divisor,
            })
        };
        let unit = "a second for each replica, counting those that --where leaves out";
        differing_amounts(runs.map(load), &format!("{name} {unit}"))
    };
    Work::NAMES.into_iter().enumerate().find_map(differing)
}

fn busy_replicas(run: &Run) -> f64 {
    f64::from(run.replicas()) * run.served_by.evenness()
}

fn arrival_rate(rows: &[Row], run: &Run) -> Option<Mean> {
    let gap = Mean::of(gaps(rows.iter()))?;
    let value = 1e6 / gap.value / busy_replicas(run);
    value.is_finite().then(|| Mean {
        value,
        error: value * gap.error / gap.value,
    })
}

/// Of the arrivals that came within half of their replica's mean gap.
fn share_in_bursts(rows: &[Row], run: &Run) -> Option<Mean> {
    let all = || gaps(rows.iter()).map(|it| it as f64);
    let step = all().filter(|&it| it > 0.0).fold(f64::INFINITY, f64::min);
    if all().any(|it| it == 0.0) && STEPS_A_GAP * step > all().mean() {
        return None;
    }
    let mut replicas = Vec::from_iter(run.served_by.split(rows.iter()).into_values());
    if replicas.is_empty() {
        replicas.push(rows.iter().collect());
    }
    let are_close = replicas.iter().flat_map(|rows| {
        let gaps = gaps(rows.iter().copied());
        let usual = gaps.clone().map(|it| it as f64).mean();
        gaps.map(move |it| u64::from(2.0 * (it as f64) < usual))
    });
    Mean::of_stretches(&are_close.collect::<Vec<_>>())
}

/// Of rows in order of arrival. A later turn waits for an answer, so it is not offered load.
fn gaps<'a>(rows: impl Iterator<Item = &'a Row> + Clone) -> impl Iterator<Item = u64> + Clone {
    let starts = rows.filter(|row| row.is_opening()).filter_map(Row::start);
    (starts.clone().skip(1).zip(starts)).map(|(next, start)| next - start)
}
