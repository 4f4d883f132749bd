//! Load on a real server or on a model of one, and the way from one run or many to a report.
//!
//! `traffic` decides every request of a run, for `bench` and `sim` alike. Each of those is a
//! [`Subject`] that carries the requests out. `plan` decides which runs to make, and `runs` makes
//! them.

pub mod bench;
mod capacity;
mod csv_log;
mod curve;
mod findings;
mod load_test;
mod log_file;
mod overwrite;
mod plan;
mod point;
mod process;
mod recorder;
mod runs;
mod search;
pub mod sim;
mod subject;
mod traffic;

pub use load_test::LoadTestArgs;
pub use log_file::LogFile;
pub use overwrite::mark_in_use;
pub use plan::Axis;
pub use process::{allow_files, listen, stop_signal};
pub use recorder::Recorder;
pub use subject::{RunNotes, Schedule, Subject};
pub use traffic::Traffic;
