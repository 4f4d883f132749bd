//! Requests in flight, and the monitor that watches them. Each module uses only those before it:
//! `trace`, `listeners`, `progress`, `demand`, `plan`, `request`, `monitor`.

mod demand;
mod listeners;
pub(crate) mod monitor;
mod plan;
mod progress;
pub(crate) mod request;
mod trace;
