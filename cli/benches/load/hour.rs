//! Whether the capacity that `sim` finds holds for an hour of traffic that the search has not seen.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::simulate;

/// The search itself uses the seeds 0 to 2.
const SEEDS: [u32; 3] = [101, 102, 103];
const TOLERANCE: f64 = 0.02;

const CONFIGURATIONS: [&str; 10] = [
    "--slo ttft=1s,tpot=40ms",
    "--slo ttft=5s",
    "--slo ttft=1s,tpot=40ms --cap 32",
    "--slo ttft=1s,tpot=40ms,target=95% --output-tokens mean=2000",
    "--slo ttft=500ms,tpot=20ms --cap 256",
    "--slo ttft=2s,tpot=40ms,target=90% --replicas 4 --cap 32",
    "--slo ttft=3s,tpot=60ms --prompt-tokens mean=6000",
    "--slo e2e=20s,target=95% --cap 64 --arrivals gamma",
    "--slo ttft=2s,tpot=40ms --turns 4 --turn-pause 10s --prefix-cache --kv-tokens 150000",
    "--slo ttfa=30s,reader_wait=1s,target=95% --reasoning-tokens mean=600",
];

pub fn run() -> Result<()> {
    let mut wrong = 0;
    for options in CONFIGURATIONS {
        let found = simulate(&format!("{options} --capacity"))?;
        let capacity = number(&found["capacity"]["value"])?;
        let target = number(&found["sweep"]["target"])?;
        let attained = |rate: f64| -> Result<[f64; 2]> {
            let mut range = [1.0_f64, 0.0];
            for seed in SEEDS {
                let hour = simulate(&format!(
                    "{options} --rate {rate} --duration 1h --seed {seed}"
                ))?;
                let attainment = number(&hour["classes"]["default"]["attainment"])?;
                range = [range[0].min(attainment), range[1].max(attainment)];
            }
            Ok(range)
        };
        let (at, above) = (attained(capacity)?, attained(capacity * 1.15)?);
        wrong += u32::from(at[0] < target - TOLERANCE || above[1] >= target);
        let [at, above] = [at, above].map(|range| range.map(|share| share * 100.0));
        println!("  {options}: {capacity} a second attains {at:.1?}%, and 15% more {above:.1?}%");
    }
    ensure!(wrong == 0, "{wrong} capacities were wrong in some hour");
    Ok(())
}

fn number(value: &Value) -> Result<f64> {
    value.as_f64().context("the report lacks a figure")
}
