//! `goodput proxy` as a process. Each test plays both the client and the upstream, step by step.
#![cfg(unix)]

mod admission;
mod connections;
mod endings;
mod forwarding;
mod life_cycle;
mod measuring;
mod readiness;
mod rig;
mod safety;
mod top;
mod usage;
