//! An engine behind HTTP on loopback.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::serve::ListenerExt;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};
use tokio::net::TcpListener;

use super::Tokens;
use super::replica::Engine;

#[derive(Clone)]
pub struct Remote {
    client: reqwest::Client,
    address: SocketAddr,
}

pub async fn serve(engine: Arc<Engine>) -> anyhow::Result<Remote> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let app = Router::new().route("/{request}", post(generate));
    tokio::spawn(axum::serve(listener, app.with_state(engine)).into_future());

    Ok(Remote {
        client: client()?,
        address,
    })
}

pub fn client() -> reqwest::Result<reqwest::Client> {
    #[allow(deprecated, reason = "ring builds without CMake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .no_proxy()
        .tcp_nodelay(true)
        .build()
}

/// The headers go out at once, as a real server's do, and the tokens follow.
async fn generate(
    State(engine): State<Arc<Engine>>,
    Path(request): Path<u64>,
) -> Result<Body, StatusCode> {
    let tokens = engine.generate(request);
    tokens
        .map(Body::from_stream)
        .map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
}

impl Remote {
    pub fn ask(&self, request: u64) -> Tokens {
        let url = format!("http://{}/{request}", self.address);
        let sent = self.client.post(url).send();
        async { Ok(sent.await?.error_for_status()?.bytes_stream()) }
            .try_flatten_stream()
            .map_ok(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .map_err(io::Error::other::<reqwest::Error>)
            .boxed()
    }
}
