//! The thread that does the work that no request triggers.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::Shards;
use crate::Error;
use crate::series::Renewal;

const TICK: Duration = Duration::from_millis(250);
const TICKS_PER_RENEWAL: usize = 4;

/// The running thread. Once this is dropped, it ends with the last open request.
pub(super) struct Thread {
    _alive: mpsc::Sender<()>,
}

impl Thread {
    pub(super) fn spawn(shards: Arc<Shards>) -> Result<Self, Error> {
        let (alive, dropped) = mpsc::channel();
        let run = move || {
            for tick in (0..TICKS_PER_RENEWAL).cycle() {
                let is_dropped = dropped.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout);
                let renewal = if tick == 0 {
                    Renewal::InTurn
                } else {
                    Renewal::None
                };
                match (is_dropped, shards.tick(renewal)) {
                    (true, false) => break,
                    // With nobody left to send, the wait above no longer waits.
                    (true, true) => thread::sleep(TICK),
                    (false, _) => {}
                }
            }
            // Nothing will set the gauges again, so leave them true.
            shards.upkeep();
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
