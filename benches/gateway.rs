//! The CPU that measuring adds to the gateway example, at 1,000 open streams.
//!
//! Two gateways run at the same time, each in a process of its own: the bare proxy, and the proxy
//! with the layer, the monitor and the exporter. Each carries 1,000 OpenAI chat streams of 220
//! tokens from one mock server, so whatever else the machine does falls on both. All is on loopback.
//! It needs about 4,100 open files (`ulimit -n`).

#[path = "../examples/gateway.rs"]
#[expect(dead_code, reason = "the example's `main` is not called")]
mod example;

use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use cpu_time::ProcessTime;
use goodput::{Monitor, Preset, Slo};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, ChildStdout, Command};
use tokio::task::JoinSet;

const STREAMS: u32 = 1_000;
const TOKENS: u32 = 220;
const GAP: Duration = Duration::from_millis(80);
/// Not a divisor of `GAP`, so that the streams' events are spread evenly.
const BETWEEN_STARTS: Duration = Duration::from_micros(1_013);
const ROUNDS: usize = 5;

const LAST_HTTP_CHUNK: &[u8] = b"\r\n0\r\n\r\n";

fn main() -> anyhow::Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if let [role, upstream] = args.as_slice()
        && ["bare", "measured"].contains(&role.as_str())
    {
        return be_gateway(role == "measured", upstream);
    }
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(compare())
}

/// Prints its address, serves until standard input closes, then prints its CPU time in seconds and
/// the number of good requests.
fn be_gateway(is_measured: bool, upstream: &str) -> anyhow::Result<()> {
    let mut app = example::proxy(&upstream.parse()?)?;
    let mut monitor = None;
    if is_measured {
        let generous = Duration::from_secs(30);
        let slo = Slo::preset(Preset::Chat)
            .ttft(generous)
            .tpot(generous)
            .p99_gap(generous)
            .max_gap(generous)
            .build()?;
        app = example::measured(app, monitor.insert(Monitor::new(slo)?), None)?;
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let start = ProcessTime::now();
    println!("{}", listener.local_addr()?);
    runtime.spawn(example::serve(listener, app));
    std::io::read_to_string(std::io::stdin())?;
    let cpu = start.elapsed().as_secs_f64();
    let good: u64 = monitor
        .iter()
        .flat_map(|monitor| monitor.snapshot().classes.into_values())
        .map(|class| class.main.good)
        .sum();
    println!("{cpu} {good}");
    Ok(())
}

async fn compare() -> anyhow::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let upstream = format!("http://{}", listener.local_addr()?);
    tokio::spawn(be_upstream(listener));

    println!("round  bare µs/token  measured µs/token   added");
    let mut added = Vec::new();
    for round in 1..=ROUNDS {
        let bare = Gateway::start("bare", &upstream).await?;
        let measured = Gateway::start("measured", &upstream).await?;
        let mut clients = JoinSet::new();
        for stream in 0..2 * STREAMS {
            // A, B, B, A: neither gateway is always the first to be woken.
            let gateway = if stream.div_ceil(2) % 2 == 0 {
                &bare
            } else {
                &measured
            };
            clients.spawn(be_client(gateway.address, BETWEEN_STARTS * stream / 2));
        }
        for result in clients.join_all().await {
            result?;
        }
        let ((bare, _), (measured, good)) = (bare.stop().await?, measured.stop().await?);
        ensure!(
            good == STREAMS,
            "the layer counted {good} good requests of {STREAMS}"
        );
        let per_token = |seconds: f64| seconds * 1e6 / f64::from(STREAMS * TOKENS);
        let percent = (measured / bare - 1.0) * 100.0;
        println!(
            "{round:>5}{:>15.2}{:>19.2}{percent:>7.1}%",
            per_token(bare),
            per_token(measured)
        );
        added.push(percent);
    }
    added.sort_by(f64::total_cmp);
    println!(
        "the layer's added CPU at {STREAMS} open streams: {:.1}% (median)",
        added[ROUNDS / 2]
    );
    Ok(())
}

struct Gateway {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    address: SocketAddr,
}

impl Gateway {
    async fn start(role: &str, upstream: &str) -> anyhow::Result<Self> {
        let mut process = Command::new(std::env::current_exe()?)
            .args([role, upstream])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut output = BufReader::new(process.stdout.take().context("no pipe")?).lines();
        let address = output
            .next_line()
            .await?
            .context("the gateway did not start")?
            .parse()?;
        Ok(Self {
            process,
            output,
            address,
        })
    }

    async fn stop(mut self) -> anyhow::Result<(f64, u32)> {
        self.process.wait().await?;
        let line = self.output.next_line().await?.context("the gateway died")?;
        let (cpu, good) = line.split_once(' ').context("no figures")?;
        Ok((cpu.parse()?, good.parse()?))
    }
}

async fn be_client(gateway: SocketAddr, delay: Duration) -> anyhow::Result<()> {
    tokio::time::sleep(delay).await;
    let prompt = "Tell me about the history of the tide tables. ".repeat(40);
    let body = format!(
        r#"{{"model":"gpt-4o","messages":[{{"role":"user","content":"{prompt}"}}],"stream":true}}"#
    );
    let request = format!(
        "POST /v1/chat/completions HTTP/1.1\r\nhost: gateway\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut connection = TcpStream::connect(gateway)
        .await
        .context("cannot connect; is `ulimit -n` above 4,100?")?;
    connection.set_nodelay(true)?;
    connection.write_all(request.as_bytes()).await?;
    let mut status = [0; 12];
    connection.read_exact(&mut status).await?;
    ensure!(
        &status == b"HTTP/1.1 200",
        "the gateway says {}",
        String::from_utf8_lossy(&status)
    );
    read_until(&mut connection, LAST_HTTP_CHUNK).await
}

async fn read_until(connection: &mut TcpStream, ending: &[u8]) -> anyhow::Result<()> {
    let mut received = Vec::with_capacity(4096);
    while !received.ends_with(ending) {
        received.drain(..received.len().saturating_sub(ending.len()));
        ensure!(
            connection.read_buf(&mut received).await? > 0,
            "the connection closed early"
        );
    }
    Ok(())
}

async fn be_upstream(listener: TcpListener) -> anyhow::Result<()> {
    let writes = Arc::new(response());
    loop {
        let (mut connection, _) = listener.accept().await?;
        let writes = Arc::clone(&writes);
        tokio::spawn(async move {
            connection.set_nodelay(true)?;
            read_until(&mut connection, b"true}").await?;
            let mut ticks = tokio::time::interval(GAP);
            // Catching up in a burst would let several events share one read.
            ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            for write in writes.iter() {
                ticks.tick().await;
                connection.write_all(write.as_bytes()).await?;
            }
            anyhow::Ok(())
        });
    }
}

/// The response as the mock writes it: the head, one token a write, then the ending.
fn response() -> Vec<String> {
    let http_chunk = |data: String| format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + 8);
    let event = |rest: &str| {
        http_chunk(format!(
            r#"{{"id":"chatcmpl-ABfw031mOJeYCSHe4yI2ZjOA6kMJL","object":"chat.completion.chunk","created":1727346168,"model":"gpt-4o-2024-08-06","system_fingerprint":"fp_5050236cbd",{rest}}}"#
        ))
    };
    let choice = |delta: &str, finish: &str| {
        event(&format!(
            r#""choices":[{{"index":0,"delta":{{{delta}}},"logprobs":null,"finish_reason":{finish}}}]"#
        ))
    };
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n";
    let mut writes = vec![head.to_owned() + &choice(r#""role":"assistant","content":"""#, "null")];
    let words = [
        " Tide",
        " tables",
        " go",
        " back",
        " to",
        " medieval",
        " ports",
        ".",
    ]
    .iter()
    .cycle();
    writes.extend(
        words
            .take(TOKENS as usize)
            .map(|word| choice(&format!(r#""content":"{word}""#), "null")),
    );
    let usage = event(&format!(
        r#""choices":[],"usage":{{"prompt_tokens":400,"completion_tokens":{TOKENS}}}"#
    ));
    writes.push(choice("", r#""stop""#) + &usage + &http_chunk("[DONE]".to_owned()) + "0\r\n\r\n");
    writes
}
