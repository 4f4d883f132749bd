use serde::{Serialize, Serializer};

use crate::model::record::Line;
use crate::{Class, Diagnosis, Record, Verdict};

/// A request that has ended: its record, and the verdict of its class's tier `main`.
///
/// It serialises as a line of the record log: the record's keys, then `verdict` and `failed`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settled {
    record: Record,
    verdict: Verdict,
    diagnosis: Option<Diagnosis>,
}

impl Settled {
    #[inline]
    pub(crate) fn new(record: Record, class: &Class) -> Self {
        let verdict = class.slo().judge(&record);
        Self {
            diagnosis: class.explain(&record, &verdict),
            record,
            verdict,
        }
    }

    /// What was measured.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Whether it was good, and if not, what it failed.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    /// Where to look, if it was a miss.
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref()
    }
}

impl Serialize for Settled {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (grade, failed) = (
            self.verdict.grade().as_str(),
            self.verdict.failed().collect(),
        );
        let line = Line::new(&self.record).with_verdict(grade, failed);
        line.serialize(serializer)
    }
}
