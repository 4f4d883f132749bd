//! The times of a class's named stages.

use std::collections::BTreeMap;
use std::sync::Arc;

use goodput::{Class, Record};
use serde::Serialize;

use super::packed::Packed;
use super::row::{micros, millis};
use super::stats::Spread;

const MAX_STAGES: usize = 32;

#[derive(Debug, Default)]
pub struct Stages {
    times: BTreeMap<Arc<str>, Vec<Packed>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StageReport {
    pub budget_ms: Option<f64>,
    pub overruns: Option<u64>,
    pub time_ms: Spread,
}

impl Stages {
    pub fn add(&mut self, record: &Record) {
        for (name, time) in &record.stages {
            let time = micros(*time).into();
            if let Some(times) = self.times.get_mut(name) {
                times.push(time);
            } else if self.times.len() < MAX_STAGES {
                self.times.insert(name.clone(), vec![time]);
            }
        }
    }

    pub fn reports(&self, class: &Class) -> BTreeMap<String, StageReport> {
        let report = |(name, times): (&Arc<str>, &Vec<Packed>)| {
            let budget = class.stages().find(|(stage, _)| *stage == &**name);
            let budget = budget.map(|(_, budget)| budget);
            let overruns = |budget| {
                let budget = Packed::from(micros(budget));
                times.iter().filter(|&&time| time > budget).count() as u64
            };
            let report = StageReport {
                budget_ms: budget.map(millis),
                overruns: budget.map(overruns),
                time_ms: Spread::of(&mut times.clone())?,
            };
            Some((name.to_string(), report))
        };
        self.times.iter().filter_map(report).collect()
    }
}
