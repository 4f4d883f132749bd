//! `report`, `compare` and `gate`, run as a user runs them.

mod compare;
mod figures;
mod files;
mod gate;
mod page;
mod peers;
mod simulated;
mod support;
