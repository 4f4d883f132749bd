//! Collectors for metrics libraries that are scraped. Each reads [`Monitor::collect`].
//!
//! [`Monitor::collect`]: crate::Monitor::collect

#[cfg(feature = "prometheus-0_14")]
mod prometheus;
#[cfg(any(feature = "prometheus-client-0_25", feature = "prometheus-client-0_26"))]
mod prometheus_client;
