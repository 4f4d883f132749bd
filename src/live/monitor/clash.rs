//! Warns when two monitors would write the same series.

use std::sync::Mutex;

use crate::Config;
use crate::support::lock::lock;

/// The prefix and class of every living monitor's series.
static TAKEN: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());

/// One monitor's entries, given back when it is dropped.
pub(super) struct Names(Vec<(String, String)>);

impl Names {
    pub(super) fn take(config: &Config) -> Self {
        let name = |(class, _): (&str, _)| (config.prefix().to_owned(), class.to_owned());
        let names: Vec<_> = config.classes().map(name).collect();
        let mut taken = lock(&TAKEN);
        let clash = names.iter().find(|name| taken.contains(name));
        taken.extend_from_slice(&names);
        drop(taken);
        if let Some((prefix, class)) = clash {
            tracing::warn!(
                target: "goodput",
                prefix,
                class,
                "two monitors share a prefix and a class, so their gauges overwrite each other; \
                 clone one monitor, or give each its own prefix or class names",
            );
        }
        Self(names)
    }
}

impl Drop for Names {
    fn drop(&mut self) {
        let mut taken = lock(&TAKEN);
        for name in &self.0 {
            if let Some(index) = taken.iter().position(|other| other == name) {
                taken.swap_remove(index);
            }
        }
    }
}
