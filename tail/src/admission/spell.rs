//! Tells the log when admission starts and stops refusing, and why.

use super::control::Harm;

/// A spell of refusals has ended after this many seconds without one, and with no request held.
const ENDS_AFTER: f64 = 10.0;

#[derive(Debug, Default)]
pub(super) struct Spells {
    current: Option<Spell>,
    /// Kept until the lock is released, since a subscriber is the user's code.
    news: Vec<News>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Spell {
    first_at: f64,
    last_at: f64,
    refused: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum News {
    Started(&'static str, usize, Harm),
    Stopped(Spell),
}

impl Spells {
    pub(super) fn is_refusing(&self) -> bool {
        self.current.is_some()
    }

    pub(super) fn refused(&mut self, limit: Option<(usize, Harm)>, now: f64) {
        if self.current.is_none_or(|spell| spell.refused == 0) {
            self.begin(limit, "refuse requests", now);
        }
        if let Some(spell) = &mut self.current {
            (spell.last_at, spell.refused) = (now, spell.refused + 1);
        }
    }

    /// Requests are being held in place of a refusal, which is as much a spell.
    pub(super) fn held(&mut self, limit: Option<(usize, Harm)>, now: f64) {
        match &mut self.current {
            Some(spell) => spell.last_at = now,
            None => self.begin(limit, "hold requests while it tries a limit", now),
        }
    }

    fn begin(&mut self, limit: Option<(usize, Harm)>, action: &'static str, now: f64) {
        if let Some((limit, harm)) = limit {
            self.news.push(News::Started(action, limit, harm));
            self.current.get_or_insert(Spell {
                first_at: now,
                last_at: now,
                refused: 0,
            });
        }
    }

    pub(super) fn advance(&mut self, now: f64) {
        let ended = (self.current).take_if(|spell| now - spell.last_at > ENDS_AFTER);
        self.news.extend(ended.map(News::Stopped));
    }

    pub(super) fn take_news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }
}

impl News {
    /// Both are warnings, so that a log that has the start has the end too.
    pub(super) fn tell(self) {
        match self {
            Self::Started(action, limit, harm) => {
                let why = match harm {
                    Harm::SlowPace => "tokens come too slowly",
                    Harm::FullBatch => "requests wait for a slot in the server",
                    Harm::LateStart => "requests wait too long for their first token",
                    Harm::LateEnd => "answers end too late",
                    Harm::TurnedAway => "the server turns requests away",
                };
                tracing::warn!(
                    limit,
                    "admission has started to {action}: with more open streams, {why}"
                );
            }
            Self::Stopped(spell) => tracing::warn!(
                refused = spell.refused,
                seconds = (spell.last_at - spell.first_at).ceil() as u64,
                "admission has stopped refusing requests: none was held or refused for {ENDS_AFTER} s"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spell_begins_and_goes_on_while_requests_are_held_and_its_first_refusal_is_news() {
        let (mut spells, limit) = (Spells::default(), Some((2, Harm::FullBatch)));
        for now in [0.0, 2.0 * ENDS_AFTER] {
            spells.held(limit, now);
            spells.advance(now);
            assert!(spells.is_refusing());
        }
        spells.refused(limit, 2.0 * ENDS_AFTER);
        spells.refused(limit, 2.0 * ENDS_AFTER);
        spells.advance(4.0 * ENDS_AFTER);
        assert!(matches!(
            spells.take_news()[..],
            [
                News::Started("hold requests while it tries a limit", ..),
                News::Started("refuse requests", ..),
                News::Stopped(Spell { refused: 2, .. })
            ]
        ));
    }
}
