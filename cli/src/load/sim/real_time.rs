//! Runs the model against the clock, for requests that come over the network.

use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until};

use goodput::RequestHandle;

use super::fleet::Fleet;
use super::model::Model;
use super::replica::Listener;
use super::{PREFILL, QUEUE};
use crate::load::Shape;

/// One item for each token. The slot is freed when this is dropped.
pub type Tokens = UnboundedReceiver<()>;

struct Client {
    tokens: UnboundedSender<()>,
    request: RequestHandle,
}

impl Listener for Client {
    fn prefilled(&mut self, queue: Duration, prefill: Duration) {
        self.request
            .add_stage(QUEUE, queue)
            .add_stage(PREFILL, prefill);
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
pub struct Engine(UnboundedSender<(Shape, Client)>);

impl Engine {
    /// Runs as a task, until every clone has been dropped.
    pub fn spawn(model: Model) -> Self {
        let (sender, requests) = unbounded_channel();
        tokio::spawn(drive(Fleet::new(model), requests));
        Self(sender)
    }

    pub fn generate(&self, shape: Shape, request: RequestHandle) -> Tokens {
        let (tokens, receiver) = unbounded_channel();
        // Without an engine the tokens end at once, and the answer is cut off.
        let _ = self.0.send((shape, Client { tokens, request }));
        receiver
    }
}

/// Steps follow the model's own times, not those of waking, so late timers do not add up.
async fn drive(mut fleet: Fleet<Client>, mut requests: UnboundedReceiver<(Shape, Client)>) {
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
        if let Some((shape, client)) = arrived {
            fleet.submit(now, shape, client);
        }
    }
}
