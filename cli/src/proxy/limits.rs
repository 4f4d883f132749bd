//! How long the proxy waits, and how much it holds.

use std::time::Duration;

use crate::args::parse;

/// The most that hyper buffers in each direction of a connection, and so the largest head.
pub const BUFFER_BYTES: usize = 32 << 10;
/// The most that all bodies hold together, in both directions, to be read or changed.
pub const BODY_BUDGET_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// How long connecting to the upstream may take, with DNS and TLS
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse::positive_time)]
    pub connect_timeout: Duration,

    /// How long the upstream may take to the first byte of its answer's body
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse::positive_time)]
    pub first_byte_timeout: Duration,

    /// How long the upstream may be silent after that
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse::positive_time)]
    pub silence_timeout: Duration,

    /// How long a client may take to send its headers, or stay idle between requests
    #[arg(long, value_name = "TIME", default_value = "75s", value_parser = parse::positive_time)]
    pub header_timeout: Duration,

    /// How long a client may send none of its body, or read none of its answer
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse::positive_time)]
    pub client_timeout: Duration,

    /// How long open requests may go on after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "25s", value_parser = parse::time)]
    pub drain_timeout: Duration,

    /// The most clients at once; further ones get a 503 [default: 16384, or as many as the limit on
    /// open files allows]
    #[arg(long, value_name = "N", value_parser = parse::count)]
    pub max_connections: Option<u32>,
}
