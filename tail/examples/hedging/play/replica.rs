//! A simulated inference server.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, TryFutureExt, stream};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::{Setting, Tokens, socket};

const TOKENS: u32 = 11;
const GAP: Duration = Duration::from_millis(20);
const SIGMA: f64 = 0.3;

#[derive(Clone)]
pub struct Behaviour {
    /// The time to the first token, once in a slot, is log-normal around this.
    pub median_ttft: Duration,
    /// The share of attempts that stall for a further 3 to 8 s.
    pub stalls: f64,
    /// While this lasts, the first token takes ten times as long.
    pub slow: Range<Duration>,
    pub slots: usize,
    /// How many may wait for a slot. The rest are refused.
    pub queue: usize,
}

impl Behaviour {
    pub const HEALTHY: Self = Self {
        median_ttft: Duration::from_millis(300),
        stalls: 0.0,
        slow: Duration::ZERO..Duration::ZERO,
        slots: 10_000,
        queue: 0,
    };

    /// The requests a second that it can serve, with no stall and no slow spell.
    pub fn capacity(&self) -> f64 {
        let mean_ttft = self.median_ttft.mul_f64((SIGMA * SIGMA / 2.0).exp());
        self.slots as f64 / (mean_ttft + GAP * (TOKENS - 1)).as_secs_f64()
    }
}

pub struct Engine {
    behaviour: Behaviour,
    seed: u64,
    first_asked: OnceLock<Instant>,
    admitted: Arc<Semaphore>,
    slots: Arc<Semaphore>,
    attempts: AtomicU64,
}

impl Engine {
    /// Dropping the stream frees its place in the queue at once, but its slot only once the prefill
    /// is over, so a hedge that loses has a real cost.
    pub fn generate(&self, request: u64) -> io::Result<Tokens> {
        self.attempts.fetch_add(1, Relaxed);
        let place = Arc::clone(&self.admitted)
            .try_acquire_owned()
            .map_err(|_| io::Error::other("the queue is full"))?;
        let (slots, ttft) = (Arc::clone(&self.slots), self.ttft(request));
        let started = async move {
            let slot = slots.acquire_owned().await.map_err(io::Error::other)?;
            let slot = Arc::new(slot);
            let prefilling = Arc::clone(&slot);
            tokio::spawn(sleep(ttft).map(|()| drop(prefilling)));
            Ok(stream::iter(0..TOKENS).then(move |index| {
                let _held = (&place, &slot);
                async move {
                    sleep(if index == 0 { ttft } else { GAP }).await;
                    Ok(format!("{index} "))
                }
            }))
        };
        Ok(started.try_flatten_stream().boxed())
    }

    /// Depends only on the replica and the request, so both sides of a comparison meet the same luck.
    fn ttft(&self, request: u64) -> Duration {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(request + 1);
        let normal: f64 = rng.sample(StandardNormal);
        let mut ttft = self.behaviour.median_ttft.mul_f64((SIGMA * normal).exp());
        let age = self.first_asked.get_or_init(Instant::now).elapsed();
        if self.behaviour.slow.contains(&age) {
            ttft *= 10;
        }
        if rng.random_bool(self.behaviour.stalls) {
            ttft += Duration::from_secs_f64(rng.random_range(3.0..8.0));
        }
        ttft
    }
}

/// An engine, called directly or over HTTP.
#[derive(Clone)]
pub struct Replica {
    engine: Arc<Engine>,
    remote: Option<socket::Remote>,
}

impl Replica {
    pub async fn pair(behaviours: [Behaviour; 2], setting: Setting) -> anyhow::Result<[Self; 2]> {
        let [first, second] = behaviours;
        Ok([
            Self::start(first, setting.seed.wrapping_mul(2), setting.sockets).await?,
            Self::start(second, setting.seed.wrapping_mul(2) + 1, setting.sockets).await?,
        ])
    }

    async fn start(behaviour: Behaviour, seed: u64, sockets: bool) -> anyhow::Result<Self> {
        let engine = Arc::new(Engine {
            seed,
            first_asked: OnceLock::new(),
            admitted: Arc::new(Semaphore::new(behaviour.slots + behaviour.queue)),
            slots: Arc::new(Semaphore::new(behaviour.slots)),
            attempts: AtomicU64::new(0),
            behaviour,
        });
        let remote = if sockets {
            Some(socket::serve(Arc::clone(&engine)).await?)
        } else {
            None
        };
        Ok(Self { engine, remote })
    }

    pub fn ask(&self, request: u64) -> Tokens {
        match &self.remote {
            Some(remote) => remote.ask(request),
            None => std::future::ready(self.engine.generate(request))
                .try_flatten_stream()
                .boxed(),
        }
    }

    /// The attempts that reached it, refused ones included.
    pub fn attempts(&self) -> u64 {
        self.engine.attempts.load(Relaxed)
    }
}
