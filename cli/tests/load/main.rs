//! `goodput sim` and `goodput bench`, run as a user runs them.

mod command;
mod sim;
