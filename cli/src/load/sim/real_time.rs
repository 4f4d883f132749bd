//! Runs the model against the clock, for requests that come over the network.

use std::sync::{Arc, OnceLock};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until};

use goodput::RequestHandle;

use super::engine::{Fleet, Job, Listener, Model, Prefill};
use super::note_stages;

/// An answer that is being written. Its slot is freed when this is dropped.
pub struct Generation {
    /// One item for each token.
    pub tokens: UnboundedReceiver<()>,
    /// Set before the first token, if there is a prefix cache.
    pub cached: Arc<OnceLock<u32>>,
}

struct Client {
    tokens: UnboundedSender<()>,
    cached: Arc<OnceLock<u32>>,
    request: RequestHandle,
}

impl Listener for Client {
    fn prefilled(&mut self, prefill: Prefill) {
        note_stages(&self.request, prefill);
        if let Some(cached) = prefill.cached {
            self.cached.get_or_init(|| cached);
        }
    }

    fn token(&mut self) {
        // A client that has left is noticed at the next step.
        let _ = self.tokens.send(());
    }

    fn done(self) {}

    fn has_left(&self) -> bool {
        self.tokens.is_closed()
    }
}

#[derive(Clone)]
pub struct Engine(UnboundedSender<(Job, Client)>);

impl Engine {
    /// Runs as a task, until every clone has been dropped.
    pub fn spawn(model: Model) -> Self {
        let (sender, requests) = unbounded_channel();
        tokio::spawn(drive(Fleet::new(model), requests));
        Self(sender)
    }

    pub fn generate(&self, job: Job, request: RequestHandle) -> Generation {
        let (sender, tokens) = unbounded_channel();
        let cached = Arc::default();
        let client = Client {
            tokens: sender,
            cached: Arc::clone(&cached),
            request,
        };
        // Without an engine the tokens end at once, and the answer is cut off.
        let _ = self.0.send((job, client));
        Generation { tokens, cached }
    }
}

/// Steps follow the model's own times, not those of waking, so late timers do not add up.
async fn drive(mut fleet: Fleet<Client>, mut requests: UnboundedReceiver<(Job, Client)>) {
    let start = Instant::now();
    loop {
        let due = fleet.next_due();
        let arrived = tokio::select! {
            request = requests.recv() => match request {
                None => return,
                request => request,
            },
            () = sleep_until(start + due.unwrap_or_default()), if due.is_some() => None,
        };
        let now = start.elapsed();
        while fleet.next_due().is_some_and(|due| due <= now) {
            fleet.run_next();
        }
        if let Some((job, client)) = arrived {
            fleet.submit(now, job, client);
        }
    }
}
