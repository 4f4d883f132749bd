//! `congestion-limiter`, with its token held to the end of the stream and every miss reported to it
//! as overload.
//!
//! Its `Gradient` is left out. In 0.1.0 that panics when a latency is below the running average.

use std::task::Poll;
use std::time::Duration;

use congestion_limiter::aggregation::{Average, Percentile};
use congestion_limiter::limiter::{DefaultLimiter, Limiter, Outcome, Token};
use congestion_limiter::limits::{Aimd, Vegas, Windowed};
use goodput::RequestHandle;
use tokio::runtime::{Builder, Runtime};

use crate::rig::Gate;

#[derive(Clone, Copy, Debug)]
pub enum Algorithm {
    Aimd,
    Vegas,
    WindowedAimd,
    WindowedVegas,
}

impl Algorithm {
    pub const ALL: [Self; 4] = [
        Self::Aimd,
        Self::Vegas,
        Self::WindowedAimd,
        Self::WindowedVegas,
    ];

    fn limiter(self, initial: usize) -> Box<dyn Limiter> {
        let aimd = Aimd::new_with_initial_limit(initial);
        let vegas = Vegas::new_with_initial_limit(initial);
        let (mean, median) = (Average::default(), Percentile::default());
        match self {
            Self::Aimd => Box::new(DefaultLimiter::new(aimd)),
            Self::Vegas => Box::new(DefaultLimiter::new(vegas)),
            Self::WindowedAimd => Box::new(DefaultLimiter::new(Windowed::new(aimd, mean))),
            Self::WindowedVegas => Box::new(DefaultLimiter::new(Windowed::new(vegas, median))),
        }
    }
}

pub struct Peer {
    limiter: Box<dyn Limiter>,
    /// The limiter reads tokio's clock, which is paused and moved along with ours.
    runtime: Runtime,
    now: Duration,
    wait: Duration,
    /// Only a release makes room, so there is no need to ask again before one.
    is_full: bool,
}

impl Peer {
    pub fn new(algorithm: Algorithm, initial: usize, wait: Duration) -> Self {
        let mut builder = Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        Self {
            limiter: runtime.block_on(async { algorithm.limiter(initial) }),
            runtime,
            now: Duration::ZERO,
            wait,
            is_full: false,
        }
    }

    fn catch_up(&mut self, now: Duration) {
        let behind = now - std::mem::replace(&mut self.now, now);
        self.runtime.block_on(tokio::time::advance(behind));
    }
}

impl Gate for Peer {
    type Place = Duration;
    type Pass = Token;

    fn ask(&mut self, _: &RequestHandle, _: &str, now: Duration) -> Duration {
        now + self.wait
    }

    fn check(&mut self, until: &mut Duration, now: Duration) -> Poll<Option<Token>> {
        if now > *until {
            return Poll::Ready(None);
        }
        if !self.is_full {
            self.catch_up(now);
            if let token @ Some(_) = self.runtime.block_on(self.limiter.try_acquire()) {
                return Poll::Ready(token);
            }
            self.is_full = true;
        }
        Poll::Pending
    }

    fn give_back(&mut self, token: Token, was_good: bool, now: Duration) {
        self.catch_up(now);
        let outcome = if was_good {
            Outcome::Success
        } else {
            Outcome::Overload
        };
        (self.runtime).block_on(self.limiter.release(token, Some(outcome)));
        self.is_full = false;
    }
}
