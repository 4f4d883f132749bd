//! A snapshot as text.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use super::{ClassSnapshot, Snapshot, TierSnapshot};
use crate::model::class::MAIN_TIER;

impl Display for Snapshot {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "after {}", time(self.uptime))?;
        if let Some(progress) = self.progress.filter(|it| !it.is_ready()) {
            write!(f, ", {progress}")?;
        }
        if self.log_dropped > 0 {
            write!(f, "; the log dropped {} records", self.log_dropped)?;
        }
        for (name, class) in &self.classes {
            write!(f, "\n\nclass {name}: {} in flight", class.in_flight)?;
            if class.in_flight > 0 {
                write!(f, ", silent for up to {}", time(class.longest_silence))?;
            }
            write_class(f, class)?;
        }
        Ok(())
    }
}

fn write_class(f: &mut Formatter<'_>, class: &ClassSnapshot) -> fmt::Result {
    let (requests, tokens) = (class.goodput_rps, class.goodput_tps);
    write!(
        f,
        "\n  goodput   {requests:.2} requests/s, {tokens:.1} tokens/s"
    )?;
    write!(f, "\n  outcomes  {}", counts(&class.outcomes))?;

    let further = class.tiers.iter().map(|(name, tier)| (name.as_str(), tier));
    let tiers = std::iter::once((MAIN_TIER, &class.main)).chain(further);
    let head = [
        "tier",
        "good",
        "miss",
        "excluded",
        "unjudged",
        "attainment",
        "target",
        "budget left",
    ];
    write_table(
        f,
        head,
        tiers.clone().map(|(name, tier)| tier_row(name, tier)),
    )?;
    for (name, tier) in tiers.filter(|(_, tier)| tier.miss > 0) {
        write!(f, "\n  {name} failed on {}", counts(&tier.failed))?;
    }

    // Windows longer than the monitor's life all hold the same requests, so one of them will do.
    let lived = class
        .main
        .windows
        .iter()
        .filter(|window| window.covered >= 1.0)
        .count();
    let windows = class.main.windows.iter().take(lived + 1).map(|window| {
        [
            window.name.clone(),
            percent(Some(window.covered)),
            (window.good + window.miss).to_string(),
            percent(window.attainment),
            window
                .burn_rate
                .map_or_else(unknown, |burn| format!("{burn:.2}")),
            format!("{:.2}", window.goodput_rps),
        ]
    });
    write_table(
        f,
        [
            "window",
            "covered",
            "judged",
            "attainment",
            "burn rate",
            "good/s",
        ],
        windows,
    )?;
    if class.main.attainment.is_some() && class.main.budget_remaining.is_none() {
        write!(
            f,
            "\n  unknown until `min_samples` requests have been judged"
        )?;
    }

    let latencies = class.latency.iter().map(|(objective, spread)| {
        let (name, count) = (objective.to_string(), spread.count.to_string());
        [
            name,
            count,
            time(spread.p50),
            time(spread.p95),
            time(spread.p99),
        ]
    });
    write_table(f, ["latency", "count", "p50", "p95", "p99"], latencies)
}

fn tier_row(name: &str, tier: &TierSnapshot) -> [String; 8] {
    [
        name.to_owned(),
        tier.good.to_string(),
        tier.miss.to_string(),
        tier.excluded.to_string(),
        tier.unjudged.to_string(),
        percent(tier.attainment),
        format!("{}%", (tier.target * 1e8).round() / 1e6),
        percent(tier.budget_remaining),
    ]
}

/// Writes a table, its first column to the left and the rest to the right; nothing if it is empty.
fn write_table<const N: usize>(
    f: &mut Formatter<'_>,
    head: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<_> = std::iter::once(head.map(str::to_owned))
        .chain(rows)
        .collect();
    if rows.len() == 1 {
        return Ok(());
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    writeln!(f)?;
    for row in &rows {
        writeln!(f)?;
        for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
            match column {
                0 => write!(f, "  {cell:<width$}")?,
                _ => write!(f, "  {cell:>width$}")?,
            }
        }
    }
    Ok(())
}

fn counts(counts: &BTreeMap<impl Display, u64>) -> String {
    let seen = counts.iter().filter(|(_, count)| **count > 0);
    let listed: Vec<_> = seen
        .map(|(name, count)| format!("{name} {count}"))
        .collect();
    if listed.is_empty() {
        "none".to_owned()
    } else {
        listed.join(", ")
    }
}

fn percent(share: Option<f64>) -> String {
    share.map_or_else(unknown, |share| format!("{:.2}%", share * 100.0))
}

fn unknown() -> String {
    "unknown".to_owned()
}

fn time(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ ..1.0 => format!("{:.1}ms", seconds * 1e3),
        seconds @ ..600.0 => format!("{seconds:.2}s"),
        _ => humantime::format_duration(Duration::from_secs(time.as_secs())).to_string(),
    }
}
