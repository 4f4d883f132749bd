//! Holds users' dialects of different types in one list.

use std::fmt;

use super::{Dialect, Event, Reading};

/// [`Dialect`] as a trait object, which `Clone` rules out for the trait itself.
pub(super) trait AnyDialect: Send + Sync {
    fn label(&self) -> &'static str;

    /// A clone to read the response with, if `event` is in this dialect.
    fn claim(&self, event: Event<'_>) -> Option<Box<dyn AnyDialect>>;

    fn read_event(&mut self, event: Event<'_>, reading: &mut Reading);
}

impl<D: Dialect> AnyDialect for D {
    fn label(&self) -> &'static str {
        self.name()
    }

    fn claim(&self, event: Event<'_>) -> Option<Box<dyn AnyDialect>> {
        self.recognises(event).then(|| Box::new(self.clone()) as _)
    }

    fn read_event(&mut self, event: Event<'_>, reading: &mut Reading) {
        self.read(event, reading);
    }
}

impl fmt::Debug for dyn AnyDialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.label())
    }
}
