//! A level that changes in steps, such as the number of open streams.

#[derive(Debug, Clone, Copy, Default)]
struct Step {
    at: f64,
    level: f64,
    /// The integral of the level up to this step.
    area: f64,
}

pub(super) struct Staircase(Vec<Step>);

impl Staircase {
    /// From the time and the size of each change, in any order.
    pub(super) fn new(changes: impl Iterator<Item = (f64, f64)>) -> Self {
        let mut changes: Vec<_> = changes.collect();
        changes.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
        let steps = changes.iter().scan(Step::default(), |step, &(at, change)| {
            *step = Step {
                at,
                level: step.level + change,
                area: step.area + step.level * (at - step.at),
            };
            Some(*step)
        });
        Self(steps.collect())
    }

    /// How many of these spans are open.
    pub(super) fn of_spans(spans: impl Iterator<Item = [f64; 2]>) -> Self {
        Self::new(spans.flat_map(|[from, to]| [(from, 1.0), (to, -1.0)]))
    }

    pub(super) fn level(&self, at: f64) -> f64 {
        self.step(at).level
    }

    pub(super) fn rise(&self, [from, to]: [f64; 2]) -> f64 {
        self.level(to) - self.level(from)
    }

    pub(super) fn mean(&self, [from, to]: [f64; 2]) -> f64 {
        let area = |at| {
            let step = self.step(at);
            step.area + step.level * (at - step.at)
        };
        (area(to) - area(from)) / (to - from)
    }

    fn step(&self, at: f64) -> Step {
        let (before, _) = self
            .0
            .split_at(self.0.partition_point(|step| step.at <= at));
        before.last().copied().unwrap_or_default()
    }
}
