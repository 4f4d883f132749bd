//! Deserialising objectives and outcomes, without those that only a later release has.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

pub(crate) fn keys<'de, D, K, V>(from: D) -> Result<BTreeMap<K, V>, D::Error>
where
    D: Deserializer<'de>,
    K: FromStr + Ord,
    V: Deserialize<'de>,
{
    let all = BTreeMap::<String, V>::deserialize(from)?.into_iter();
    let known = all.filter_map(|(key, value)| Some((key.parse().ok()?, value)));
    Ok(known.collect())
}

pub(crate) fn words<'de, D: Deserializer<'de>, W: FromStr>(from: D) -> Result<Vec<W>, D::Error> {
    let all = Vec::<String>::deserialize(from)?;
    Ok(all.iter().filter_map(|word| word.parse().ok()).collect())
}
