//! Says why requests are left out of the SLO, without flooding the log.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::support::users_code::contained;

const INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Warnings {
    last: Mutex<Option<Instant>>,
}

impl Warnings {
    pub(super) fn unreadable(&self, class: &str, reason: &str) {
        if self.is_due(Instant::now()) {
            contained(|| {
                tracing::warn!(
                    target: "goodput",
                    class,
                    reason,
                    "a response is unreadable and left out of the SLO; `goodput inspect` shows how a \
                     saved body is read (at most one such warning a minute)"
                );
            });
        }
    }

    fn is_due(&self, now: Instant) -> bool {
        // Whoever holds the lock is either about to warn, or finding that it is too soon.
        let Ok(mut last) = self.last.try_lock() else {
            return false;
        };
        let is_due = last.is_none_or(|last| now.duration_since(last) >= INTERVAL);
        if is_due {
            *last = Some(now);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_warning_a_minute() {
        let (warnings, start) = (Warnings::default(), Instant::now());
        let due = [0, 1, 59, 60, 119, 121].map(|s| warnings.is_due(start + Duration::from_secs(s)));
        assert_eq!(due, [true, false, false, true, false, true]);
    }
}
