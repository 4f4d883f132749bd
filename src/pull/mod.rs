//! Destinations that are scraped. Each reads [`Monitor::collect`], and is pushed nothing.
//!
//! [`Monitor::collect`]: crate::Monitor::collect

#[cfg(feature = "prometheus")]
pub mod prometheus;
#[cfg(feature = "prometheus-0_14")]
mod prometheus_0_14;
#[cfg(any(feature = "prometheus-client-0_25", feature = "prometheus-client-0_26"))]
mod prometheus_client;
