//! The misses that a freeze or an outage accounts for.

use goodput::{Cause, Grade};

use super::Driver;
use super::spans::Spans;
use crate::analysis::incidents::{Incident, IncidentKind};
use crate::analysis::row::Row;

/// A freeze leaves a backlog, which is taken to last at most this many times as long.
const BACKLOG_LASTS: u64 = 10;

/// The times in which incidents made requests miss.
#[derive(Default)]
pub struct Reaches {
    freezes: Spans,
    outages: Spans,
}

impl Reaches {
    /// Of the incidents of one replica and its rows, or of those that struck all.
    pub fn of<'a>(
        incidents: &[Incident],
        replica: Option<&str>,
        rows: impl Iterator<Item = &'a Row>,
    ) -> Self {
        let (mut reaches, mut rows) = (Self::default(), rows.peekable());
        for incident in incidents
            .iter()
            .filter(|it| it.replica.as_deref() == replica)
        {
            let [from, to] = incident.span.micros;
            if incident.kind == IncidentKind::Outage {
                reaches.outages.add([from, to]);
                continue;
            }
            // The backlog is gone once a request that arrives breaks no limit.
            let latest = to.saturating_add((to - from).saturating_mul(BACKLOG_LASTS));
            let is_in_reach = |row: &&Row| {
                let is_clear = matches!(row.kind.grade, Grade::Good | Grade::Unjudged);
                row.start() < Some(if is_clear { to } else { latest })
            };
            while rows.next_if(is_in_reach).is_some() {}
            let cleared = rows.peek().and_then(|row| row.start()).unwrap_or(latest);
            reaches.freezes.add([from, cleared.min(latest)]);
        }
        reaches
    }

    pub fn driver(&self, row: &Row) -> Option<Driver> {
        let (start, end) = (row.start()?, row.end()?);
        let touches = |spans: &Spans, from| spans.overlaps([from, end]).next().is_some();
        // A server that answers 429 is up, however many it refuses.
        let is_limited = row.kind.cause == Some(Cause::Shed) && row.kind.status == Some(429);
        if row.kind.is_error() && !is_limited && touches(&self.outages, end) {
            return Some(Driver::Outage);
        }
        touches(&self.freezes, start).then_some(Driver::Freeze)
    }
}
