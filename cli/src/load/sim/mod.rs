//! A model of a continuous-batching server, in virtual or in real time.

mod chat;
mod fleet;
mod model;
mod real_time;
mod replica;
mod server;
mod virtual_time;

pub use model::Model;
pub use server::serve;

const MODEL_NAME: &str = "sim";
const QUEUE: &str = "queue";
const PREFILL: &str = "prefill";
