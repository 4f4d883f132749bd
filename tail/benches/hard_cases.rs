//! Admission where it is most easily wrong: healthy servers that look overloaded, and small ones
//! that hide an overload. Everything runs in virtual time.
//!
//! `cargo bench -p goodput-tail --bench hard_cases -- [FIRST_SEED]`

#[path = "../tests/tail/mock.rs"]
#[allow(dead_code)]
mod mock;
#[path = "../tests/tail/traffic.rs"]
#[allow(dead_code)]
mod traffic;

use std::ops::Range;

use mock::{Mock, Rank};
use traffic::{SLOW_BY_ITSELF, START_NEARLY_LATE, after_a_mixed_overload, in_steps, swing};

const SEEDS: u64 = 20;

/// Each is made to traffic in which every request turns slow by itself after 20 s.
type Change = fn(&mut Mock);

const CHANGES: [(&str, &[f64], Change); 7] = [
    ("Half turn slow", &[0.5, 5.0, 20.0], |it| it.odd.0 = 0.5),
    ("90% turn slow", &[0.5, 5.0, 20.0], |it| it.odd.0 = 0.9),
    ("All turn slow", &[0.5, 5.0, 20.0], |_| {}),
    ("And 20 times as many come", &[0.5, 1.0], |it| {
        it.load = |at| if at >= 20.0 { 20.0 } else { 1.0 };
    }),
    ("And ever more come", &[0.5, 1.0], |it| {
        it.load = |at| 1.0 + (at - 20.0).max(0.0);
    }),
    ("Bursts of 60 slow ones", &[0.5, 5.0], |it| {
        (it.odd.0, it.odd_bursts) = (0.0, 60);
    }),
    ("Bursts of 300", &[0.5, 5.0], |it| {
        (it.odd.0, it.odd_bursts) = (0.0, 300);
    }),
];

type Delay = fn(f64, usize) -> [f64; 2];

const DELAYS: [(&str, Delay); 3] = [
    ("A delay drifts up to 10 s", |now, _| {
        [1.0 + (now - 20.0).clamp(0.0, 60.0) / 1.2, 1.0]
    }),
    ("One grows to 5 s, and ends", |now, _| match now {
        20.0..45.0 => [now - 19.0, 1.0],
        _ => [1.0; 2],
    }),
    ("One swings to 8 s every 30 s", swing),
];

fn main() {
    let first = std::env::args().find_map(|arg| arg.parse().ok());
    let first_seed = first.unwrap_or(0);
    healthy_servers(first_seed);
    small_servers(first_seed..first_seed + 2 * SEEDS);
    let runs = (first_seed..first_seed + 10 * SEEDS).map(|it| after_a_mixed_overload().play(it));
    let slow = runs.filter(|it| it.refused.last() > Some(&60.0)).count();
    println!(
        "\nRuns that still refused 20 s after a mixed overload: {slow} of {}",
        10 * SEEDS
    );
}

fn healthy_servers(first_seed: u64) {
    println!("| Healthy server | Refused | Runs with over 1% | Worst run |\n|---|---|---|---|");
    let slow = SLOW_BY_ITSELF.map(|(_, kind)| kind);
    for (name, rates, change) in CHANGES {
        let mut mocks = Vec::new();
        for &kind in slow.iter().chain(&START_NEARLY_LATE) {
            for (&rate, first) in rates.iter().flat_map(|it| [(it, 0.05), (it, 0.4)]) {
                let mut mock = Mock::new(rate, 50.0);
                (mock.usual.first, mock.odd, mock.odd_from) = (first, (1.0, kind), 20.0);
                change(&mut mock);
                mocks.push(mock);
            }
        }
        print_refusals(name, &mocks, first_seed);
    }
    for (name, delay) in DELAYS {
        let mocks = [0.5, 1.0, 2.0, 5.0, 20.0].map(|rate| {
            let mut mock = Mock::new(rate, 100.0);
            (mock.usual.first, mock.slowness) = (0.2, delay);
            mock
        });
        print_refusals(name, &mocks, first_seed);
    }
}

fn print_refusals(name: &str, mocks: &[Mock], first_seed: u64) {
    let plays = mocks.iter().flat_map(|it| (0..SEEDS).map(move |_| it));
    let runs = Vec::from_iter(plays.zip(first_seed..).map(|(it, seed)| it.play(seed)));
    let refused: usize = runs.iter().map(|it| it.refused.len()).sum();
    let sent: usize = runs.iter().map(|it| it.users).sum();
    let shares = runs
        .iter()
        .map(|it| it.refused.len() as f64 / it.users as f64);
    let bad = shares.clone().filter(|&share| share > 0.01).count();
    let (worst, all) = (100.0 * shares.fold(0.0, f64::max), runs.len());
    println!("| {name} | {refused} of {sent} | {bad} of {all} | {worst:.1}% |");
}

fn small_servers(seeds: Range<u64>) {
    println!("\n| Overloaded server | Good | Late | Runs with a quarter late |\n|---|---|---|---|");
    for rate in [2.2, 3.3] {
        let name = format!("4 slots in steps, {rate} a second");
        print_goodput(&name, &in_steps(rate), seeds.clone());
    }
    let any: Rank = |_, arrived| (arrived * 1e4).fract();
    for (slots, tokens) in [(4, 50), (4, 400), (8, 50), (8, 400)] {
        for (order, rank, patience) in [
            ("in order", None, 10.0),
            ("in no order", Some(any), 10.0),
            ("in no order", Some(any), 3.0),
        ] {
            let capacity = slots as f64 / (0.05 + 0.02 * tokens as f64);
            let mut mock = Mock::new(2.5 * capacity, 140.0);
            (mock.slots, mock.usual.tokens) = (slots, tokens);
            (mock.rank, mock.gives_up_after) = (rank, patience);
            mock.load = |at| if at < 20.0 { 0.2 } else { 1.0 };
            let name = format!("{slots} slots {order}, {tokens} tokens, {patience} s of patience");
            print_goodput(&name, &mock, seeds.clone());
        }
    }
}

fn print_goodput(name: &str, mock: &Mock, seeds: Range<u64>) {
    let runs = Vec::from_iter(seeds.map(|seed| mock.play(seed)));
    let good = runs.iter().map(|it| it.good_first_tries).sum::<usize>() / runs.len();
    let late = runs.iter().map(|it| it.late).sum::<usize>() / runs.len();
    let bad = runs.iter().filter(|it| 4 * it.late > it.users).count();
    println!("| {name} | {good} | {late} | {bad} of {} |", runs.len());
}
