//! The thread that does the work that no request triggers.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::Engine;
use crate::Error;

const TICK: Duration = Duration::from_millis(250);
const TICKS_PER_RENEWAL: usize = 4;

/// The running thread. Dropping this ends it.
pub(super) struct Thread {
    _alive: mpsc::Sender<()>,
}

impl Thread {
    pub(super) fn spawn(engine: Arc<Engine>) -> Result<Self, Error> {
        let (alive, dropped) = mpsc::channel();
        let run = move || {
            for tick in (0..TICKS_PER_RENEWAL).cycle() {
                if dropped.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                engine.tick(tick == 0);
            }
            // Nothing will set the gauges again, so leave them true.
            engine.upkeep();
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
