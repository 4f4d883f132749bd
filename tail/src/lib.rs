//! Cuts the tail of an LLM service's latency, using what a [`goodput::Monitor`] knows.
//!
//! [`Admission`] keeps a server's goodput up under overload, by refusing the requests that it cannot
//! serve in time. With the feature `http`, it is a tower layer too.
//!
//! A [`Call`] is the stream that answers one user's request. Three combinators shape it, alone or
//! together and in any order:
//!
//! | Combinator | What it does |
//! |---|---|
//! | [`hedge`](Call::hedge) | starts a second attempt when the first token is late |
//! | [`timeouts`](Call::timeouts) | limits the first token, silence and the whole, softly or with an error |
//! | [`breaker`](Call::breaker) | skips the primary while it keeps missing its objectives |
//!
//! ```
//! use futures_util::{Stream, TryStreamExt, stream};
//! use goodput::{Monitor, Slo, TrackExt};
//! use goodput_tail::{Breaker, Call, Deadline, Hedge, Timeouts};
//! use std::time::Duration;
//!
//! # fn ask(_: &str) -> impl Stream<Item = std::io::Result<&'static str>> + use<> {
//! #     stream::iter([Ok("Hello"), Ok(" world")])
//! # }
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // Once.
//! let monitor = Monitor::new(Slo::builder().ttft(Duration::from_secs(2)).build()?)?;
//! let hedge = Hedge::at_p95(&monitor);
//! let breaker = Breaker::new(&monitor, "default")?;
//! let timeouts = Timeouts::new()
//!     .soft(Deadline::Ttft, Duration::from_millis(1500))
//!     .hard(Deadline::E2e, Duration::from_secs(120));
//!
//! // For each request. `ask` returns any stream of results.
//! let tracker = monitor.start();
//! let answer = Call::new(tracker.handle(), |attempt| ask(["large-a", "large-b"][attempt]))
//!     .invalid_if(|error| error.kind() == std::io::ErrorKind::InvalidInput)
//!     .fallback(|| ask("small"))
//!     .hedge(&hedge)
//!     .timeouts(timeouts)
//!     .breaker(&breaker)
//!     .track_results(tracker)
//!     .without_end_marker();
//!
//! assert_eq!(answer.try_collect::<String>().await?, "Hello world");
//! # Ok(())
//! # }
//! ```
//!
//! Every item of an answer comes from one attempt, and the request stays one record, timed from its
//! own arrival, with its hedges, retries and fallback on it. Nothing is spawned: dropping the call
//! drops its attempts.
//!
//! The breaker's state and the figures of admission are kept in the monitor, so every export of the
//! monitor has them. The features `metrics-0_24` and `metrics-0_25`, both on by default, turn on
//! the features of the same names in `goodput`.

#![warn(missing_docs)]

mod admission;
mod alarm;
mod attempt;
mod breaker;
mod call;
mod error;
mod flight;
mod hedge;
mod progress;
pub mod stated;
mod timeouts;

#[cfg(feature = "http")]
pub use admission::layer::{
    AdmissionBody, AdmissionFuture, AdmissionLayer, AdmissionService, is_busy, note_retries,
};
pub use admission::{Admission, Admit, Held, Permit, Refused};
pub use breaker::{Breaker, BreakerState};
pub use call::Call;
pub use error::{ConfigError, Error};
pub use hedge::Hedge;
pub use timeouts::{Deadline, Timeouts};

#[cfg(doctest)]
#[doc = include_str!("../../docs/tail.md")]
struct Manual;

#[cfg(all(doctest, feature = "http"))]
#[doc = include_str!("../../docs/admission.md")]
struct AdmissionManual;
