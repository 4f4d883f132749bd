//! What `goodput proxy` costs, beside nginx.
//!
//! `cargo bench -p goodput-cli --bench proxy -- [streams] [memory] [stalled]` runs the named parts,
//! or all. It needs Linux, two cores, and `nginx` on the path or in the variable `GOODPUT_NGINX`.
//! A proxy has one core to itself. The clients and the upstream share the other, and one clock.

mod contender;
mod traffic;

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use self::contender::{Contender, Kind};
use self::traffic::{Client, Pace, upstream};

const PROMPT_BYTES: usize = 2000;

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this too, without the flag.
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|arg| arg.starts_with('-'));
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(());
    }
    contender::pin_this_process()?;
    let files = rlimit::increase_nofile_limit(25_000)?;
    let is_asked = |part| names.is_empty() || names.iter().any(|name| name == part);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        if is_asked("streams") {
            streams().await?;
        }
        if is_asked("memory") {
            // Each stream takes two files, here and in the proxy, which keeps some for itself.
            let count = (files.saturating_sub(200) / 2).min(10_000) as u32;
            memory(count, PROMPT_BYTES).await?;
            memory(count, 100_000).await?;
        }
        if is_asked("stalled") {
            stalled().await?;
        }
        Ok(())
    })
}

#[derive(Default)]
struct Tally {
    cpu: Duration,
    ttfts: Vec<Duration>,
}

const USERS: u32 = 1000;
const CHAT: Pace = Pace {
    tokens: 80,
    gap: Duration::from_millis(50),
};

/// The same 1,000 streams with no proxy, through nginx and through ours, taking turns.
async fn streams() -> Result<()> {
    let kinds = [Kind::None, Kind::Nginx, Kind::Goodput];
    let mut tallies = kinds.map(|_| Tally::default());
    for round in 1..=3 {
        for (kind, tally) in kinds.iter().zip(&mut tallies) {
            let mut turn = turn(*kind).await?;
            turn.print(&format!("round {round}, {kind:?}"));
            tally.cpu += turn.cpu;
            tally.ttfts.extend(turn.ttfts);
        }
    }
    for (kind, tally) in kinds.iter().zip(&mut tallies) {
        tally.print(&format!("in all, {kind:?}"));
    }
    let [direct, nginx, ours] = &tallies;
    let added = |percentile| {
        let [ours, nginx] =
            [ours, nginx].map(|it| it.ttft_ms(percentile) - direct.ttft_ms(percentile));
        format!(
            "{ours:.2} ms against {nginx:.2} ms, {:.2} times",
            ours / nginx
        )
    };
    let cpu = ours.micros_a_token() / nginx.micros_a_token();
    println!("CPU: {cpu:.2} times nginx's");
    println!("Added to TTFT: p50 {}; p99 {}", added(50), added(99));
    Ok(())
}

/// Users join over one stream's length. The two lengths after that, with all streaming, are measured.
async fn turn(kind: Kind) -> Result<Tally> {
    let (address, _upstream) = upstream(CHAT)?;
    let proxy = Contender::start(kind, address, "").await?;
    let (start, length) = (Instant::now(), CHAT.gap * CHAT.tokens);
    let (sender, mut samples) = mpsc::unbounded_channel();
    let mut users = JoinSet::<Result<()>>::new();
    for user in 0..USERS {
        let (sender, address) = (sender.clone(), proxy.address);
        // Arrivals are even, and tokens come at all phases of the gap.
        let joins = start + length * user / USERS + CHAT.gap * (user % 7) / 7;
        users.spawn(async move {
            sleep_until(joins).await;
            let mut client = Client::connect(address, PROMPT_BYTES).await?;
            loop {
                sender.send((Instant::now(), client.first_token().await?))?;
                client.rest(CHAT.tokens).await?;
            }
        });
    }
    sleep_until(start + length).await;
    let before = proxy.cpu()?;
    sleep_until(start + length * 3).await;
    let cpu = proxy.cpu()? - before;
    if let Some(ended) = users.try_join_next() {
        ended??;
    }
    users.shutdown().await;
    let samples = std::iter::from_fn(|| samples.try_recv().ok());
    let measured = samples.filter(|(sent, _)| *sent >= start + length);
    let ttfts: Vec<_> = measured.map(|(_, ttft)| ttft).collect();
    if kind == Kind::Goodput {
        ensure!(
            proxy.good_records()? >= ttfts.len() * 9 / 10,
            "it did not measure"
        );
    }
    Ok(Tally { cpu, ttfts })
}

impl Tally {
    fn micros_a_token(&self) -> f64 {
        self.cpu.as_secs_f64() * 1e6 / (self.ttfts.len() as f64 * f64::from(CHAT.tokens))
    }

    fn ttft_ms(&self, percentile: usize) -> f64 {
        self.ttfts[(self.ttfts.len() * percentile).div_ceil(100) - 1].as_secs_f64() * 1e3
    }

    fn print(&mut self, name: &str) {
        self.ttfts.sort();
        println!(
            "{name:18} {:5} requests, {:5.2} µs of CPU a token, TTFT p50 {:.2} ms, p99 {:.2} ms",
            self.ttfts.len(),
            self.micros_a_token(),
            self.ttft_ms(50),
            self.ttft_ms(99),
        );
    }
}

/// Resident memory for each open stream, once each has had several tokens.
async fn memory(count: u32, prompt_bytes: usize) -> Result<()> {
    let pace = Pace {
        tokens: 1000,
        gap: Duration::from_secs(1),
    };
    let (address, _upstream) = upstream(pace)?;
    let proxy = Contender::start(Kind::Goodput, address, "").await?;
    let before = proxy.resident_bytes()?;
    let mut users = JoinSet::new();
    for _ in 0..count {
        let mut client = Client::connect(proxy.address, prompt_bytes).await?;
        client.first_token().await?;
        users.spawn(async move { client.rest(pace.tokens).await });
    }
    sleep(pace.gap * 5).await;
    ensure!(users.try_join_next().is_none(), "a stream has ended");
    let each = (proxy.resident_bytes()? - before) / f64::from(count) / 1e3;
    println!("{count} open streams, prompts of {prompt_bytes} bytes: {each:.1} kB each");
    users.shutdown().await;
    Ok(())
}

/// Clients that never read an endless answer, and clients that never end headers of 30 kB.
async fn stalled() -> Result<()> {
    const CLIENTS: u32 = 100;
    const TIMEOUT: Duration = Duration::from_secs(6);
    let flood = Pace {
        tokens: u32::MAX,
        gap: Duration::ZERO,
    };
    for (what, is_reading) in [("never read", true), ("never end their headers", false)] {
        let (address, _upstream) = upstream(flood)?;
        let options = format!("--client-timeout {TIMEOUT:?} --header-timeout {TIMEOUT:?}");
        let proxy = Contender::start(Kind::Goodput, address, &options).await?;
        let (idle_files, before) = (proxy.open_files()?, proxy.resident_bytes()?);
        let (start, mut clients) = (Instant::now(), Vec::new());
        for _ in 0..CLIENTS {
            let mut client = Client::connect(proxy.address, PROMPT_BYTES).await?;
            if is_reading {
                client.send().await?;
            } else {
                let head = format!("POST / HTTP/1.1\r\nx: {}", "a".repeat(30_000));
                client.socket.write_all(head.as_bytes()).await?;
            }
            clients.push(client);
        }
        let mut most = before;
        while start.elapsed() < TIMEOUT / 2 || proxy.open_files()? > idle_files {
            ensure!(start.elapsed() < TIMEOUT * 10, "they were not timed out");
            most = most.max(proxy.resident_bytes()?);
            sleep(Duration::from_millis(100)).await;
        }
        println!(
            "{CLIENTS} clients that {what}: at most {:.0} kB each; with a timeout of {TIMEOUT:?}, all gone after {:.1?}",
            (most - before) / f64::from(CLIENTS) / 1e3,
            start.elapsed(),
        );
    }
    Ok(())
}
