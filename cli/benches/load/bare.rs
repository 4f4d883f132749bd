//! The least that a client can do: it posts one ready-made body and throws each response away.
//!
//! It has one thread, and it uses its connections again, which `bench` does not over plain HTTP.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpStream;

/// The variable that makes this program the client, of the server at that address.
pub const ADDRESS: &str = "GOODPUT_BARE_CLIENT_OF";
pub const RATE: u32 = 50;
pub const REQUESTS: u32 = 1000;
pub const PROMPT_TOKENS: u32 = 500;
pub const OUTPUT_TOKENS: u32 = 100;

type Idle = Arc<Mutex<Vec<SendRequest<Full<Bytes>>>>>;

#[tokio::main(flavor = "current_thread")]
pub async fn run(address: SocketAddr) -> Result<()> {
    let body = json!({
        "model": "sim", "stream": true, "stream_options": { "include_usage": true },
        "max_tokens": OUTPUT_TOKENS,
        "messages": [{ "role": "user", "content": "word ".repeat(PROMPT_TOKENS as usize) }],
    });
    let (body, idle) = (Bytes::from(body.to_string()), Idle::default());
    let mut arrivals = tokio::time::interval(Duration::from_secs(1) / RATE);
    let mut requests = Vec::new();
    for _ in 0..REQUESTS {
        arrivals.tick().await;
        requests.push(tokio::spawn(post(address, body.clone(), idle.clone())));
    }
    for request in requests {
        request.await??;
    }
    Ok(())
}

async fn post(address: SocketAddr, body: Bytes, idle: Idle) -> Result<()> {
    let used = idle.lock().ok().and_then(|mut idle| idle.pop());
    let mut sender = match used {
        Some(sender) => sender,
        None => {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            let (sender, connection) = handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            sender
        }
    };
    let request = http::Request::post("/v1/chat/completions").header("host", "localhost");
    sender.ready().await?;
    let mut response = sender.send_request(request.body(Full::new(body))?).await?;
    ensure!(response.status().is_success(), "{}", response.status());
    while response.frame().await.transpose()?.is_some() {}
    if let Ok(mut idle) = idle.lock() {
        idle.push(sender);
    }
    Ok(())
}
