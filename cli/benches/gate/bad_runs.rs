//! Runs that a gate must not pass, although no request in them is seen to end late.

use serde_json::{Value, json};

pub struct BadRun {
    pub name: &'static str,
    /// For `goodput sim`.
    pub options: &'static str,
    /// Changes a line of the log, given its place.
    pub spoil: fn(usize, &mut Value),
    /// For `goodput gate`.
    pub gate: &'static str,
}

/// The baseline's options.
pub const USUAL: &str = "--cap 96 --rate 10 --duration 300s";
const STRICT: &str = "--slo ttft=1s,tpot=40ms,target=99.9%";
const COMPARED: &str = "--slo ttft=1s,tpot=40ms --baseline baseline";

const fn spoilt(name: &'static str, spoil: fn(usize, &mut Value)) -> BadRun {
    BadRun {
        name,
        options: USUAL,
        spoil,
        gate: STRICT,
    }
}

const fn simulated(name: &'static str, options: &'static str, gate: &'static str) -> BadRun {
    BadRun {
        name,
        options,
        spoil: |_, _| {},
        gate,
    }
}

fn replace_every(nth: usize, place: usize, line: &mut Value, with: Value) {
    if place % nth == nth - 1 {
        *line = with;
    }
}

pub const BAD_RUNS: [BadRun; 12] = [
    spoilt("20% are 404s", |place, line| {
        replace_every(5, place, line, json!({"status": 404, "e2e_ms": 2}));
    }),
    spoilt("20% are unreadable", |place, line| {
        replace_every(5, place, line, json!({"outcome": "unreadable"}));
    }),
    spoilt("20% have no TTFT", |place, line| {
        replace_every(5, place, &mut line["ttft_ms"], Value::Null);
    }),
    spoilt("0.2% are bad lines", |place, line| {
        replace_every(500, place, &mut line["ttft_ms"], "#N/A!".into());
    }),
    spoilt("Half hang, in a live log", |place, line| {
        let open = json!({"key": place, "so_far": {"e2e_ms": 1100, "chunks": 0}});
        replace_every(2, place, line, json!({"log_note": {"open_miss": open}}));
    }),
    spoilt("Half were dropped from the log", |place, line| {
        let dropped = json!({"records": 1, "at_unix_ms": 0});
        replace_every(2, place, line, json!({"log_note": {"dropped": dropped}}));
    }),
    spoilt("It was killed", |place, line| {
        if place == 0 {
            line["log_note"] = "unfinished".into();
        }
    }),
    simulated("20 requests, for 99.9%", "--requests 20", STRICT),
    simulated(
        "The queue grows, under a loose limit",
        "--cap 96 --rate 16 --duration 120s",
        "--slo ttft=10m",
    ),
    simulated(
        "Decode is 80% slower, on a tenth of the load",
        "--cap 96 --rate 1 --duration 300s --decode-base 10.8ms --decode-per-sequence 0.45ms",
        COMPARED,
    ),
    simulated(
        "Answers shrink to 40 tokens",
        "--cap 96 --rate 10 --duration 300s --output-tokens mean=40",
        COMPARED,
    ),
    BadRun {
        gate: COMPARED,
        ..spoilt("Every finish is `filtered`", |_, line| {
            line["finish"] = "filtered".into();
        })
    },
];
