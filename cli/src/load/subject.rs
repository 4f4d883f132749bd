//! What a load test asks of the thing that it loads.

use serde::Serialize;

use super::traffic::Sent;
use super::{Recorder, Traffic};

/// What is under load: the model, or a real server.
pub trait Subject {
    const TITLE: &str;
    /// Whether its time is simulated, so that an hour's run costs only seconds.
    const IS_VIRTUAL: bool;

    fn replicas(&self) -> u32;

    /// Called before each run, and before anything is written. False if the user has called it off.
    fn get_ready(&mut self) -> anyhow::Result<bool> {
        Ok(true)
    }

    fn facts(&self, traffic: &Traffic) -> Vec<(&'static str, String)>;

    /// Sends the traffic and returns once every request is settled. `name` is for progress.
    fn run(
        &mut self,
        traffic: &Traffic,
        recorder: &Recorder,
        name: &str,
    ) -> anyhow::Result<RunNotes>;
}

/// How a run went, apart from its records.
#[derive(Debug, Default)]
pub struct RunNotes {
    pub interrupted: bool,
    /// Why the answers were too short to be evidence, if they were.
    pub unanswered: Option<String>,
    pub sent: Sent,
    pub schedule: Option<Schedule>,
    pub warnings: Vec<String>,
}

/// How well the load generator kept time.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Schedule {
    pub lateness_p50_ms: f64,
    pub lateness_p99_ms: f64,
    pub lateness_max_ms: f64,
    pub most_open: u32,
    pub turned_away: u64,
}
