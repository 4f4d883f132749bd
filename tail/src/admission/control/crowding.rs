//! Whether late requests get ever later as their crowd grows. This test is slow, but asks for no order.
//!
//! A server that reads all prompts side by side forms no line, since short prompts pass long ones. Each
//! waiting request slows the others, though. Take all those that have waited for some time: if they are
//! slow by themselves, any is as likely as another to start next. Otherwise it tends to be one that met
//! a small crowd. This is Cox's score test, which can also use the waits that are not over.

/// By how many deviations the starts must favour small crowds, and how many starts that takes.
const BEYOND_CHANCE: f64 = 4.5;
const FEWEST_STARTS: usize = 12;

/// A trial holds requests back, so it is only for a backlog in which one has waited for this many
/// first-token limits.
pub(super) const LONGEST_WAIT: f64 = 8.0;

/// Waits that differ by less may do so only for how they were measured.
const ALIKE: f64 = 1.15;

/// A crowd counts as this share of the latest one larger, so that no tiny crowd decides alone.
const LEAST_CROWD: f64 = 0.1;

/// The latest crowd must be at least this share of the largest, or the overload is over.
const STILL_CROWDED: f64 = 0.9;

#[derive(Clone, Copy, Debug)]
pub(super) struct Late {
    pub(super) crowd: usize,
    /// So far, unless it has started.
    pub(super) wait: f64,
    pub(super) has_started: bool,
}

pub(super) fn makes_them_later(mut late: Vec<Late>, latest_crowd: usize, deadline: f64) -> bool {
    let latest = latest_crowd as f64;
    late.sort_unstable_by(|a, b| b.wait.total_cmp(&a.wait));
    let started = late.iter().filter(|it| it.has_started);
    let has_passed = late
        .iter()
        .any(|it| latest < STILL_CROWDED * it.crowd as f64);
    let starts = started.clone().count();
    let is_backlog = late
        .first()
        .is_some_and(|it| it.wait > LONGEST_WAIT * deadline);
    if has_passed || starts < FEWEST_STARTS || !is_backlog {
        return false;
    }
    let size = |it: &Late| (it.crowd as f64 + LEAST_CROWD * latest).ln_1p();
    let (mut started, mut could_start) = (started.peekable(), Moments::default());
    let (mut score, mut variance) = (0.0, 0.0);
    for request in &late {
        if !request.has_started {
            could_start.add(size(request));
            continue;
        }
        while let Some(other) = started.next_if(|it| ALIKE * it.wait >= request.wait) {
            could_start.add(size(other));
        }
        score += could_start.mean - size(request);
        variance += could_start.squares / could_start.count;
    }
    score > BEYOND_CHANCE * variance.sqrt()
}

/// By Welford's method, which gives equal values no variance at all.
#[derive(Default)]
struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Moments {
    fn add(&mut self, value: f64) {
        let error = value - self.mean;
        self.count += 1.0;
        self.mean += error / self.count;
        self.squares += error * (value - self.mean);
    }
}
