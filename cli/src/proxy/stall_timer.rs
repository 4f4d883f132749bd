//! A limit on how long one wait may last.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use goodput::RequestHandle;
use tokio::time::{Instant, Sleep, sleep_until};

/// Time for the runtime to look at its sockets once more.
const LAST_LOOK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug)]
pub enum Timeout {
    Chosen(Duration),
    /// It gives way to a request whose limits allow a longer wait.
    Default(Duration),
}

impl Timeout {
    pub fn time(self) -> Duration {
        let (Self::Chosen(time) | Self::Default(time)) = self;
        time
    }
}

/// Times a series of waits, such as those for each token of a stream.
///
/// A wait begins when it is first polled, so time that the owner spends elsewhere is not counted.
/// The timer is moved only when it goes off too early, not for every token.
#[derive(Debug)]
pub struct StallTimer {
    timeout: Timeout,
    wait: Option<Wait>,
    timer: Option<Pin<Box<Sleep>>>,
    /// When the timer will wake whom. It spares each token a look at the timer's cold memory.
    armed: Option<(Instant, Waker)>,
}

#[derive(Debug)]
struct Wait {
    began: Instant,
    due: Instant,
    has_had_last_look: bool,
}

impl StallTimer {
    pub fn new(timeout: Timeout) -> Self {
        Self {
            timeout,
            wait: None,
            timer: None,
            armed: None,
        }
    }

    /// Ends the current wait.
    pub fn progress(&mut self) {
        self.wait = None;
    }

    /// Ends the current wait, and gives the later ones another timeout.
    pub fn progress_and_allow(&mut self, timeout: Timeout) {
        self.timeout = timeout;
        self.progress();
    }

    /// Ready once the current wait, which is on behalf of `request`, has lasted too long.
    pub fn poll_expired(
        &mut self,
        cx: &mut Context<'_>,
        request: Option<&RequestHandle>,
    ) -> Poll<()> {
        let now = Instant::now();
        let wait = (self.wait).get_or_insert_with(|| Wait::new(now, self.timeout));
        if let Some((at, waker)) = &self.armed
            && (now < *at && *at <= wait.due)
            && waker.will_wake(cx.waker())
        {
            return Poll::Pending;
        }
        let timer = (self.timer).get_or_insert_with(|| Box::pin(sleep_until(wait.due)));
        if timer.deadline() > wait.due {
            timer.as_mut().reset(wait.due);
        }
        while timer.as_mut().poll(cx).is_ready() {
            if timer.deadline() == wait.due && !wait.extend(self.timeout, request) {
                return Poll::Ready(());
            }
            timer.as_mut().reset(wait.due);
        }
        self.armed = Some((timer.deadline(), cx.waker().clone()));
        Poll::Pending
    }
}

impl Wait {
    fn new(began: Instant, timeout: Timeout) -> Self {
        Self {
            began,
            due: began + timeout.time(),
            has_had_last_look: false,
        }
    }

    /// Says whether a wait that has come due goes on.
    fn extend(&mut self, timeout: Timeout, request: Option<&RequestHandle>) -> bool {
        let request = request.filter(|_| matches!(timeout, Timeout::Default(_)));
        let allowed = request.and_then(|it| self.began.checked_add(it.longest_wait()));
        if let Some(allowed) = allowed.filter(|&allowed| allowed > self.due) {
            self.due = allowed;
            return true;
        }
        if std::mem::replace(&mut self.has_had_last_look, true) {
            return false;
        }
        // A timer that is late shows that this process was not running, which is no peer's fault.
        let now = Instant::now();
        self.due = now + (now - self.due).min(timeout.time()) + LAST_LOOK;
        true
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use goodput::Monitor;
    use tokio::time::{advance, sleep, timeout};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// After how many seconds it ran out, if within `seconds`.
    async fn wait(timer: &mut StallTimer, seconds: u32) -> Option<u64> {
        let start = Instant::now();
        let expired = poll_fn(|cx| timer.poll_expired(cx, None));
        timeout(SECOND * seconds, expired).await.ok()?;
        Some(start.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn each_wait_has_the_whole_limit() {
        let mut timer = StallTimer::new(Timeout::Chosen(SECOND * 10));
        for _ in 0..5 {
            assert_eq!(wait(&mut timer, 9).await, None);
            timer.progress();
        }
        assert_eq!(wait(&mut timer, 4).await, None);
        assert_eq!(wait(&mut timer, 60).await, Some(6));
    }

    #[tokio::test(start_paused = true)]
    async fn time_between_waits_is_not_counted() {
        let mut timer = StallTimer::new(Timeout::Chosen(SECOND * 10));
        assert_eq!(wait(&mut timer, 1).await, None);
        timer.progress();
        sleep(SECOND * 100).await;
        assert_eq!(wait(&mut timer, 60).await, Some(10));
    }

    #[tokio::test(start_paused = true)]
    async fn time_in_which_the_process_stood_still_is_not_counted() {
        let mut timer = StallTimer::new(Timeout::Chosen(SECOND * 10));
        assert_eq!(wait(&mut timer, 1).await, None);
        advance(SECOND * 100).await;
        assert_eq!(wait(&mut timer, 60).await, Some(10));
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_default_gives_way_to_the_requests_limits() {
        let usual = SECOND * 120;
        for (limits, is_streamed, timeout, seconds) in [
            ("e2e = '10m'", true, Timeout::Default(usual), 600),
            ("e2e = '10m'", true, Timeout::Chosen(usual), 120),
            (
                "ttft = '1s', tpot = '100ms'",
                true,
                Timeout::Default(usual),
                120,
            ),
            (
                "ttft = '1s', tpot = '100ms'",
                false,
                Timeout::Default(usual),
                901,
            ),
        ] {
            let monitor = Monitor::from_toml(&format!("class.a = {{ {limits} }}")).unwrap();
            let tracker = monitor.start();
            let request = tracker.handle().set_streamed(is_streamed);
            request.set_target_tokens(9001);
            let (mut timer, start) = (StallTimer::new(timeout), Instant::now());
            poll_fn(|cx| timer.poll_expired(cx, Some(request))).await;
            assert_eq!(start.elapsed().as_secs(), seconds, "{limits} {timeout:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_shorter_limit_holds_at_once() {
        let mut timer = StallTimer::new(Timeout::Chosen(SECOND * 600));
        assert_eq!(wait(&mut timer, 1).await, None);
        timer.progress_and_allow(Timeout::Chosen(SECOND * 5));
        assert_eq!(wait(&mut timer, 60).await, Some(5));
    }
}
