//! `goodput sim` and `goodput bench`, run as a user runs them.

mod bench;
mod command;
mod faults;
mod listen;
mod mock;
mod sim;
