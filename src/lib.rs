//! Tells an LLM service whether its users got their tokens in time.
//!
//! A service wraps its token stream. `goodput` measures the time to the first token, the gaps
//! between tokens and the time to the last, judges each request against all of its limits at once,
//! and exports goodput, attainment and error-budget burn through the [`metrics`] facade. It never
//! alters, delays or fails the stream, and counts a hung request while it is still hanging.
//!
//! ```
//! use goodput::{Monitor, Slo, TrackExt};
//! use std::time::Duration;
//!
//! // Once.
//! let slo = Slo::builder()
//!     .ttft(Duration::from_secs(1))
//!     .tpot(Duration::from_millis(40))
//!     .build()?;
//! let monitor = Monitor::new(slo)?;
//!
//! // For each request: start when it arrives, then wrap its stream or iterator.
//! let tracker = monitor.start();
//! let (sender, tokens) = std::sync::mpsc::channel();
//! let (tokens, ending) = tokens.into_iter().track_items(tracker).until_vouched();
//! std::thread::spawn(move || {
//!     for token in ["Good", " morning"] {
//!         let _ = sender.send(token);
//!     }
//!     ending.vouch(); // If the engine dies before this line, the request is `cut_off`.
//! });
//! tokens.for_each(|token| print!("{token}"));
//!
//! println!("\n{}", monitor.snapshot());
//! # Ok::<(), goodput::Error>(())
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! |---|---|
//! | say what "in time" means | [`Slo`]; for several kinds of traffic, [`Class`] and [`Config`] |
//! | measure a stream or an iterator | [`Monitor::start`], then [`TrackExt`] |
//! | measure a decode loop or a callback | [`Tracker`]; for a batch, [`Monitor::now`] |
//! | add the class, model, usage or stages | [`RequestHandle`] |
//! | see one request's result | [`Settled`]: its [`Record`] and [`Verdict`] |
//! | see them all | [`Monitor::snapshot`], or the [metrics](metric) |
//! | tell a hung service from a busy one | [`Monitor::progress`] |
//! | tell how near an overload is | [`headroom`] |
//! | put them on a page of your own | [`Monitor::collect`] |
//! | split them by tenant or backend | [`Label`]; to route by them, [`Recent`] |
//! | change the limits, or stop | [`Monitor::reload`], [`Monitor::shutdown`] |
//! | judge a saved record | [`Slo::judge`] |
//! | test your instrumentation | [`ManualClock`] |
//!
//! [`metrics`]: https://docs.rs/metrics
//!
#![doc = include_str!("features.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_docs, unreachable_pub)]
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

/// The types that [`TrackExt`]'s methods return, for when one must be named.
pub mod adapter {
    pub use crate::track::{
        EndIsKnown, Items, NeedsUntilVouchedOrWithoutEndMarker, Results, Tracked,
    };
}
pub mod collect;
#[cfg(feature = "tonic-0_14")]
pub mod grpc;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "log")]
pub mod log;
pub mod metric;
pub mod parse;
#[cfg(feature = "http")]
pub mod wire;

mod live;
mod model;
mod pull;
mod push;
mod series;
mod support;
mod timeline;
mod track;

pub use live::monitor::{Monitor, MonitorBuilder};
pub use live::request::{RequestHandle, RequestProgress, StageGuard, Tracker};
pub use model::class::Class;
pub use model::config::{Config, ConfigBuilder};
#[doc(inline)]
pub use model::headroom;
pub use model::label::Label;
pub use model::objective::Objective;
pub use model::outcome::{Finish, Outcome};
pub use model::progress::Progress;
pub use model::record::Record;
pub use model::settled::Settled;
pub use model::slo::{Cancelled, Growing, MissOn, Preset, Slo, SloBuilder};
#[doc(inline)]
pub use model::snapshot;
#[doc(inline)]
pub use model::stage;
pub use model::think::ThinkSplitter;
pub use model::usage::Usage;
pub use model::verdict::{Cause, Diagnosis, Grade, Overrun, Verdict, Violation};
pub use model::vocabulary::{Ending, Vocabulary};
#[cfg(feature = "prometheus")]
#[doc(inline)]
pub use pull::prometheus;
pub use series::{Counter, Gauge, Recent};
pub use support::clock::{Clock, ManualClock, Moment};
pub use support::error::Error;
pub use track::{Token, TrackExt, Voucher};
