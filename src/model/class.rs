use std::sync::Arc;
use std::time::Duration;

use crate::support::error::{Error, Kind};
use crate::support::{micros, text};
use crate::{Objective, Slo};

/// The tier that holds a class's own limits.
pub(crate) const MAIN_TIER: &str = "main";

/// The most tiers in a class, `main` included.
pub(crate) const MAX_TIERS: usize = 8;

/// The most stages of one request, and so the most budgets that a class can use.
pub(crate) const MAX_STAGES: usize = 16;

/// One kind of traffic: its SLO, any further tiers, and budgets for its stages.
///
/// ```
/// use goodput::{Class, Preset, Slo};
/// use std::time::Duration;
///
/// let tail = Slo::builder().ttft(Duration::from_secs(5)).target(0.999).build()?;
/// let chat = Class::new(Slo::preset(Preset::Chat).build()?)
///     .tier("tail", tail)
///     .stage("retrieval", Duration::from_millis(200));
/// assert_eq!(chat.tiers().map(|(name, _)| name).collect::<Vec<_>>(), ["main", "tail"]);
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Class {
    main: Slo,
    tiers: Vec<(String, Slo)>,
    budgets: Vec<(Arc<str>, Duration)>,
}

impl Class {
    /// A class with `slo` as its tier `main`. Goodput is counted on that tier.
    pub fn new(slo: Slo) -> Self {
        Self {
            main: slo,
            tiers: Vec::new(),
            budgets: Vec::new(),
        }
    }

    /// Adds a tier: a further SLO, against which each request is judged separately. A class can
    /// have up to seven, beside `main`.
    ///
    /// Where `slo` does not set them, it takes the class's window, `min_samples`, `cancelled` and
    /// `miss_on`. It takes neither limits nor the target.
    #[must_use]
    pub fn tier(mut self, name: impl Into<String>, slo: Slo) -> Self {
        self.tiers.push((name.into(), slo.inheriting(&self.main)));
        self
    }

    /// Gives a [stage](crate::RequestHandle::stage) a budget.
    ///
    /// An overrun is counted and explains a miss; it does not cause one.
    #[must_use]
    pub fn stage(mut self, name: impl Into<String>, budget: Duration) -> Self {
        self.budgets.push((name.into().into(), budget));
        self
    }

    /// The class's own SLO: tier `main`.
    pub fn slo(&self) -> &Slo {
        &self.main
    }

    /// Every tier with its name, `main` first.
    pub fn tiers(&self) -> impl Iterator<Item = (&str, &Slo)> {
        let further = self.tiers.iter().map(|(name, slo)| (name.as_str(), slo));
        std::iter::once((MAIN_TIER, &self.main)).chain(further)
    }

    /// The stages that have a budget.
    pub fn stages(&self) -> impl Iterator<Item = (&str, Duration)> {
        self.budgets.iter().map(|(name, budget)| (&**name, *budget))
    }

    /// Whether any tier asks for this time to be measured.
    pub(crate) fn uses(&self, objective: Objective) -> bool {
        self.tiers().any(|(_, slo)| slo.uses(objective))
    }

    /// The budget of `stage`, if `took` is over it.
    pub(crate) fn overrun_budget(&self, stage: &str, took: Duration) -> Option<Duration> {
        let (_, budget) = self.stages().find(|(name, _)| *name == stage)?;
        (micros::round(took) > micros::round(budget)).then_some(budget)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.tiers.iter().any(|(name, _)| name == MAIN_TIER) {
            return Err(Kind::MainTier.into());
        }
        let tiers: Vec<_> = self.tiers().map(|(name, _)| name).collect();
        text::check_names("tier", &tiers, MAX_TIERS)?;
        let stages: Vec<_> = self.stages().map(|(name, _)| name).collect();
        text::check_names("stage", &stages, MAX_STAGES)?;
        match self.stages().find(|(_, budget)| budget.as_micros() == 0) {
            Some((name, _)) => Err(Kind::ZeroBudget(name.to_owned()).into()),
            None => Ok(()),
        }
    }
}

impl From<Slo> for Class {
    fn from(slo: Slo) -> Self {
        Self::new(slo)
    }
}
