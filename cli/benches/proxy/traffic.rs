//! An upstream and a client that do as little as they can.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

const HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n";
const WORDS: [&str; 5] = [" the", " quick", " brown", ",", " jumping"];

/// The first token comes at once, so that TTFT is all overhead.
#[derive(Clone, Copy)]
pub struct Pace {
    pub tokens: u32,
    pub gap: Duration,
}

/// An event as vLLM writes it.
fn event(word: &str, finish: &str) -> String {
    format!(
        "data: {{\"id\":\"chatcmpl-8f2c1d9e7b6a4c3f8f2c1d9e7b6a4c3f\",\"object\":\"chat.completion.chunk\",\
         \"created\":1767225600,\"model\":\"small\",\"choices\":[{{\"index\":0,\"delta\":\
         {{\"content\":\"{word}\"}},\"logprobs\":null,\"finish_reason\":{finish}}}]}}\n\n"
    )
}

fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}

/// Serves until the set is dropped.
pub fn upstream(pace: Pace) -> Result<(SocketAddr, JoinSet<()>)> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let (address, listener) = (socket.local_addr()?, socket.listen(4096)?);
    let mut server = JoinSet::new();
    server.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            connections.spawn(answer(socket, pace));
        }
    });
    Ok((address, server))
}

async fn answer(socket: TcpStream, pace: Pace) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    // A flood has long tokens, to fill the buffers soon.
    let repeats = if pace.gap.is_zero() { 1000 } else { 1 };
    let tokens = WORDS.map(|word| chunk(&event(&word.repeat(repeats), "null")));
    let ending = |usage| chunk(&(event("", "\"stop\"") + usage + "data: [DONE]\n\n")) + &chunk("");
    let usage = format!(
        "data: {{\"choices\":[],\"usage\":{{\"prompt_tokens\":400,\"completion_tokens\":{}}}}}\n\n",
        pace.tokens
    );
    let endings = [ending(""), ending(&usage)];
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(socket.read_line(&mut head).await? > 0);
        }
        let head = head.to_ascii_lowercase();
        let length = head
            .lines()
            .find_map(|it| it.strip_prefix("content-length: "));
        let mut body = vec![0; length.context("no length")?.parse()?];
        socket.read_exact(&mut body).await?;
        let ending = &endings[usize::from(body.ends_with(b"\"include_usage\":true}}"))];

        let start = Instant::now();
        socket
            .write_all(format!("{HEAD}\r\n{}", tokens[0]).as_bytes())
            .await?;
        for number in 1..=pace.tokens {
            if !pace.gap.is_zero() {
                sleep_until(start + pace.gap * number).await;
            }
            let token = &tokens[number as usize % tokens.len()];
            let next = if number < pace.tokens { token } else { ending };
            socket.write_all(next.as_bytes()).await?;
        }
        if head.contains("connection: close") {
            return Ok(());
        }
    }
}

/// A user who keeps one connection, as the SDKs do.
pub struct Client {
    pub socket: TcpStream,
    prompt_bytes: usize,
    received: Vec<u8>,
}

impl Client {
    pub async fn connect(address: SocketAddr, prompt_bytes: usize) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(Self {
            socket,
            prompt_bytes,
            received: Vec::new(),
        })
    }

    pub async fn send(&mut self) -> Result<()> {
        let prompt = "word ".repeat(self.prompt_bytes / 5);
        let body = format!(
            r#"{{"model":"small","stream":true,"messages":[{{"role":"user","content":"{prompt}"}}]}}"#
        );
        let request = format!(
            "POST /v1/chat/completions HTTP/1.1\r\nhost: llm\r\ncontent-type: application/json\r\n\
             content-length: {}\r\n\r\n{body}",
            body.len()
        );
        Ok(self.socket.write_all(request.as_bytes()).await?)
    }

    /// Sends a request, and gives its TTFT.
    pub async fn first_token(&mut self) -> Result<Duration> {
        self.received.clear();
        let start = Instant::now();
        self.send().await?;
        while memmem::find(&self.received, b"}\n\n").is_none() {
            self.receive().await?;
        }
        Ok(start.elapsed())
    }

    /// Reads the answer to its end, and checks that it is whole.
    pub async fn rest(&mut self, tokens: u32) -> Result<()> {
        while !self.received.ends_with(b"\r\n0\r\n\r\n") {
            self.receive().await?;
        }
        let events = memmem::find_iter(&self.received, b"data: ").count();
        ensure!(events == tokens as usize + 2, "{events} events came");
        Ok(())
    }

    async fn receive(&mut self) -> Result<()> {
        self.received.reserve(1024);
        ensure!(
            self.socket.read_buf(&mut self.received).await? > 0,
            "closed early"
        );
        Ok(())
    }
}
