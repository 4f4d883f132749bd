//! What a long-running command asks of the operating system.

use std::io;
use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpSocket};

/// Many clients may connect at once, as those of a closed loop do.
const BACKLOG: u32 = 4096;

/// It must be called inside a runtime.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    }?;
    // On Windows this would let another process take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Resolves at Ctrl-C, or at the signal with which a supervisor ends a process. It listens from
/// the call on, so it must be called inside a runtime.
pub fn stop_signal() -> io::Result<impl Future<Output = ()> + Send + use<>> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        )
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::windows::{ctrl_break, ctrl_c};
        (ctrl_c()?, ctrl_break()?)
    };
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Raises the limit on open files towards `wanted`, and gives the limit that then holds.
pub fn allow_files(wanted: u64) -> u64 {
    rlimit::increase_nofile_limit(wanted).unwrap_or(wanted)
}
