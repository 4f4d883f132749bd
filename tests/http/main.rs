//! The wire readers, the layer and the client's reader, through the public API.

mod bedrock;
mod cases;
mod classes;
mod client;
mod compressed;
mod consumers;
mod corpus;
mod defaults;
mod dialects;
mod differential;
mod endings;
mod finishes;
mod framing;
mod handler;
mod limits;
mod never_good;
mod optional_formats;
mod reading;
mod reasoning;
mod rig;
mod sockets;
mod timings;
mod words;
