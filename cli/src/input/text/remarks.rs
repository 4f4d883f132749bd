//! What a user should be told about one file. Each thing is said once, however often it occurs.

use crate::render::format::count;

const MAX_REMARKS: usize = 50;

#[derive(Debug, Default)]
pub struct Remarks {
    said: Vec<String>,
    tallies: Vec<Tally>,
}

#[derive(Debug)]
struct Tally {
    what: &'static str,
    first_line: u64,
    count: u64,
}

impl Remarks {
    pub fn say(&mut self, text: String) {
        if self.said.len() < MAX_REMARKS && !self.said.contains(&text) {
            self.said.push(text);
        }
    }

    /// Counts one more line of which `what` is true. `what` has no full stop.
    pub fn tally(&mut self, what: &'static str, line: u64) {
        match self.tallies.iter_mut().find(|tally| tally.what == what) {
            Some(tally) => tally.count += 1,
            None => self.tallies.push(Tally {
                what,
                first_line: line,
                count: 1,
            }),
        }
    }

    pub fn sentences(&self) -> impl Iterator<Item = String> {
        let tallies = self.tallies.iter().map(|tally| {
            let Tally {
                what, first_line, ..
            } = tally;
            match tally.count {
                1 => format!("{what} (line {first_line})."),
                many => format!(
                    "{what} ({} times, first on line {first_line}).",
                    count(many)
                ),
            }
        });
        self.said.iter().cloned().chain(tallies)
    }
}
