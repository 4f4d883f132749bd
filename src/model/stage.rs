//! The stages whose names mean something to a diagnosis. Any other name is the service's own.
//!
//! The HTTP layers take these stages from an engine's own timings:
//!
//! | Engine | `upstream_queue` | `load` | `prefill` | `upstream` (the whole call) |
//! |---|---|---|---|---|
//! | vLLM, with `--enable-per-request-metrics` | yes | | yes | |
//! | llama.cpp, mistral.rs | | | yes | |
//! | Ollama | what its parts leave of its total | yes | yes | |
//! | Groq, Cerebras | yes | | yes | |
//! | Bedrock, Azure OpenAI | | | | yes |

use std::time::Duration;

use crate::{Objective, Record};

/// The wait in the service's own queue, such as that of admission control.
pub const QUEUE: &str = "queue";
/// The wait in the engine's queue, as its response reports it.
pub const UPSTREAM_QUEUE: &str = "upstream_queue";
/// The time in which the engine loaded the model, as its response reports it.
pub const LOAD: &str = "load";
/// The time in which the engine read the prompt.
pub const PREFILL: &str = "prefill";
/// The time from the first token to the last.
pub const DECODE: &str = "decode";
/// The whole call as a provider timed it, where its response gives no parts.
pub const UPSTREAM: &str = "upstream";

impl Record {
    /// What the engine's own [timings](crate::stage) leave of the wait for the first token. For a
    /// provider that times only the whole call, it is what that leaves of `e2e`.
    ///
    /// It includes the service's own stages, the network and any gateway. It includes the engine's
    /// queue too, unless the record has the stage `upstream_queue`.
    pub fn time_outside_engine(&self) -> Option<Duration> {
        if let Some(call) = self.stage(UPSTREAM) {
            return Some(self.e2e?.saturating_sub(call));
        }
        let wait = self.sample(Objective::Ttft)?;
        let before_prefill = [UPSTREAM_QUEUE, LOAD].into_iter();
        let before_prefill = before_prefill.filter_map(|name| self.stage(name));
        let inside = before_prefill.fold(self.stage(PREFILL)?, Duration::saturating_add);
        Some(wait.saturating_sub(inside))
    }
}
