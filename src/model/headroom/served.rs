//! The load that a server has been seen to carry, for which no model is needed.

use super::stream::{Sample, Stream};

/// A load counts once it has lasted this many seconds, and this many requests.
const SHORTEST_SPELL: f64 = 120.0;
const FEWEST_REQUESTS: f64 = 20.0;
/// So much more than has held may be asked of a server.
const LITTLE_MORE: f64 = 1.15;
/// If this share of a spell misses at about the load that had held, that load is near an edge.
const COLLAPSE: f64 = 0.1;
/// For a day after that, only this share of it is asked.
const WELL_SHORT: f64 = 0.8;
const DAY: f64 = 86_400.0;

/// Loads are in tokens a second, so that they still compare when answers get longer.
#[derive(Debug, Default)]
pub(super) struct Served {
    spell: Spell,
    /// As of the last whole spell.
    cautious_rate: Option<f64>,
    /// The highest load of a spell that kept the target.
    held: f64,
    collapsed_at: Option<f64>,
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
            let spell = std::mem::take(spell);
            self.spell.since = Some(end);
            self.conclude(&spell, spell.tokens / seconds, end);
        }
    }

    fn conclude(&mut self, spell: &Spell, load: f64, now: f64) {
        let has_held = spell.overspent <= 0.0;
        let is_near_held = (WELL_SHORT * self.held..=self.held / WELL_SHORT).contains(&load);
        if has_held {
            self.held = self.held.max(load);
        } else if is_near_held && spell.overspent > COLLAPSE * spell.requests {
            self.collapsed_at = Some(now);
        }
        let is_wary = self.collapsed_at.is_some_and(|at| now - at < DAY);
        let asked = self.held * if is_wary { WELL_SHORT } else { LITTLE_MORE };
        // Otherwise misses that no load causes would call for replicas without end.
        let asked = if has_held { asked } else { asked.max(load) };
        self.cautious_rate = Some(asked * spell.requests / spell.tokens);
    }

    /// A little more than the highest rate that has held, unless that rate has also failed badly.
    pub(super) fn cautious_rate(&self) -> Option<f64> {
        self.cautious_rate
    }
}
