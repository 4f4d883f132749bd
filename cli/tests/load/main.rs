//! `goodput sim` and `goodput bench`, run as a user runs them.

mod admit;
mod bench;
mod bodies;
mod capacity;
mod command;
mod conversations;
mod faults;
mod listen;
mod mock;
mod overwriting;
mod secrets;
mod sim;
mod traces;
mod traffic;
