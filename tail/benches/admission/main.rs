//! Prints the tables of docs/admission.md, and draws its plot. Everything runs in virtual time, so
//! the figures do not depend on the machine.
//!
//! `cargo bench -p goodput-tail --bench admission -- PLOT.svg`

#[path = "../../../cli/src/load/sim/engine/mod.rs"]
#[allow(dead_code, unused_imports)]
mod engine;
#[path = "../../tests/tail/mock.rs"]
#[allow(dead_code)]
mod mock;
mod peer;
mod plot;
mod rig;
mod search;
#[path = "../../tests/tail/traffic.rs"]
#[allow(dead_code)]
mod traffic;

use goodput_tail::Admission;

use mock::{Call, Mock, Seen};
use plot::Curve;
use rig::{Change, FLOOD_AT, Fixed, Odd, Played, Scenario, Tally, args, play};
use search::{best_fixed, best_peer};
use traffic::SLOW_BY_ITSELF;

const SEEDS: u64 = 20;
/// For the capacity and the plot, the best fixed limit is searched for on fewer seeds.
const FEW_SEEDS: u64 = 6;
const SECONDS: f64 = 120.0;

/// The last two have no batch cap. One gets slower with each stream faster than the others do, and
/// in the other each prompt stalls every stream for about 100 ms.
const SERVERS: [(&str, &str); 5] = [
    ("`--cap 32`", "--cap 32"),
    ("`--cap 96`", "--cap 96"),
    ("`--cap 256`", "--cap 256"),
    (
        "no cap",
        "--cap 1000000 --decode-base 10ms --decode-per-sequence 0.4ms",
    ),
    (
        "stalls",
        "--cap 1000000 --chunk 0 --prefill-per-token 0.1ms",
    ),
];

struct Server {
    name: &'static str,
    flags: &'static str,
    /// The most good requests a second that a fixed limit sustains under heavy overload.
    capacity: f64,
}

impl Server {
    fn measure((name, flags): (&'static str, &'static str)) -> Self {
        let mut flooded = Scenario::new(flags, 40.0, 80.0);
        flooded.counted_from = 20.0;
        let capacity = per_second(best_fixed(&flooded, FEW_SEEDS).1.chat.good, &flooded);
        Self {
            name,
            flags,
            capacity,
        }
    }

    fn at(&self, load: f64) -> Scenario {
        Scenario::new(self.flags, load * self.capacity, SECONDS)
    }
}

fn main() -> std::io::Result<()> {
    let servers = SERVERS.map(Server::measure);
    overload(&servers);
    low_load(&servers);
    bursts(&servers);
    slow_by_itself();
    floods(&servers);
    floods_of_long_answers();
    troubles(&servers[..3]);
    priorities(&servers[1]);
    match std::env::args().find(|arg| arg.ends_with(".svg")) {
        Some(path) => std::fs::write(path, goodput_against_load(&servers[1])),
        None => Ok(()),
    }
}

fn admitted(scenario: &Scenario) -> Played {
    play(scenario, SEEDS, Admission::new)
}

fn per_second(count: u64, scenario: &Scenario) -> f64 {
    count as f64 / SEEDS as f64 / (scenario.seconds - scenario.counted_from)
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole as f64)
}

fn heading(columns: &str) {
    println!(
        "\n| {columns} |\n{}|",
        "|---".repeat(columns.split('|').count())
    );
}

fn overload(servers: &[Server]) {
    heading(
        "Server | Load | No control | Best fixed (limit) | `congestion-limiter` (admitted good) \
         | Admission | Of the best: requests, tokens | Admitted good",
    );
    for server in servers {
        for load in [1.5, 2.0, 4.0] {
            let scenario = server.at(load);
            let rate = |tally: Tally| per_second(tally.good, &scenario);
            let none = play(&scenario, SEEDS, |_| Fixed::NO_CONTROL).chat;
            let (fixed, Played { chat: best, .. }) = best_fixed(&scenario, SEEDS);
            let (settings, Played { chat: peer, .. }) = best_peer(&scenario, fixed.limit);
            eprintln!("{fixed:?} {settings:?}");
            let ours = admitted(&scenario).chat;
            println!(
                "| {} | {load}× | {:.1} | {:.1} ({}) | {:.1} ({}) | {:.1} | {}, {} | {} |",
                server.name,
                rate(none),
                rate(best),
                fixed.limit,
                rate(peer),
                percent(peer.good, peer.admitted),
                rate(ours),
                percent(ours.good, best.good),
                percent(ours.good_tokens, best.good_tokens),
                percent(ours.good, ours.admitted),
            );
        }
    }
}

fn low_load(servers: &[Server]) {
    heading("Server | Capacity | Refused at 30% | At 50% | At 70% | Late at 70% with no control");
    let of = |part: u64, whole: u64| format!("{part} of {whole}");
    for server in servers {
        let refused = [0.3, 0.5, 0.7].map(|load| {
            let ours = admitted(&server.at(load)).chat;
            of(ours.sent - ours.admitted, ours.sent)
        });
        let none = play(&server.at(0.7), SEEDS, |_| Fixed::NO_CONTROL).chat;
        let (Server { name, capacity, .. }, late) = (server, none.sent - none.good);
        println!(
            "| {name} | {capacity:.1} | {} | {late} |",
            refused.join(" | ")
        );
    }
}

fn bursts(servers: &[Server]) {
    heading("Server | Burst | Good with no control | With admission | Refused");
    for server in servers {
        for burst in [(4.0, 1.0), (5.0, 1.0), (3.0, 2.0), (2.0, 4.0), (3.0, 4.0)] {
            let scenario = Scenario::in_bursts(server.flags, server.capacity, burst, 400.0);
            let none = play(&scenario, FEW_SEEDS, |_| Fixed::NO_CONTROL).chat;
            let ours = play(&scenario, FEW_SEEDS, Admission::new).chat;
            println!(
                "| {} | {}× for {} s | {} | {} | {} |",
                server.name,
                burst.0,
                burst.1,
                percent(none.good, none.sent),
                percent(ours.good, ours.sent),
                percent(ours.sent - ours.admitted, ours.sent),
            );
        }
    }
}

fn slow_by_itself() {
    heading("A request that | Refused | Runs with 1% or more refused");
    for (name, kind) in SLOW_BY_ITSELF {
        let mut runs = Vec::new();
        for share in [0.02, 0.2, 0.5, 0.8, 0.95, 1.0] {
            for rate in [2.0, 10.0, 30.0] {
                let mut mock = Mock::new(rate, 60.0);
                mock.odd = (share, kind);
                runs.extend((1..=SEEDS).map(|seed| mock.play(seed)));
            }
        }
        let refused: usize = runs.iter().map(|run| run.refused.len()).sum();
        let sent: usize = runs.iter().map(|run| run.users).sum();
        let bad = runs.iter().filter(|it| 100 * it.refused.len() >= it.users);
        let (bad, all) = (bad.count(), runs.len());
        println!("| {name} | {refused} of {sent} | {bad} of {all} |");
    }
}

fn floods(servers: &[Server]) {
    const QUIET: f64 = 0.2;
    heading("Server | Quiet tenant good | With fair shares | Goodput | With fair shares");
    for server in servers {
        let mut scenario = server.at(4.0 + QUIET);
        scenario.counted_from = FLOOD_AT;
        let [plain, fair] = [false, true].map(|is_named| {
            let share = 4.0 / (4.0 + QUIET);
            scenario.odd = Odd::Flood { share, is_named };
            admitted(&scenario)
        });
        let quiet = |it: Played| percent(it.chat.good, it.chat.sent);
        let all = |it: Played| per_second(it.chat.good + it.odd.good, &scenario);
        println!(
            "| {} | {} | {} | {:.1} | {:.1} |",
            server.name,
            quiet(plain),
            quiet(fair),
            all(plain),
            all(fair),
        );
    }
}

fn floods_of_long_answers() {
    heading(
        "Slots | A flood's tokens | Streamed | Quiet tenant good | With fair shares | Goodput with them",
    );
    for (slots, tokens, is_streamed) in [
        (32, 600, true),
        (8, 60, true),
        (4, 200, true),
        (16, 250, false),
    ] {
        let capacity = slots as f64 / (0.025 * tokens as f64);
        let quiet = f64::min(0.7, 0.3 * capacity);
        let mut mock = Mock::new(4.0 * capacity + quiet, 240.0);
        (mock.slots, mock.usual.gap) = (slots, 0.025);
        (mock.usual.tokens, mock.usual.is_streamed) = (tokens, is_streamed);
        mock.odd = (quiet / mock.rate, |call, _| Call {
            tokens: 100,
            is_streamed: true,
            ..call
        });
        mock.odd_from = 60.0;
        let [plain, fair] = [false, true].map(|is_named| {
            mock.odd_is_tenant = is_named;
            let runs: Vec<_> = (1..=SEEDS).map(|seed| mock.play(seed)).collect();
            let sum = |count: fn(&Seen) -> usize| runs.iter().map(count).sum::<usize>() as u64;
            let quiet = percent(sum(|it| it.good_odd), sum(|it| it.odd));
            (quiet, sum(|it| it.good_first_tries))
        });
        let goodput = percent(fair.1, plain.1);
        println!(
            "| {slots} | {tokens} | {is_streamed} | {} | {} | {goodput} |",
            plain.0, fair.0
        );
    }
}

fn troubles(servers: &[Server]) {
    heading(
        "Trouble | Server | Best fixed | Admission | Of the best | Admitted good | Lowest limit",
    );
    let speed = |factor| Change::Speed { at: 40.0, factor };
    let frozen = Change::Frozen {
        at: 30.0,
        until: 60.0,
    };
    for (name, load, change, odd) in [
        ("half the speed", 2.0, speed(0.5), Odd::None),
        ("twice the speed", 4.0, speed(2.0), Odd::None),
        ("frozen for 30 s", 2.0, frozen, Odd::None),
        (
            "5% of prompts have 16,000 tokens",
            2.0,
            Change::None,
            Odd::HugePrompts(0.05, 16_000),
        ),
        (
            "1% have 100,000",
            2.0,
            Change::None,
            Odd::HugePrompts(0.01, 100_000),
        ),
        ("20% are read slowly", 2.0, Change::None, Odd::SlowReaders),
    ] {
        for server in servers {
            // A change is judged by the requests that arrive from 70 s to 80 s.
            let counted_from = if odd == Odd::None { 70.0 } else { 20.0 };
            let scenario = Scenario {
                seconds: 80.0,
                counted_from,
                change,
                odd,
                ..server.at(load)
            };
            let (best, ours) = (best_fixed(&scenario, SEEDS).1.chat, admitted(&scenario));
            println!(
                "| {name} | {} | {:.1} | {:.1} | {} | {} | {} |",
                server.name,
                per_second(best.good, &scenario),
                per_second(ours.chat.good, &scenario),
                percent(ours.chat.good, best.good),
                percent(ours.chat.good, ours.chat.admitted),
                ours.lowest_limit
                    .map_or("none".into(), |limit| limit.to_string()),
            );
        }
    }
}

fn priorities(server: &Server) {
    heading("Chat's load | Batch's load | Order | Chat good | Chat a second | Batch a second");
    for (chat, batch) in [(0.6, 2.0), (2.0, 2.0)] {
        for order in [&[][..], &["chat", "batch"]] {
            let mut scenario = server.at(chat + batch);
            scenario.batch_share = batch / (chat + batch);
            let gate = |monitor: &_| Admission::new(monitor).priority(order).unwrap();
            let played = play(&scenario, SEEDS, gate);
            println!(
                "| {chat}× | {batch}× | {} | {} | {:.1} | {:.1} |",
                if order.is_empty() {
                    "equal"
                } else {
                    "chat first"
                },
                percent(played.chat.good, played.chat.sent),
                per_second(played.chat.good, &scenario),
                per_second(played.batch.good, &scenario),
            );
        }
    }
}

/// The rivals keep the settings that are best at twice the capacity.
fn goodput_against_load(server: &Server) -> String {
    let (fixed, _) = best_fixed(&server.at(2.0), FEW_SEEDS);
    let (peer, _) = best_peer(&server.at(2.0), fixed.limit);
    let curve = |name, colour, dashes, play: &dyn Fn(&Scenario) -> Played| {
        let loads = [0.25, 0.5, 0.75, 0.9, 1.0, 1.1, 1.25, 1.5, 2.0, 3.0, 4.0];
        let points = loads.map(|load| {
            let scenario = server.at(load);
            (load, per_second(play(&scenario).chat.good, &scenario))
        });
        Curve {
            name,
            colour,
            dashes,
            points: points.to_vec(),
        }
    };
    let curves = [
        curve("Admission", "#0072b2", "none", &admitted),
        curve("Best fixed limit", "#222", "2 4", &|it| {
            play(it, SEEDS, |_| fixed)
        }),
        curve("congestion-limiter", "#e69f00", "8 4", &|it| {
            peer.play(it, SEEDS)
        }),
        curve("No control", "#cc3311", "10 3 2 3", &|it| {
            play(it, SEEDS, |_| Fixed::NO_CONTROL)
        }),
    ];
    plot::svg(
        &format!("Good requests a second, at {}", server.flags),
        &curves,
    )
}
