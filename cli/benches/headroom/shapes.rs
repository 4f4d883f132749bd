//! `report`'s estimate against what `sim --capacity` finds.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const CHAT: &str = "ttft=1s,tpot=40ms";

/// The limits, the options of `sim`, and whether a cap that light traffic hides decides the capacity.
const SHAPES: [(&str, &str, bool); 11] = [
    (CHAT, "", false),
    (CHAT, "--cap 256", false),
    (CHAT, "--cap 4096 --decode-per-sequence 1ms", false),
    ("ttft=500ms,tpot=20ms", "--cap 256", false),
    ("ttft=3s,tpot=60ms", "--prompt-tokens mean=6000", false),
    (
        "ttft=1s,tpot=100ms",
        "--prompt-tokens mean=6000 --output-tokens mean=50",
        false,
    ),
    ("e2e=20s,target=95%", "--cap 64 --arrivals gamma", false),
    (CHAT, "--cap 256 --replicas 2", false),
    (CHAT, "--cap 32", true),
    (CHAT, "--kv-tokens 40000", true),
    (
        "ttft=600ms,tpot=100ms",
        "--cap 4096 --prompt-tokens 5000..7000 --output-tokens mean=20",
        false,
    ),
];

pub fn run() -> Result<()> {
    let mut wrong = 0;
    for (slo, options, is_hidden) in SHAPES {
        let sim = format!("sim --slo {slo} {options}");
        let capacity = goodput(&format!("{sim} --capacity"))?["capacity"]["value"].as_f64();
        let capacity = capacity.context("the search found no capacity")?;
        let estimates = |share: f64| -> Result<Vec<_>> {
            let estimate = |seed| {
                let load = format!("--rate {} --duration 5m --seed {seed}", share * capacity);
                let found = &goodput(&format!("{sim} {load}"))?["headroom"];
                Ok(found["capacity_rps"]
                    .as_f64()
                    .zip(found["is_ceiling"].as_bool()))
            };
            (101..=105)
                .map(estimate)
                .filter_map(Result::transpose)
                .collect()
        };
        let (half, near) = (estimates(0.5)?, estimates(0.9)?);
        let is_right = |&(rps, is_ceiling): &(f64, bool)| match is_hidden {
            true => is_ceiling,
            false => (rps / capacity - 1.0).abs() <= 0.2,
        };
        wrong += 5 - half.iter().filter(|it| is_right(it)).count();
        let [half, near] = [half, near].map(|it| crate::errors(&it, capacity));
        println!("  {sim}: {capacity} a second; at 50%, {half}; at 90%, {near}");
    }
    ensure!(
        wrong == 0,
        "{wrong} estimates at half of capacity were wrong"
    );
    Ok(())
}

fn goodput(words: &str) -> Result<Value> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_goodput"));
    let output = command
        .args(words.split_whitespace())
        .arg("--json")
        .output()?;
    let message = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{words}: {message}");
    Ok(serde_json::from_slice(&output.stdout)?)
}
