//! The reasons for a miss that a report can name, and what to do about each.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    Unexplained,
    Queueing,
    Prefill,
    OtherStages,
    OutsideEngine,
    OutputLength,
    SlowDecode,
    Overload,
    Reasoning,
    Pauses,
    SlowConsumer,
    Buffering,
    Stall,
    LongPromptNearby,
    Shed,
    Errors,
    Freeze,
    Outage,
}

impl Driver {
    pub fn name(self) -> &'static str {
        self.words().0
    }

    pub(super) fn advice(self) -> &'static str {
        self.words().1
    }

    /// Whether less load on each replica would cure it.
    pub(super) fn is_load(self) -> bool {
        matches!(self, Self::Queueing | Self::SlowDecode | Self::Overload)
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Unexplained => ("what the records do not explain", ""),
            Self::Queueing => (
                "queueing",
                "Add replicas, or raise the batch cap if the pace has room.",
            ),
            Self::Prefill => ("prefill", "Shorten the prompts or cache their prefixes."),
            Self::OtherStages => (
                "stages other than a queue",
                "The full report's table of stages names them.",
            ),
            Self::OutsideEngine => (
                "time outside the engine",
                "Look at the gateways and the network in front of it.",
            ),
            Self::OutputLength => (
                "output length",
                "Cap the answers, or judge long ones by TPOT.",
            ),
            Self::SlowDecode => (
                "slow decode",
                "Give each replica fewer streams. If one alone is as slow, it takes a faster \
                 engine or a smaller model.",
            ),
            Self::Overload => (
                "overload",
                "Starts were late and the pace was slow together: add replicas or shed load.",
            ),
            Self::Reasoning => (
                "reasoning",
                "Lower the reasoning effort, or show the reasoning to the user.",
            ),
            Self::Pauses => ("pauses", "Speed those tools up, or give them timeouts."),
            Self::SlowConsumer => (
                "a slow consumer",
                "Output was ready before the client asked for it: look at the client and its \
                 network.",
            ),
            Self::Buffering => (
                "buffering",
                "Output came all at once or in bursts: look for a gateway that buffers or \
                 compresses it.",
            ),
            Self::Stall => (
                "stalls of single streams",
                "The other streams were not seen to stop: look at those requests, or at one server \
                 if there are several.",
            ),
            Self::LongPromptNearby => (
                "a long prompt nearby",
                "They were held up while one was being read: serve long prompts apart, or prefill \
                 in smaller chunks.",
            ),
            Self::Shed => (
                "shed load",
                "They were refused: see the statuses. If admission control or a quota did that, add \
                 replicas or raise the quota.",
            ),
            Self::Errors => ("errors and other endings", "See the outcomes."),
            Self::Freeze => (
                "a freeze",
                "More replicas would not cure it: find out what stopped the server.",
            ),
            Self::Outage => (
                "an outage",
                "See the statuses, and the server's own log from that time.",
            ),
        }
    }
}
