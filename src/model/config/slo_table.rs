//! Deserialising a class, its tiers and their limits.

use std::time::Duration;

use serde::de::{self, MapAccess};

use super::table::{FromTable, Keys, Table, checked, next_named};
use super::values::{Limit, Target, Time};
use crate::model::slo::{check_limit, check_pace, check_window};
use crate::support::error::{Error, Kind};
use crate::{Cancelled, Class, MissOn, Objective, Preset, Slo, SloBuilder};

/// The keys of a tier, beside one for each timed objective.
const TIER_KEYS: &[&str] = &[
    "preset",
    "completion_only",
    "target",
    "window",
    "min_samples",
    "cancelled",
    "miss_on",
];

/// The keys that only a class has.
const CLASS_KEYS: &[&str] = &["reading_pace", "tier", "stages"];

fn tier_keys() -> impl Iterator<Item = &'static str> {
    let limits = Objective::TIMED.iter().map(|time| time.as_str());
    limits.chain(TIER_KEYS.iter().copied())
}

impl FromTable for Class {
    fn read<'de, M: MapAccess<'de>>(mut map: M) -> Result<Self, M::Error> {
        let (mut fields, mut tiers, mut budgets) = (SloFields::default(), Vec::new(), Vec::new());
        let mut keys = Keys::new(
            "a key of a class",
            tier_keys().chain(CLASS_KEYS.iter().copied()),
        );
        while let Some(key) = keys.next(&mut map)? {
            match key {
                "tier" => tiers = next_named(&mut map, "tier", tier)?,
                "stages" => budgets = next_named(&mut map, "stage", budget)?,
                _ => fields.read(key, &mut map)?,
            }
        }
        let mut class = Class::new(fields.build().map_err(de::Error::custom)?);
        for (name, slo) in tiers {
            class = class.tier(name, slo);
        }
        for (name, budget) in budgets {
            class = class.stage(name, budget);
        }
        class.check().map_err(de::Error::custom)?;
        Ok(class)
    }
}

impl FromTable for Slo {
    fn read<'de, M: MapAccess<'de>>(mut map: M) -> Result<Self, M::Error> {
        let mut fields = SloFields::default();
        let mut keys = Keys::new("a key of a tier", tier_keys());
        while let Some(key) = keys.next(&mut map)? {
            fields.read(key, &mut map)?;
        }
        fields.build().map_err(de::Error::custom)
    }
}

/// An SLO's keys, held until the table ends because `preset` may come after what overrides it.
#[derive(Default)]
struct SloFields {
    preset: Option<Preset>,
    changes: Vec<Box<dyn FnOnce(SloBuilder) -> SloBuilder>>,
}

impl SloFields {
    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        match key {
            "preset" => self.preset = Some(map.next_value()?),
            "completion_only" => {
                if map.next_value()? {
                    self.change(SloBuilder::completion_only);
                }
            }
            "target" => {
                let Target(target) = map.next_value()?;
                self.change(move |slo| slo.target(target));
            }
            "window" => {
                let window = map.next_value_seed(checked(|Time(window)| check_window(window)))?;
                self.change(move |slo| slo.window(window));
            }
            "reading_pace" => {
                let pace = map.next_value_seed(checked(|Time(pace)| check_pace(pace)))?;
                self.change(move |slo| slo.reading_pace(pace));
            }
            "min_samples" => {
                let requests = map.next_value()?;
                self.change(move |slo| slo.min_samples(requests));
            }
            "cancelled" => {
                let cancelled: Cancelled = map.next_value()?;
                self.change(move |slo| slo.cancelled(cancelled));
            }
            "miss_on" => {
                let events: Vec<MissOn> = map.next_value()?;
                self.change(|slo| {
                    events
                        .into_iter()
                        .fold(slo.clear_miss_on(), SloBuilder::miss_on)
                });
            }
            limit => {
                let objective: Objective = limit.parse().map_err(de::Error::custom)?;
                let check = |limit| match limit {
                    Limit::Fixed(time) => check_limit(objective, time).map(|_| limit),
                    Limit::Growing(growing) => growing.check(objective).map(|()| limit),
                    Limit::None if objective == Objective::MaxGap => Ok(limit),
                    Limit::None => Err(Kind::NoneLimit(objective.as_str()).into()),
                };
                match map.next_value_seed(checked(check))? {
                    Limit::Fixed(time) => self.change(move |slo| slo.limit(objective, time)),
                    Limit::Growing(limit) => self.change(move |slo| slo.growing(objective, limit)),
                    Limit::None => self.change(SloBuilder::no_max_gap),
                }
            }
        }
        Ok(())
    }

    fn change(&mut self, change: impl FnOnce(SloBuilder) -> SloBuilder + 'static) {
        self.changes.push(Box::new(change));
    }

    fn build(self) -> Result<Slo, Error> {
        let start = self.preset.map_or_else(Slo::builder, Slo::preset);
        let changes = self.changes.into_iter();
        changes.fold(start, |slo, change| change(slo)).build()
    }
}

fn tier(name: &str, Table(slo): Table<Slo>) -> Result<Slo, Error> {
    match name {
        crate::model::class::MAIN_TIER => Err(Kind::MainTier.into()),
        _ => Ok(slo),
    }
}

fn budget(name: &str, Time(budget): Time) -> Result<Duration, Error> {
    match budget.as_micros() {
        0 => Err(Kind::ZeroBudget(name.to_owned()).into()),
        _ => Ok(budget),
    }
}
