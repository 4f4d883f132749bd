//! A limit on how long one wait may last.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};

/// Times a series of waits, such as those for each token of a stream.
///
/// A wait begins when it is first polled, so time that the owner spends elsewhere is not counted.
/// The timer is moved only when it goes off too early, not for every token.
#[derive(Debug)]
pub struct StallTimer {
    limit: Duration,
    due: Option<Instant>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl StallTimer {
    pub fn new(limit: Duration) -> Self {
        Self {
            limit,
            due: None,
            timer: None,
        }
    }

    /// Ends the current wait.
    pub fn progress(&mut self) {
        self.due = None;
    }

    /// Ends the current wait, and gives the later ones another limit.
    pub fn progress_and_allow(&mut self, limit: Duration) {
        self.limit = limit;
        self.progress();
    }

    /// Ready once the current wait has lasted the limit.
    pub fn poll_expired(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let due = *self.due.get_or_insert_with(|| Instant::now() + self.limit);
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(due)));
        if timer.deadline() > due {
            timer.as_mut().reset(due);
        }
        loop {
            ready!(timer.as_mut().poll(cx));
            if timer.deadline() == due {
                return Poll::Ready(());
            }
            timer.as_mut().reset(due);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tokio::time::{sleep, timeout};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// After how many seconds it ran out, if within `seconds`.
    async fn wait(timer: &mut StallTimer, seconds: u32) -> Option<u64> {
        let start = Instant::now();
        let expired = poll_fn(|cx| timer.poll_expired(cx));
        timeout(SECOND * seconds, expired).await.ok()?;
        Some(start.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn each_wait_has_the_whole_limit() {
        let mut timer = StallTimer::new(SECOND * 10);
        for _ in 0..5 {
            assert_eq!(wait(&mut timer, 9).await, None);
            timer.progress();
        }
        assert_eq!(wait(&mut timer, 4).await, None);
        assert_eq!(wait(&mut timer, 60).await, Some(6));
    }

    #[tokio::test(start_paused = true)]
    async fn time_between_waits_is_not_counted() {
        let mut timer = StallTimer::new(SECOND * 10);
        assert_eq!(wait(&mut timer, 1).await, None);
        timer.progress();
        sleep(SECOND * 100).await;
        assert_eq!(wait(&mut timer, 60).await, Some(10));
    }

    #[tokio::test(start_paused = true)]
    async fn a_shorter_limit_holds_at_once() {
        let mut timer = StallTimer::new(SECOND * 600);
        assert_eq!(wait(&mut timer, 1).await, None);
        timer.progress_and_allow(SECOND * 5);
        assert_eq!(wait(&mut timer, 60).await, Some(5));
    }
}
