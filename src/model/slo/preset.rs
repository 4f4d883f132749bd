use std::time::Duration;

use super::SloBuilder;
use crate::support::keyword::keyword_enum;

keyword_enum! {
    /// Limits to start from, for [`Slo::preset`](crate::Slo::preset). Their figures never change.
    #[non_exhaustive]
    pub enum Preset ("a preset") {
        /// Someone reads along: TTFT 1 s, TPOT 40 ms, longest gap 5 s.
        Chat = "chat",
        /// The text is spoken as it comes: TTFT 300 ms, TPOT 30 ms, longest gap 500 ms.
        Voice = "voice",
        /// A suggestion between keystrokes: TTFT 100 ms, TPOT 25 ms, longest gap 1 s.
        CodeCompletion = "code_completion",
        /// An assistant in an editor: TTFT 150 ms, TPOT 30 ms, longest gap 2 s.
        Copilot = "copilot",
        /// A program waits for the whole answer: end to end 60 s.
        Agent = "agent",
        /// Nobody waits: completion only.
        Batch = "batch",
        /// The model thinks, and then someone reads: TTFT 2 s, first answer 30 s, a reader's wait
        /// 2 s, longest gap 30 s.
        Reasoning = "reasoning",
    }
}

impl Preset {
    pub(super) fn builder(self) -> SloBuilder {
        let streaming = |ttft, tpot, max_gap| {
            SloBuilder::default()
                .ttft(Duration::from_millis(ttft))
                .tpot(Duration::from_millis(tpot))
                .max_gap(Duration::from_millis(max_gap))
        };
        match self {
            Self::Chat => streaming(1000, 40, 5000),
            Self::Voice => streaming(300, 30, 500),
            Self::CodeCompletion => streaming(100, 25, 1000),
            Self::Copilot => streaming(150, 30, 2000),
            Self::Agent => SloBuilder::default().e2e(Duration::from_secs(60)),
            Self::Batch => SloBuilder::default().completion_only(),
            Self::Reasoning => SloBuilder::default()
                .ttft(Duration::from_secs(2))
                .ttfa(Duration::from_secs(30))
                .reader_wait(Duration::from_secs(2))
                .max_gap(Duration::from_secs(30)),
        }
    }
}
