//! What needs a process's global recorder or subscriber. Each test has a prefix or class of its own.

mod install;
#[path = "../support/page.rs"]
mod page;
#[path = "../support/rig.rs"]
mod rig;
mod spans;
mod trace;
