//! The crate through its public API, in virtual time unless a module says otherwise.

mod admission;
mod breaker;
mod cases;
mod gauge;
mod hedge;
mod objectives;
mod properties;
mod script;
mod sockets;
mod timeouts;

#[path = "../../examples/hedging/play/mod.rs"]
mod play;

#[path = "../../examples/failover"]
mod failover {
    pub mod gateway;
    pub mod upstream;
}
