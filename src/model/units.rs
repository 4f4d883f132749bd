//! Times as numbers, to the microsecond.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::support::micros;

/// A time in a unit of this many microseconds.
pub(crate) struct InUnit<const MICROS: u32>(pub(crate) Duration);

pub(crate) type Millis = InUnit<1000>;
type Seconds = InUnit<1_000_000>;

impl<const MICROS: u32> Serialize for InUnit<MICROS> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(micros::round(self.0) as f64 / f64::from(MICROS))
    }
}

impl<'de, const MICROS: u32> Deserialize<'de> for InUnit<MICROS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = f64::deserialize(deserializer)?;
        if !(number.is_finite() && number >= 0.0) {
            let found = de::Unexpected::Float(number);
            return Err(de::Error::invalid_value(found, &"a time of zero or more"));
        }
        let micros = (number * f64::from(MICROS)).round() as u64;
        Ok(Self(Duration::from_micros(micros)))
    }
}

/// Defines a module for serde's `with`.
macro_rules! with {
    ($module:ident, $unit:ty) => {
        pub(crate) mod $module {
            use super::*;

            pub(crate) fn serialize<S: Serializer>(
                time: &Duration,
                to: S,
            ) -> Result<S::Ok, S::Error> {
                let time: $unit = InUnit(*time);
                time.serialize(to)
            }

            pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
                from: D,
            ) -> Result<Duration, D::Error> {
                <$unit>::deserialize(from).map(|time| time.0)
            }
        }
    };
}

with!(millis, Millis);
with!(seconds, Seconds);

pub(crate) mod millis_by_objective {
    use std::collections::BTreeMap;

    use super::*;
    use crate::Objective;

    type Times = BTreeMap<Objective, Duration>;

    pub(crate) fn serialize<S: Serializer>(times: &Times, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(times.iter().map(|(key, time)| (key, InUnit::<1000>(*time))))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Times, D::Error> {
        let times: BTreeMap<_, Millis> = crate::model::known::keys(from)?;
        Ok(times.into_iter().map(|(key, time)| (key, time.0)).collect())
    }
}
