//! Goodput.

#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "http")]
pub mod wire;
