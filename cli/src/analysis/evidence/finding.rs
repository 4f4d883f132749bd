//! What the rule finds: each thing that keeps a run from passing.

use std::fmt;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Pass,
    Inconclusive,
    Fail,
}

/// Why a run does not pass, the weightiest first. Only the first two fail it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ground {
    UnderTarget,
    WorseThanBaseline,
    /// Requests that belong to the run are not in it.
    Partial,
    Unknown,
    Invalid,
    GrowingQueue,
    OtherLoad,
    /// The lengths or the endings are not those of the baseline.
    OtherWork,
    TooFew,
    /// The comparison cannot show that the run is no worse.
    Uncertain,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub ground: Ground,
    /// `None` if it is about every class.
    pub class: Option<String>,
    /// `None` if it is about every tier.
    pub tier: Option<String>,
    /// A clause, with no capital and no full stop.
    pub reason: String,
}

/// The weightiest first. In JSON they are the keys `result` and `reasons`.
#[derive(Clone, Debug, Default)]
pub struct Findings(Vec<Finding>);

impl Ground {
    pub fn ruling(self) -> Ruling {
        match self {
            Self::UnderTarget | Self::WorseThanBaseline => Ruling::Fail,
            _ => Ruling::Inconclusive,
        }
    }

    /// Whether a difference from the baseline could be due to the traffic, and not the service.
    pub fn bars_comparison(self) -> bool {
        matches!(self, Self::OtherLoad | Self::OtherWork)
    }

    pub(super) fn unlike(self, what: &str) -> Finding {
        self.because(format!("the run is unlike its baseline, with {what}"))
    }

    pub fn because(self, reason: impl Into<String>) -> Finding {
        Finding {
            ground: self,
            class: None,
            tier: None,
            reason: reason.into(),
        }
    }
}

impl Finding {
    pub fn about(self, class: &str, tier: Option<&str>) -> Self {
        Self {
            class: Some(class.to_owned()),
            tier: tier.map(str::to_owned),
            ..self
        }
    }

    /// The reason with its place, for the middle of a sentence.
    pub fn clause(&self, names_class: bool) -> String {
        let class = self.class.as_ref().filter(|_| names_class);
        let class = class.map(|class| format!("in class {class}, "));
        let tier = self.tier.as_ref().map(|tier| format!("in tier {tier}, "));
        class.into_iter().chain(tier).collect::<String>() + &self.reason
    }
}

/// As a sentence.
impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut clause = self.clause(false);
        if let Some(class) = &self.class {
            write!(formatter, "Class {class}: ")?;
        } else if let Some(initial) = clause.get_mut(..1) {
            initial.make_ascii_uppercase();
        }
        write!(formatter, "{clause}.")
    }
}

impl Findings {
    pub fn ruling(&self) -> Ruling {
        self.first()
            .map_or(Ruling::Pass, |first| first.ground.ruling())
    }

    pub fn first(&self) -> Option<&Finding> {
        self.0.first()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter()
    }

    /// Those that leave the run inconclusive, or would if it did not fail.
    pub fn doubts(&self) -> impl Iterator<Item = &Finding> {
        self.iter()
            .filter(|finding| finding.ground.ruling() == Ruling::Inconclusive)
    }

    /// Those about the class, and those about the whole run.
    pub fn of_class(&self, name: &str) -> Self {
        self.those(|finding| finding.class.as_ref().is_none_or(|class| class == name))
    }

    /// Of the findings of one class, those that bear on the tier.
    pub fn of_tier(&self, name: &str) -> Self {
        self.those(|finding| finding.tier.as_ref().is_none_or(|tier| tier == name))
    }

    fn those(&self, is_wanted: impl Fn(&&Finding) -> bool) -> Self {
        self.iter().filter(is_wanted).cloned().collect()
    }
}

impl Extend<Finding> for Findings {
    fn extend<I: IntoIterator<Item = Finding>>(&mut self, findings: I) {
        self.0.extend(findings);
        self.0.sort_by_key(|finding| finding.ground);
    }
}

impl FromIterator<Finding> for Findings {
    fn from_iter<I: IntoIterator<Item = Finding>>(findings: I) -> Self {
        let mut all = Self::default();
        all.extend(findings);
        all
    }
}

impl Serialize for Findings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let reasons: Vec<_> = self.iter().map(Finding::to_string).collect();
        let mut fields = serializer.serialize_struct("Findings", 2)?;
        fields.serialize_field("result", &self.ruling())?;
        fields.serialize_field("reasons", &reasons)?;
        fields.end()
    }
}
