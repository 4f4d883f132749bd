//! An open-loop load against simulated replicas. The crate's tests play the same cases.

pub mod cases;
mod replica;
mod report;
pub mod socket;

use std::io;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use goodput::{Clock, Monitor, Record, RequestHandle, Slo, TrackExt};
use goodput_tail::Call;
use goodput_tail::stated::Unstated;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Distribution, Exp};
use tokio::time::{Instant, sleep_until};

type Tokens = BoxStream<'static, io::Result<String>>;

#[derive(Clone, Copy)]
pub struct Setting {
    pub seed: u64,
    pub sockets: bool,
}

/// How one request went.
pub struct Played {
    pub arrival: Duration,
    pub record: Record,
    pub good: bool,
}

/// A monitor that follows tokio's clock, paused or not.
fn monitor(ttft: Duration) -> anyhow::Result<Monitor> {
    let slo = Slo::builder()
        .ttft(ttft)
        .max_gap(Duration::from_secs(2))
        .build()?;
    let clock = Clock::from_fn(|| Instant::now().into_std());
    Ok(Monitor::builder(slo).clock(clock).build()?)
}

/// Requests that arrive at random, whatever becomes of the earlier ones.
#[derive(Clone, Copy)]
struct Load {
    per_second: f64,
    length: Duration,
    seed: u64,
}

impl Load {
    /// Answers each request with the call that `call` makes from its handle and its number.
    async fn play(
        self,
        monitor: &Monitor,
        call: impl Fn(&RequestHandle, u64) -> Call<'static, String, io::Error, Unstated>,
    ) -> anyhow::Result<Vec<Played>> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let gaps = Exp::new(self.per_second)?;
        let start = Instant::now();
        let (mut arrival, mut next_upkeep) = (Duration::ZERO, Duration::ZERO);
        let mut running = Vec::new();
        while arrival < self.length {
            sleep_until(start + arrival).await;
            if arrival >= next_upkeep {
                monitor.upkeep();
                next_upkeep += Duration::from_secs(1);
            }
            let tracker = monitor.start();
            let request = tracker.handle().clone();
            let answer = call(&request, running.len() as u64)
                .track_results(tracker)
                .without_end_marker();
            running.push((arrival, request, tokio::spawn(answer.count())));
            arrival += Duration::from_secs_f64(gaps.sample(&mut rng));
        }

        let mut played = Vec::new();
        for (arrival, request, task) in running {
            task.await?;
            let settled = anyhow::Context::context(request.settled(), "a request is unsettled")?;
            played.push(Played {
                arrival,
                record: settled.record().clone(),
                good: settled.verdict().is_good(),
            });
        }
        Ok(played)
    }
}
