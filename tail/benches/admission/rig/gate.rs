use std::task::Poll;
use std::time::Duration;

use goodput::RequestHandle;
use goodput_tail::{Admission, Admit, Permit};

/// Whatever stands between the users and the server. Places are checked in their order of arrival.
pub trait Gate {
    type Place;
    type Pass;

    fn ask(&mut self, request: &RequestHandle, tenant: &str, now: Duration) -> Self::Place;

    /// Ready with no pass is a refusal.
    fn check(&mut self, place: &mut Self::Place, now: Duration) -> Poll<Option<Self::Pass>>;

    fn give_back(&mut self, pass: Self::Pass, was_good: bool, now: Duration);

    /// The limit, where it is worth watching.
    fn limit(&self) -> Option<usize> {
        None
    }
}

impl Gate for Admission {
    type Place = Admit;
    type Pass = Permit;

    fn ask(&mut self, request: &RequestHandle, tenant: &str, _: Duration) -> Admit {
        self.for_tenant(tenant).admit(request)
    }

    fn check(&mut self, place: &mut Admit, _: Duration) -> Poll<Option<Permit>> {
        place.check().map(Result::ok)
    }

    fn give_back(&mut self, _: Permit, _: bool, _: Duration) {}

    fn limit(&self) -> Option<usize> {
        self.limit()
    }
}

/// A fixed limit on open streams, behind a queue with a fixed longest wait.
#[derive(Clone, Copy, Debug)]
pub struct Fixed {
    pub limit: usize,
    pub wait: Duration,
    open: usize,
}

impl Fixed {
    pub const NO_CONTROL: Self = Self::new(usize::MAX, Duration::ZERO);

    pub const fn new(limit: usize, wait: Duration) -> Self {
        Self {
            limit,
            wait,
            open: 0,
        }
    }
}

impl Gate for Fixed {
    type Place = Duration;
    type Pass = ();

    fn ask(&mut self, _: &RequestHandle, _: &str, now: Duration) -> Duration {
        now + self.wait
    }

    fn check(&mut self, until: &mut Duration, now: Duration) -> Poll<Option<()>> {
        if now > *until {
            Poll::Ready(None)
        } else if self.open < self.limit {
            self.open += 1;
            Poll::Ready(Some(()))
        } else {
            Poll::Pending
        }
    }

    fn give_back(&mut self, (): (), _: bool, _: Duration) {
        self.open -= 1;
    }
}
