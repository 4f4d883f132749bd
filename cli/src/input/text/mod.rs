//! From the bytes of a file to its rows or objects, whatever they mean.

pub mod date_time;
pub mod encoding;
pub mod header;
pub mod json;
mod lines;
pub mod objects;
pub mod parallel;
pub mod remarks;
pub mod source;
pub mod table;
mod totals;
pub mod values;
