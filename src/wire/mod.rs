//! Wire readers.
