//! The load that a server has been seen to carry, for which no model is needed.

use super::stream::{Sample, Stream};

/// A load counts once it has lasted this many seconds, and this many requests.
const SHORTEST_SPELL: f64 = 120.0;
const FEWEST_REQUESTS: f64 = 20.0;
/// So much more than has held may be asked of a server.
const LITTLE_MORE: f64 = 1.15;

/// Loads are in tokens a second, so that they still compare when answers get longer.
#[derive(Debug, Default)]
pub(super) struct Served {
    spell: Spell,
    /// The load of the last whole spell, and the tokens of its mean request.
    latest: Option<(f64, f64)>,
    /// The highest load of a spell that kept the target.
    held: f64,
}

#[derive(Debug, Default)]
struct Spell {
    since: Option<f64>,
    requests: f64,
    tokens: f64,
    /// The misses beyond those that the target allows.
    overspent: f64,
}

impl Served {
    pub(super) fn add(&mut self, sample: &Sample) {
        match sample {
            Sample::Served { stream, is_late } => self.add_stream(stream, *is_late),
            Sample::Unserved { .. } => self.spell.overspent += 1.0,
        }
    }

    fn add_stream(&mut self, stream: &Stream, is_late: bool) {
        let (spell, [_, end]) = (&mut self.spell, stream.span());
        spell.requests += 1.0;
        spell.tokens += f64::from(stream.tokens.max(1.0));
        spell.overspent += f64::from(is_late) - f64::from(stream.budget);
        let seconds = end - *spell.since.get_or_insert(end);
        if seconds >= SHORTEST_SPELL && spell.requests >= FEWEST_REQUESTS {
            let load = spell.tokens / seconds;
            self.latest = Some((load, spell.tokens / spell.requests));
            if spell.overspent <= 0.0 {
                self.held = self.held.max(load);
            }
            *spell = Spell {
                since: Some(end),
                ..Spell::default()
            };
        }
    }

    /// A little more than the highest rate that has held. It is never less than the server now
    /// serves, or misses that no load causes would call for replicas without end.
    pub(super) fn cautious_rate(&self) -> Option<f64> {
        let (load, tokens) = self.latest?;
        Some(load.max(LITTLE_MORE * self.held) / tokens)
    }
}
