//! A measuring proxy in front of one server, made of the library's public API alone.
//!
//! A request passes `server`, the library's layer (set up in `measuring`), `forward` and `upstream`.
//! One task does all of that for a client, and its answer comes back as a `download`. While the
//! bodies are huge, `lanes` runs that task apart from the others.

mod admin;
mod answer;
mod asker;
mod client;
mod download;
mod failure;
mod forward;
mod headers;
mod journal;
mod lanes;
mod life_cycle;
mod limits;
mod link;
mod measuring;
mod options;
mod origin;
mod refusal;
mod server;
mod signals;
mod stall_timer;
mod upload;
mod upstream;
mod usage;
mod usage_filter;
mod wake_filter;

pub use life_cycle::run;
pub use options::Options;
