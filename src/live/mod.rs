//! Requests in flight and the monitor that watches them. The two are one mechanism.

pub(crate) mod monitor;
pub(crate) mod request;
