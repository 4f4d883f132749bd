//! A live terminal view, drawn from snapshots alone, as a dashboard crate would draw one.
//!
//! `cargo run --example live` runs for twelve seconds. The traffic is simulated: it is healthy, then
//! slow to start, then it stalls in mid-answer, then it recovers.

use std::error::Error;
use std::fmt::{self, Display};
use std::io::{IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use goodput::snapshot::{ClassSnapshot, Snapshot, TierSnapshot};
use goodput::{Class, Config, Monitor, Objective, Outcome, Slo};

const RUN_TIME: Duration = ms(12_000);
const FRAME_TIME: Duration = ms(250);
const BAR_WIDTH: usize = 20;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn main() -> Result<(), Box<dyn Error>> {
    let slo = |ttft, gap| Slo::builder().ttft(ttft).max_gap(gap).target(0.9).build();
    let config = Config::builder()
        .class("chat", Class::new(slo(ms(300), ms(400))?))
        .class("summary", Class::new(slo(ms(1000), ms(1000))?))
        .default_class("chat")
        .build()?;
    let monitor = Monitor::new(config)?;

    let started = Instant::now();
    let users: Vec<_> = (0..24)
        .map(|user| {
            let monitor = monitor.clone();
            thread::spawn(move || simulate_user(&monitor, user, started))
        })
        .collect();

    // A file or a pipe gets the last frame only.
    let mut out = std::io::stdout();
    let mut drawn_lines = 0;
    while out.is_terminal() && !users.iter().all(|user| user.is_finished()) {
        let frame = View(&monitor.snapshot()).to_string();
        redraw(&mut out, drawn_lines, &frame)?;
        drawn_lines = frame.lines().count();
        thread::sleep(FRAME_TIME);
    }
    for user in users {
        user.join().map_err(|_| "a simulated user panicked")?;
    }
    let frame = View(&monitor.snapshot()).to_string();
    Ok(redraw(&mut out, drawn_lines, &frame)?)
}

fn redraw(out: &mut impl Write, drawn_lines: usize, frame: &str) -> std::io::Result<()> {
    let erase = match drawn_lines {
        0 => String::new(),
        lines => format!("\x1b[{lines}F\x1b[J"),
    };
    // One write, so that the terminal does not flicker.
    out.write_all((erase + frame).as_bytes())
}

fn simulate_user(monitor: &Monitor, user: u64, started: Instant) {
    while started.elapsed() < RUN_TIME {
        let (wait, stall) = match started.elapsed().as_secs() {
            3..6 => (ms(100 + user * 25), ms(0)),
            6..9 if user.is_multiple_of(4) => (ms(100), ms(1500)),
            _ => (ms(80 + user * 5), ms(0)),
        };
        let mut tracker = monitor.start();
        if user.is_multiple_of(3) {
            tracker.handle().set_class("summary");
        }
        thread::sleep(wait);
        tracker.tokens(1);
        thread::sleep(stall);
        for _ in 0..20 {
            thread::sleep(ms(15 + user));
            tracker.tokens(1);
        }
        tracker.finish(Outcome::Completed);
    }
}

/// The dashboard. It knows nothing of the monitor or the traffic.
struct View<'a>(&'a Snapshot);

impl Display for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "simulated traffic, {} s", self.0.uptime.as_secs())?;
        for (name, class) in &self.0.classes {
            writeln!(
                f,
                "\n{name:<10}{} open, longest silence {:.1} s, goodput {:.1} req/s",
                class.in_flight,
                class.longest_silence.as_secs_f64(),
                class.goodput_rps,
            )?;
            write_promise(f, &class.main)?;
            write_latencies(f, class)?;
        }
        Ok(())
    }
}

fn write_promise(f: &mut fmt::Formatter<'_>, tier: &TierSnapshot) -> fmt::Result {
    let target = tier.target * 100.0;
    match tier.attainment {
        Some(share) => {
            let bar = "█".repeat((share * BAR_WIDTH as f64) as usize);
            let state = if share < tier.target {
                "BELOW"
            } else {
                "meets"
            };
            let percent = share * 100.0;
            writeln!(
                f,
                "  on time {bar:░<BAR_WIDTH$} {percent:.1}%, {state} {target:.0}%"
            )?;
        }
        None => writeln!(f, "  on time not known yet")?,
    }
    write!(f, "  judged  {} good, {} missed", tier.good, tier.miss)?;
    for (objective, count) in tier.failed.iter().filter(|(_, count)| **count > 0) {
        write!(f, " | {objective} {count}")?;
    }
    write!(f, "\n  burn   ")?;
    for window in tier.windows.iter().take(3) {
        match window.burn_rate {
            Some(rate) => write!(f, " {} {rate:.1}x ", window.name)?,
            None => write!(f, " {} - ", window.name)?,
        }
    }
    writeln!(f)
}

fn write_latencies(f: &mut fmt::Formatter<'_>, class: &ClassSnapshot) -> fmt::Result {
    for objective in [Objective::Ttft, Objective::MaxGap] {
        write!(f, "  {:<8}", objective.as_str())?;
        match class.recent_latency.get(&objective) {
            Some(times) => {
                let (p50, p99) = (times.p50.as_millis(), times.p99.as_millis());
                writeln!(f, "p50 {p50:>4} ms   p99 {p99:>4} ms")?;
            }
            None => writeln!(f, "-")?,
        }
    }
    Ok(())
}
