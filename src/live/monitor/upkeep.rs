//! The thread that does the work that no request triggers.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::Core;
use crate::Error;

const TICK: Duration = Duration::from_millis(250);
const TICKS_PER_PUSH: usize = 4;

/// The running thread. Once this is dropped, it ends with the last open request.
pub(super) struct Thread {
    _alive: mpsc::Sender<()>,
}

impl Thread {
    pub(super) fn spawn(core: Arc<Core>) -> Result<Self, Error> {
        let (alive, dropped) = mpsc::channel();
        let run = move || {
            for tick in (0..TICKS_PER_PUSH).cycle() {
                let is_dropped = dropped.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout);
                match (is_dropped, core.upkeep(tick == 0)) {
                    (true, false) => break,
                    // With nobody left to send, the wait above no longer waits.
                    (true, true) => thread::sleep(TICK),
                    (false, _) => {}
                }
            }
            // Nothing will set the gauges again, so leave them true.
            core.upkeep(true);
        };
        match thread::Builder::new()
            .name("goodput-upkeep".into())
            .spawn(run)
        {
            Ok(_) => Ok(Self { _alive: alive }),
            Err(cause) => Err(Error::io("start the upkeep thread", cause)),
        }
    }
}
