//! The three cases. Each plays its load twice: plain, and with tail control.

use std::time::Duration;

use goodput_tail::{Breaker, Call, Hedge};

use super::replica::{Behaviour, Replica};
use super::report::{Comparison, Run, Timeline};
use super::{Load, Setting, monitor};

const fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Two replicas with room to spare, on which 3% of attempts stall.
pub async fn stalls(setting: Setting) -> anyhow::Result<Comparison> {
    let stalling = Behaviour {
        stalls: 0.03,
        ..Behaviour::HEALTHY
    };
    compare(setting, stalling, 100.0).await
}

/// Two replicas, each with a queue of the given length, that get `load` times what they can serve.
pub async fn overload(setting: Setting, load: f64, queue: usize) -> anyhow::Result<Comparison> {
    let small = Behaviour {
        slots: 16,
        queue,
        ..Behaviour::HEALTHY
    };
    let per_second = load * 2.0 * small.capacity();
    compare(setting, small, per_second).await
}

async fn compare(
    setting: Setting,
    behaviour: Behaviour,
    per_second: f64,
) -> anyhow::Result<Comparison> {
    let load = Load {
        per_second,
        length: seconds(60),
        seed: setting.seed,
    };
    let run = async |hedged: bool| {
        let monitor = monitor(Duration::from_millis(1500))?;
        let hedge = Hedge::at_p95(&monitor);
        let replicas = Replica::pair([behaviour.clone(), behaviour.clone()], setting).await?;
        let played = load.play(&monitor, |request, number| {
            // Requests take turns, and a second attempt goes to the other replica.
            let replicas = replicas.clone();
            let call = Call::new(request, move |attempt| {
                replicas[(number as usize + attempt) % 2].ask(number)
            })
            .invalid_if(|_| false);
            if hedged { call.hedge(&hedge) } else { call }
        });
        anyhow::Ok(Run {
            played: played.await?,
            attempts: replicas.iter().map(Replica::attempts).sum(),
            length: load.length,
        })
    };
    Ok(Comparison {
        plain: run(false).await?,
        hedged: run(true).await?,
    })
}

/// A primary that is slow from 20 s to 50 s but never fails, and a quick fallback. There is no
/// timeout, so only the breaker can help.
pub async fn slow_primary(setting: Setting) -> anyhow::Result<Timeline> {
    let load = Load {
        per_second: 50.0,
        length: seconds(80),
        seed: setting.seed,
    };
    let primary = Behaviour {
        slow: seconds(20)..seconds(50),
        ..Behaviour::HEALTHY
    };
    let small = Behaviour {
        median_ttft: Duration::from_millis(100),
        ..Behaviour::HEALTHY
    };
    let run = async |guarded: bool| {
        let monitor = monitor(seconds(1))?;
        let breaker = Breaker::new(&monitor, "default")?;
        let replicas = Replica::pair([primary.clone(), small.clone()], setting).await?;
        let played = load.play(&monitor, |request, number| {
            let [primary, small] = replicas.clone();
            let call = Call::new(request, move |_| primary.ask(number))
                .invalid_if(|_| false)
                .fallback(move || small.ask(number));
            if guarded {
                call.breaker(&breaker)
            } else {
                call
            }
        });
        played.await
    };
    Ok(Timeline {
        plain: run(false).await?,
        guarded: run(true).await?,
    })
}
