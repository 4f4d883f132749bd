//! The step model. It reads no clock and knows nothing of trackers or sockets, so virtual time,
//! real time and a benchmark can all drive it.

mod cache;
mod fleet;
mod model;
mod replica;

pub use cache::Blocks;
pub use fleet::Fleet;
pub use model::Model;
pub use replica::{Job, Listener, Prefill};
