use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The price of one attempt. Whole numbers keep ten shares of 0.1 equal to it.
const ATTEMPT: u64 = 1_000_000;

/// Enough for chance clusters of slow attempts, too little for a storm.
const MAX_SAVINGS: u64 = 10 * ATTEMPT;

/// Each call pays in its share, and each second attempt is paid for from the balance.
#[derive(Debug)]
pub(super) struct Budget {
    share: u64,
    balance: AtomicU64,
    waiting: AtomicU64,
}

impl Budget {
    pub(super) fn new(share: f64) -> Self {
        Self {
            share: (share * ATTEMPT as f64).round() as u64,
            balance: AtomicU64::new(0),
            waiting: AtomicU64::new(0),
        }
    }

    pub(super) fn enter(self: &Arc<Self>) -> Ticket {
        // A thousand calls that arrive together need more than ten hedges between them.
        let waiting = self.waiting.fetch_add(1, Relaxed);
        let cap = MAX_SAVINGS + waiting * self.share;
        let pay_in = |balance| (balance < cap).then(|| cap.min(balance + self.share));
        let _ = self.balance.fetch_update(Relaxed, Relaxed, pay_in);
        Ticket(Arc::clone(self))
    }
}

/// Held by a call while it might still need a second attempt.
pub(super) struct Ticket(Arc<Budget>);

impl Ticket {
    /// Pays for one attempt, if the balance allows.
    pub(super) fn redeem(self) -> bool {
        let pay_out = |balance: u64| balance.checked_sub(ATTEMPT);
        self.0
            .balance
            .fetch_update(Relaxed, Relaxed, pay_out)
            .is_ok()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}
