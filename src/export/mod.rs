//! The ways out of a monitor's store: the `metrics` facade, other metrics libraries and the trace.

mod facade;
#[cfg(feature = "prometheus")]
pub(crate) mod installed;
#[cfg(any(
    feature = "metrics-0_23",
    feature = "metrics-0_24",
    feature = "metrics-0_25"
))]
mod lease;
#[cfg(feature = "opentelemetry-0_33")]
pub(crate) mod opentelemetry;
mod trace;

pub(crate) use facade::sinks as facade_sinks;
pub(crate) use trace::trace;

/// The target in the metadata of every series that goes to the facade.
#[cfg(any(
    feature = "metrics-0_23",
    feature = "metrics-0_24",
    feature = "metrics-0_25"
))]
pub(crate) const FACADE_TARGET: &str = "goodput";
