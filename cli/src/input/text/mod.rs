//! From the bytes of a file to its rows or objects, whatever they mean.

pub mod header;
pub mod json;
mod lines;
pub mod moment;
pub mod objects;
pub mod parallel;
pub mod remarks;
pub mod source;
pub mod table;
mod totals;
pub mod values;
