//! What huge bodies do to a healthy stream beside them, in a proxy with 512 MB of address space.
//!
//! ```text
//! cargo bench -p goodput-cli --bench neighbours -- --at-once 60
//! ```
//!
//! It needs Linux. The healthy stream has a token every 10 ms.

mod bodies;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bytes::Bytes;
use clap::Parser;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use self::bodies::{EVENTS, Exchange, STREAMED, TOKEN};

const PACE: Duration = Duration::from_millis(10);
const ALONE_FOR: Duration = Duration::from_secs(2);
/// The header in which a client tells the upstream to stream for ever.
const HEALTHY: &str = "x-healthy: yes\r\n";

#[derive(Parser)]
struct Args {
    /// How many clients send each kind of body at the same time
    #[arg(long, default_value_t = 60)]
    at_once: usize,
    /// The command to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_goodput"))]
    goodput: String,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Proxy(Child);

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The healthy stream has this thread to itself, at both of its ends.
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let others = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    println!(
        "{:28} {:>9} {:>9} {:>9}",
        "longest gap", "alone", "beside", "memory"
    );
    for exchange in bodies::all() {
        let name = exchange.name;
        match measure(&args, exchange, others.handle()).await {
            Ok(row) => println!("{name:28} {row}"),
            Err(error) => println!("{name:28} {error:#}"),
        }
    }
    others.shutdown_background();
    Ok(())
}

async fn measure(
    args: &Args,
    exchange: Exchange,
    others: &tokio::runtime::Handle,
) -> anyhow::Result<String> {
    let upstream = TcpListener::bind("127.0.0.1:0").await?;
    let (proxy, [address, admin]) =
        start_proxy(&args.goodput, &upstream.local_addr()?.to_string())?;
    let healthy = post(address.clone(), HEALTHY, STREAMED.into()).await?;
    tokio::spawn(answer(upstream.accept().await?.0, exchange.clone()));
    let longest_gap = Arc::<AtomicU64>::default();
    let watching = tokio::spawn(watch(healthy, Arc::clone(&longest_gap)));
    tokio::time::sleep(ALONE_FOR).await;
    let scraping = others.spawn(scrape(admin));
    let alone = longest_gap.swap(0, Relaxed);

    let serving = others.spawn(serve(upstream.into_std()?, exchange.clone()));
    let call = |_| others.spawn(call(address.clone(), exchange.clone()));
    let calls: Vec<_> = (0..args.at_once).map(call).collect();
    for call in calls {
        call.await?.context("a call failed")?;
    }
    tokio::time::sleep(10 * PACE).await;
    serving.abort();
    ensure!(!scraping.is_finished(), "a scrape failed");
    scraping.abort();
    ensure!(!watching.is_finished(), "the healthy stream broke");

    let status = std::fs::read_to_string(format!("/proc/{}/status", proxy.0.id()))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let peak: u64 = peak
        .context("no peak")?
        .trim_matches(['\t', ' ', 'k', 'B'])
        .parse()?;
    let beside = longest_gap.load(Relaxed);
    Ok(format!("{alone:6} ms {beside:6} ms {:6} MB", peak / 1000))
}

fn start_proxy(goodput: &str, upstream: &str) -> anyhow::Result<(Proxy, [String; 2])> {
    let script = "ulimit -v 500000; exec \"$0\" proxy --upstream \"http://$1\" \
        --listen 0 --admin-listen 0 --records /dev/null 2>/dev/null";
    let mut command = Command::new("sh");
    command.args(["-c", script, goodput, upstream]);
    let mut proxy = Proxy(command.stdout(Stdio::piped()).spawn()?);
    let mut lines = BufReader::new(proxy.0.stdout.take().context("no output")?).lines();
    let mut address = || Some(lines.next()?.ok()?.split_once("http://")?.1.to_owned());
    let addresses = address().zip(address()).context("no address")?;
    Ok((proxy, addresses.into()))
}

/// As HTTP/1.0, so that the answer comes with no framing.
async fn post(address: String, headers: &str, body: Bytes) -> anyhow::Result<TcpStream> {
    let (mut socket, length) = (TcpStream::connect(address).await?, body.len());
    let head =
        format!("POST /v1/chat/completions HTTP/1.0\r\n{headers}content-length: {length}\r\n\r\n");
    socket.write_all(head.as_bytes()).await?;
    socket.write_all(&body).await?;
    Ok(socket)
}

async fn call(address: String, exchange: Exchange) -> anyhow::Result<()> {
    let mut socket = tokio::io::BufReader::new(post(address, "", exchange.request).await?);
    read_head(&mut socket).await?;
    let received = tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
    ensure!(
        received == exchange.answer.len() as u64,
        "{received} bytes came"
    );
    Ok(())
}

async fn scrape(admin: String) -> anyhow::Result<()> {
    loop {
        let mut socket = TcpStream::connect(&admin).await?;
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
        let received = tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
        ensure!(received > 0, "no page came");
        tokio::time::sleep(50 * PACE).await;
    }
}

async fn watch(mut socket: TcpStream, longest_gap: Arc<AtomicU64>) {
    let (mut buffer, mut last) = ([0; 4096], Instant::now());
    while let Ok(1..) = socket.read(&mut buffer).await {
        let gap = std::mem::replace(&mut last, Instant::now()).elapsed();
        longest_gap.fetch_max(gap.as_millis() as u64, Relaxed);
    }
}

async fn serve(listener: std::net::TcpListener, exchange: Exchange) -> anyhow::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        tokio::spawn(answer(listener.accept().await?.0, exchange.clone()));
    }
}

async fn answer(socket: TcpStream, exchange: Exchange) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = tokio::io::BufReader::new(socket);
    let head = read_head(&mut socket).await?;
    let length = head
        .lines()
        .find_map(|it| it.strip_prefix("content-length: "));
    let mut body = (&mut socket).take(length.context("no length")?.parse()?);
    tokio::io::copy(&mut body, &mut tokio::io::sink()).await?;

    let is_healthy = head.contains(HEALTHY);
    let headers = if is_healthy {
        EVENTS
    } else {
        exchange.answer_headers
    };
    let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n{headers}\r\n");
    socket.write_all(head.as_bytes()).await?;
    if !is_healthy {
        return Ok(socket.write_all(&exchange.answer).await?);
    }
    loop {
        socket.write_all(TOKEN.as_bytes()).await?;
        tokio::time::sleep(PACE).await;
    }
}

async fn read_head(socket: &mut tokio::io::BufReader<TcpStream>) -> anyhow::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(socket.read_line(&mut head).await? > 0, "closed early");
    }
    Ok(head)
}
