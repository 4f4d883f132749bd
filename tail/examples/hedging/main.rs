//! Plays the same seeded load with and without tail control, and ends with a line of JSON.
//!
//! ```sh
//! cargo run --release -p goodput-tail --example hedging
//! cargo run --release -p goodput-tail --example hedging -- overload --sockets
//! ```

mod play;

use clap::{Parser, ValueEnum};
use play::{Setting, cases};

/// Plays a seeded load against simulated replicas, with and without tail control
#[derive(Parser)]
struct Args {
    #[arg(value_enum, default_value_t = Case::Stalls)]
    case: Case,
    /// Use HTTP on loopback and real time (two or three minutes) instead of virtual time
    #[arg(long)]
    sockets: bool,
    /// The seed of the arrivals and the replicas' delays
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// 3% of attempts stall for 3 to 8 s
    Stalls,
    /// Both replicas get 20% more than they can serve
    Overload,
    /// The primary turns ten times slower, and then recovers
    SlowPrimary,
}

fn main() -> anyhow::Result<()> {
    let Args {
        case,
        sockets,
        seed,
    } = Args::parse();
    let setting = Setting { seed, sockets };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .start_paused(!sockets)
        .build()?;
    if sockets {
        eprintln!("Playing in real time, which takes two or three minutes.");
    }
    runtime.block_on(async {
        match case {
            Case::Stalls => println!("{}", cases::stalls(setting).await?),
            Case::Overload => println!("{}", cases::overload(setting, 1.2, 32).await?),
            Case::SlowPrimary => println!("{}", cases::slow_primary(setting).await?),
        }
        Ok(())
    })
}
