//! Load on a real server or on a model of one, and the way from one run or many to a report.

mod arrivals;
pub mod bench;
mod capacity;
mod curve;
mod findings;
mod lengths;
mod load_test;
mod log_file;
mod plan;
mod process;
mod recorder;
mod search;
pub mod sim;
mod traffic;

pub use lengths::MAX_TOKENS;
pub use load_test::{LoadTestArgs, RunNotes, Schedule, Subject};
pub use log_file::LogFile;
pub use plan::Axis;
pub use process::{allow_files, stop_signal};
pub use recorder::Recorder;
pub use traffic::{MAX_REQUESTS, Purpose, Shape, Shapes, Traffic};

use serde_json::Value;

/// The text of a chat message's `content`, which is a string or a list of parts.
pub fn texts_of(content: &Value) -> impl Iterator<Item = &str> {
    let parts = content.as_array().into_iter().flatten();
    content
        .as_str()
        .into_iter()
        .chain(parts.filter_map(|part| part["text"].as_str()))
}
