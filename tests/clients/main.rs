//! The client middleware and gRPC, with the real libraries on loopback.

mod grpc;
mod grpc_service;
mod middleware;
#[path = "../support/rig.rs"]
mod rig;
mod stacks;
mod upstream;

use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::TcpSocket;

/// Longer than any test, so that it passes only by [`pass_the_deadline`].
const DEADLINE: Duration = Duration::from_secs(3600);

async fn pass_the_deadline() {
    tokio::time::pause();
    tokio::time::advance(DEADLINE * 2).await;
    tokio::time::resume();
}

async fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// An address that refuses connections for as long as the socket is kept.
fn closed_port() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}
