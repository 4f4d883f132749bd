//! How long the proxy waits, and how much it holds.

use std::time::Duration;

use super::stall_timer::Timeout;
use crate::args::parse;

/// The most that hyper buffers in each direction of a connection, and so the largest head.
pub const BUFFER_BYTES: usize = 32 << 10;
/// The most that all bodies hold together, in both directions, to be read or changed.
pub const BODY_BUDGET_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(
    next_help_heading = "Limits (a default timeout grows to the longest limit of a request's class)"
)]
pub struct Limits {
    /// How long connecting to the upstream may take, with DNS and TLS [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = parse::positive_time)]
    connect_timeout: Option<Duration>,

    /// How long the upstream may take to the first byte of its answer's body [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse::positive_time)]
    first_byte_timeout: Option<Duration>,

    /// How long the upstream may be silent after that [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = parse::positive_time)]
    silence_timeout: Option<Duration>,

    /// How long a client may take to send its headers, or stay idle between requests
    #[arg(long, value_name = "TIME", default_value = "75s", value_parser = parse::positive_time)]
    pub header_timeout: Duration,

    /// How long a client may send none of its body, or read none of its answer [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse::positive_time)]
    client_timeout: Option<Duration>,

    /// How long open requests may go on after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "25s", value_parser = parse::time)]
    pub drain_timeout: Duration,

    /// The most clients at once; further ones get a 503 [default: 16384, or as many as the limit on
    /// open files allows]
    #[arg(long, value_name = "N", value_parser = parse::count)]
    pub max_connections: Option<u32>,
}

impl Limits {
    pub fn connect_timeout(&self) -> Timeout {
        chosen_or(self.connect_timeout, 10)
    }

    pub fn first_byte_timeout(&self) -> Timeout {
        chosen_or(self.first_byte_timeout, 600)
    }

    pub fn silence_timeout(&self) -> Timeout {
        chosen_or(self.silence_timeout, 120)
    }

    pub fn client_timeout(&self) -> Timeout {
        chosen_or(self.client_timeout, 60)
    }
}

fn chosen_or(chosen: Option<Duration>, seconds: u64) -> Timeout {
    let default = Timeout::Default(Duration::from_secs(seconds));
    chosen.map_or(default, Timeout::Chosen)
}
