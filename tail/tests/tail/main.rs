//! The crate through its public API, in virtual time unless a module says otherwise.

mod admission;
mod admission_layer;
mod breaker;
mod cases;
mod evidence;
mod gauge;
mod growing;
mod hedge;
mod mock;
mod objectives;
mod overload;
mod properties;
mod queues;
mod recorded;
mod recovery;
mod script;
mod shares;
mod sockets;
mod timeouts;
mod traffic;

#[path = "../../../cli/src/load/sim/engine/mod.rs"]
#[allow(dead_code, unused_imports)]
mod engine;
#[path = "../../benches/admission/rig/mod.rs"]
mod rig;
use rig::args;

#[path = "../../examples/hedging/play/mod.rs"]
mod play;

#[path = "../../examples/failover"]
mod failover {
    pub mod gateway;
    pub mod upstream;
}
