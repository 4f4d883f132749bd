//! What a long-running command asks of the operating system.

/// Resolves at Ctrl-C, or at the signal with which a supervisor ends a process. It listens from
/// the call on, so it must be called inside a runtime.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()> + Send + use<>> {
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
