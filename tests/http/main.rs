//! The wire readers, the layer and the client's reader, through the public API.

mod cases;
mod client;
mod corpus;
mod dialects;
mod differential;
mod endings;
mod framing;
mod handler;
mod limits;
mod reading;
mod rig;
mod sockets;
