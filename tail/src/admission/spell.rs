//! Tells the log when admission starts and stops refusing, and why.

use super::control::Harm;

/// A spell of refusals has ended after this many seconds without one.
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
    Started(usize, Harm),
    Stopped(Spell),
}

impl Spells {
    pub(super) fn is_refusing(&self) -> bool {
        self.current.is_some()
    }

    pub(super) fn refused(&mut self, limit: Option<(usize, Harm)>, now: f64) {
        if let Some(spell) = &mut self.current {
            (spell.last_at, spell.refused) = (now, spell.refused + 1);
        } else if let Some((limit, harm)) = limit {
            self.news.push(News::Started(limit, harm));
            self.current = Some(Spell {
                first_at: now,
                last_at: now,
                refused: 1,
            });
        }
    }

    pub(super) fn advance(&mut self, is_holding: bool, now: f64) {
        let ended = (self.current).take_if(|spell| !is_holding && now - spell.last_at > ENDS_AFTER);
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
            Self::Started(limit, harm) => {
                let why = match harm {
                    Harm::SlowPace => "tokens come too slowly",
                    Harm::FullBatch => "requests wait for a slot in the server",
                    Harm::LateStart => "requests wait too long for their first token",
                    Harm::LateEnd => "answers end too late",
                    Harm::TurnedAway => "the server turns requests away",
                };
                tracing::warn!(
                    limit,
                    "admission has started to refuse requests: with more open streams, {why}"
                );
            }
            Self::Stopped(spell) => tracing::warn!(
                refused = spell.refused,
                seconds = (spell.last_at - spell.first_at).ceil() as u64,
                "admission has stopped refusing requests: none is held, and none was refused for {ENDS_AFTER} s"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spell_goes_on_while_requests_are_held() {
        let mut spells = Spells::default();
        spells.refused(Some((2, Harm::FullBatch)), 0.0);
        spells.advance(true, 2.0 * ENDS_AFTER);
        assert!(spells.is_refusing());
        spells.advance(false, 2.0 * ENDS_AFTER);
        assert!(!spells.is_refusing());
    }
}
