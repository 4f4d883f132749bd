//! Seven requests to a simulated model, each going right or wrong in its own way.
//!
//! Run it with `cargo run -p goodput --example quickstart`.

use std::thread;
use std::time::Duration;

use goodput::{Class, Finish, Monitor, Slo, TrackExt};

fn main() -> Result<(), goodput::Error> {
    let slo = Slo::builder()
        .ttft(millis(500))
        .tpot(millis(40))
        .max_gap(millis(400))
        .min_samples(5)
        .build()?;
    let monitor = Monitor::builder(Class::new(slo).stage("queue", millis(200)))
        .on_record(|done| {
            let id = done.record().id.as_deref().unwrap_or_default();
            match done.diagnosis() {
                Some(diagnosis) => println!("{id:<12}{}\n{:<14}{diagnosis}", done.verdict(), ""),
                None => println!("{id:<12}{}", done.verdict()),
            }
        })
        .build()?;

    println!("The token source is simulated: no model is loaded.");
    println!("Limits: first token 500ms, 40ms a token, longest gap 400ms.\n");
    thread::scope(|scope| {
        for script in scripts() {
            let monitor = monitor.clone();
            scope.spawn(move || serve(&monitor, script));
        }
    });
    println!("\n{}", monitor.snapshot());
    Ok(())
}

/// What a service does for each request.
fn serve(monitor: &Monitor, script: Script) {
    // The clock starts on arrival, so that time in the queue counts.
    let tracker = monitor.start();
    tracker.handle().set_id(script.name).set_model("simulated");

    let queued = tracker.handle().stage("queue");
    thread::sleep(script.queue);
    drop(queued);

    let events = script
        .generate()
        .track_with(tracker, |event, tracker| match event {
            Event::Token => tracker.tokens(1),
            Event::Done => tracker.finish_reason(Finish::Stop),
        });
    events.take(script.client_reads).for_each(drop);
}

enum Event {
    Token,
    Done,
}

/// How one simulated request behaves.
#[derive(Clone, Copy)]
struct Script {
    name: &'static str,
    queue: Duration,
    per_token: Duration,
    /// A pause before the tenth token.
    stall: Duration,
    engine_sends: usize,
    client_reads: usize,
}

impl Script {
    const TOKENS: usize = 30;

    fn generate(self) -> impl Iterator<Item = Event> {
        let tokens = (1..=Self::TOKENS).map(move |number| {
            let stall = if number == 10 {
                self.stall
            } else {
                Duration::ZERO
            };
            thread::sleep(self.per_token + stall);
            Event::Token
        });
        tokens.chain([Event::Done]).take(self.engine_sends)
    }
}

fn scripts() -> [Script; 7] {
    let well = Script {
        name: "prompt",
        queue: millis(20),
        per_token: millis(10),
        stall: Duration::ZERO,
        engine_sends: usize::MAX,
        client_reads: usize::MAX,
    };
    [
        well,
        Script {
            name: "steady",
            per_token: millis(15),
            ..well
        },
        Script {
            name: "cut-off",
            queue: millis(150),
            per_token: millis(20),
            engine_sends: 22,
            ..well
        },
        Script {
            name: "hung-up",
            queue: millis(150),
            per_token: millis(20),
            client_reads: 26,
            ..well
        },
        Script {
            name: "stalled",
            stall: millis(500),
            ..well
        },
        Script {
            name: "queued",
            queue: millis(700),
            ..well
        },
        Script {
            name: "slow",
            per_token: millis(55),
            ..well
        },
    ]
}

fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
