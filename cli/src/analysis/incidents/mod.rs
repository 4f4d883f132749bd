//! Freezes and outages.
//!
//! A server that queues still gives somebody output. So both are looked for only in silences:
//! times in which no request began its output, ended it, or was in the middle of it.

mod account;
mod silence;

use std::collections::BTreeMap;

use serde::Serialize;

use self::account::Account;
use self::silence::{Request, Usual, overlapped, silences};
use super::clock::{Clock, Span};
use super::row::Row;
use super::run::Run;
use crate::render::format::{count, counted, millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IncidentKind {
    /// Requests were open, and none of them got any output.
    Freeze,
    /// Requests failed, and none got any output.
    Outage,
}

#[derive(Clone, Debug, Serialize)]
pub struct Incident {
    pub kind: IncidentKind,
    /// The replica that it struck, unless it struck all that there are.
    pub replica: Option<String>,
    #[serde(flatten)]
    pub span: Span,
    /// Whether any request got output afterwards.
    pub recovered: bool,
    /// Those that were stuck in a freeze, or failed in an outage.
    pub requests: u64,
    /// The failed requests by status, or by outcome where the status was no error.
    pub errors: BTreeMap<String, u64>,
    pub summary: String,
}

/// In order of time.
pub(super) fn find(run: &Run) -> Vec<Incident> {
    let Some(clock) = run
        .timing
        .clock()
        .filter(|_| !run.selection.picks_by_result())
    else {
        return Vec::new();
    };
    let (rows, usual) = (
        run.rows().filter(|row| run.shows_health(row)),
        Usual::of(run),
    );
    let of_all = among(rows.clone(), &usual, clock);
    let mut incidents = of_all.clone();
    // The output of the other replicas hides the silence of one.
    for (replica, rows) in run.served_by.split(rows) {
        let own = among(rows.iter().copied(), &usual, clock).into_iter();
        let own = own.filter(|own| !of_all.iter().any(|it| it.explains(own)));
        incidents.extend(own.map(|it| it.at(run.served_by.name(replica))));
    }
    incidents.sort_by_key(|incident| incident.span.micros);
    incidents
}

fn among<'a>(
    rows: impl Iterator<Item = &'a Row> + Clone,
    usual: &Usual,
    clock: Clock,
) -> Vec<Incident> {
    let requests = || rows.clone().filter_map(Request::of);
    let silences = silences(requests());
    let mut accounts: BTreeMap<usize, Account> = BTreeMap::new();
    for request in requests() {
        for (index, silence) in overlapped(&silences, &request) {
            if request.stuck_in(silence, usual).is_some() || request.fails_in(silence) {
                accounts
                    .entry(index)
                    .or_default()
                    .add(&request, silence, usual);
            }
        }
    }
    if accounts.is_empty() {
        return Vec::new();
    }
    let (mut errors, mut all) = (0, 0);
    for request in requests() {
        errors += u64::from(request.row.kind.is_error());
        all += 1;
        for (index, silence) in overlapped(&silences, &request) {
            if let Some(account) = accounts.get_mut(&index) {
                account.cross_check(&request, silence, usual);
            }
        }
    }

    let mut incidents = Vec::new();
    for (index, account) in accounts {
        let silence = silences[index];
        let recovered = silence.to != u64::MAX;
        let freeze = account.freeze(usual);
        incidents.extend(freeze.map(|[from, to]| {
            let stuck = account.stalled + account.waiting;
            Incident::new(
                IncidentKind::Freeze,
                clock,
                [from, to],
                recovered,
                stuck,
                BTreeMap::new(),
            )
        }));
        // The timeouts of a freeze are the freeze's.
        let failures = if freeze.is_some() {
            account.errors_but_timeouts
        } else {
            account.errors
        };
        if !account.someone_got_through && failures.is_outage(errors, all, recovered) {
            let span = [failures.first, failures.last];
            incidents.push(Incident::new(
                IncidentKind::Outage,
                clock,
                span,
                recovered,
                failures.count,
                failures.by_name,
            ));
        }
    }
    incidents
}

impl Incident {
    /// Whether it is of the same kind as `other`, and covers most of its time.
    fn explains(&self, other: &Self) -> bool {
        let ([from, to], [other_from, other_to]) = (self.span.micros, other.span.micros);
        let shared = to.min(other_to).checked_sub(from.max(other_from));
        self.kind == other.kind && shared >= Some((other_to - other_from) / 2)
    }

    fn at(self, replica: &str) -> Self {
        Self {
            summary: format!("Replica {replica}: {}", self.summary),
            replica: Some(replica.to_owned()),
            ..self
        }
    }

    fn new(
        kind: IncidentKind,
        clock: Clock,
        [from, to]: [u64; 2],
        recovered: bool,
        requests: u64,
        errors: BTreeMap<String, u64>,
    ) -> Self {
        let when = format!(
            "from {} to {} {} ({})",
            clock.show(from),
            clock.show(to),
            clock.zone(),
            millis((to - from) as f64 / 1e3)
        );
        let what = match kind {
            IncidentKind::Freeze => format!(
                "A freeze {when}: {} waited, and none got any output.",
                counted(requests, "request")
            ),
            IncidentKind::Outage => format!(
                "An outage {when}: {} failed ({}), and none got any output.",
                counted(requests, "request"),
                list_counts(&errors)
            ),
        };
        let after = match (recovered, kind) {
            (false, IncidentKind::Outage) => " It lasts to the end of the records.",
            (false, IncidentKind::Freeze) => " No request got output after it, so it may go on.",
            (true, _) => "",
        };
        Self {
            kind,
            replica: None,
            span: clock.span(from, to),
            recovered,
            requests,
            errors,
            summary: what + after,
        }
    }
}

/// `41 × 502, 3 × cut_off`: the commonest few.
pub(super) fn list_counts<K: std::fmt::Display>(counts: &BTreeMap<K, u64>) -> String {
    const SHOWN: usize = 4;
    let mut counts: Vec<_> = counts.iter().collect();
    counts.sort_by_key(|&(_, requests)| std::cmp::Reverse(requests));
    let part = |&(name, &requests): &(&K, &u64)| format!("{} × {name}", count(requests));
    let mut parts: Vec<_> = counts.iter().take(SHOWN).map(part).collect();
    parts.extend((counts.len() > SHOWN).then(|| "others".to_owned()));
    parts.join(", ")
}
