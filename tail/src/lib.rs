//! Tail control.
