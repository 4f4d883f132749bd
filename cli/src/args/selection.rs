//! Which requests to look at.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::ensure;
use goodput::Outcome;
use goodput::parse::time as parse_time;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::parse;
use crate::analysis::{Bound, Condition, MAX_BREAKDOWNS, Selection, WallTime};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Which requests")]
pub struct SelectionArgs {
    /// Keep requests that arrived at this time or later: 09:30 (UTC), 2026-01-05T09:30:00Z, or 15m for 15
    /// minutes ago
    #[arg(long, value_name = "TIME", value_parser = bound)]
    since: Option<Bound>,

    /// Keep requests that arrived before this time
    #[arg(long, value_name = "TIME", value_parser = bound)]
    until: Option<Bound>,

    /// Keep requests with this class, model, replica, route, outcome, status, trace_id, label or attribute;
    /// KEY!=VALUE leaves them out. Repeat a key to allow several values. A request without the key has the value
    /// unknown, and labels.NAME or attributes.NAME says which of the two is meant
    #[arg(long = "where", value_name = "KEY=VALUE", value_parser = condition)]
    conditions: Vec<Condition>,
}

#[derive(Debug, clap::Args)]
pub struct BreakdownArgs {
    /// Also give the figures for each value of this label or attribute, or of replica, route or status;
    /// up to four names
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub by: Vec<String>,
}

impl SelectionArgs {
    pub fn selection(&self, by: &[String]) -> anyhow::Result<Selection> {
        let is_empty = match (self.since, self.until) {
            (Some(Bound::At(since)), Some(Bound::At(until))) => since >= until,
            (since, until) => since.is_some() && since == until,
        };
        ensure!(!is_empty, "--since must be before --until");
        let mut by: Vec<_> = by.iter().map(|name| name.trim().to_owned()).collect();
        by.sort();
        by.dedup();
        ensure!(
            by.len() <= MAX_BREAKDOWNS,
            "--by takes at most {MAX_BREAKDOWNS} names"
        );
        Ok(Selection {
            since: self.since,
            until: self.until,
            conditions: self.conditions.clone(),
            by,
        })
    }
}

fn bound(text: &str) -> Result<Bound, String> {
    let text = text.trim();
    let text = text.strip_suffix("UTC").map_or(text, str::trim_end);
    if let Some(time) = time_of_day(text) {
        let micros = SignedDuration::as_micros(&time.duration_since(Time::midnight()));
        return Ok(Bound::TimeOfDay(micros as u64));
    }
    let with_zone = || text.parse::<Timestamp>().ok();
    let in_utc = || {
        TimeZone::UTC
            .to_timestamp(text.parse::<DateTime>().ok()?)
            .ok()
    };
    let ago = || {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
        let then = now.saturating_sub(parse_time(text.trim_end_matches("ago")).ok()?);
        u64::try_from(then.as_micros()).ok()
    };
    with_zone()
        .or_else(in_utc)
        .map(|time| time.as_microsecond().max(0) as u64)
        .or_else(ago)
        .map(|micros| Bound::At(WallTime(micros)))
        .ok_or_else(|| {
            "expected a time of day in UTC such as 09:30:15, a date and time such as \
             2026-01-05T09:30:00Z, or a time ago such as 15m"
                .into()
        })
}

/// jiff would also take a whole date and time, or an offset, and silently drop the rest.
fn time_of_day(text: &str) -> Option<Time> {
    let text = text.trim_end_matches('Z');
    let is_plain = text
        .bytes()
        .all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'));
    let hour_digits = text.find(':').filter(|_| is_plain)?;
    let padding = if hour_digits == 1 { "0" } else { "" };
    format!("{padding}{text}").parse().ok()
}

fn condition(text: &str) -> Result<Condition, String> {
    let (key, value) = parse::pair(text)?;
    let (key, is_negated) = match key.strip_suffix('!') {
        Some(key) => (key.trim_end().to_owned(), true),
        None => (key, false),
    };
    let value = match &*key {
        "outcome" => value
            .trim()
            .parse::<Outcome>()
            .map_err(|error| error.to_string())?
            .to_string(),
        _ => value.trim().to_owned(),
    };
    Ok(Condition {
        key,
        value,
        is_negated,
    })
}
