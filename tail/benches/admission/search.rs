//! Finds each rival's best settings afterwards, on the traffic that it is then judged on.

use std::time::Duration;

use crate::SEEDS;
use crate::peer::{Algorithm, Peer};
use crate::rig::{Fixed, Played, Scenario, play};

const WAITS: [Duration; 4] = [
    Duration::from_millis(100),
    Duration::from_millis(250),
    Duration::from_millis(500),
    Duration::from_millis(800),
];

/// A coarse pass on one seed, and then a climb on the first `seeds`, in steps of 2%.
pub fn best_fixed(scenario: &Scenario, seeds: u64) -> (Fixed, Played) {
    let good = |seeds, fixed: Fixed| play(scenario, seeds, |_| fixed).chat.good;
    let limits = (0..26).map(|step| (9.0 * 1.15f64.powi(step)) as usize);
    let coarse = limits.map(|limit| Fixed::new(limit, WAITS[1]));
    let limit = coarse.max_by_key(|&fixed| good(1, fixed)).unwrap().limit;

    let mut tried = std::collections::HashMap::new();
    let mut score = |(limit, wait): (usize, usize)| {
        let entry = tried.entry((limit, wait));
        *entry.or_insert_with(|| good(seeds, Fixed::new(limit, WAITS[wait])))
    };
    let mut best = (limit, 1usize);
    loop {
        let ((limit, wait), step) = (best, best.0.div_ceil(50));
        let near = [
            (limit - step, wait),
            (limit + step, wait),
            (limit, wait.saturating_sub(1)),
            (limit, (wait + 1).min(WAITS.len() - 1)),
        ];
        let next = near.into_iter().max_by_key(|&near| score(near)).unwrap();
        if score(next) <= score(best) {
            let fixed = Fixed::new(limit, WAITS[wait]);
            return (fixed, play(scenario, SEEDS, |_| fixed));
        }
        best = next;
    }
}

#[derive(Clone, Copy, Debug)]
pub struct PeerSettings {
    pub algorithm: Algorithm,
    initial: usize,
    wait: Duration,
}

impl PeerSettings {
    pub fn play(self, scenario: &Scenario, seeds: u64) -> Played {
        let peer = |_: &_| Peer::new(self.algorithm, self.initial, self.wait);
        play(scenario, seeds, peer)
    }
}

/// The peer starts at the best fixed limit, which admission has to learn.
pub fn best_peer(scenario: &Scenario, initial: usize) -> (PeerSettings, Played) {
    let all = Algorithm::ALL.into_iter().flat_map(|algorithm| {
        WAITS.map(|wait| PeerSettings {
            algorithm,
            initial,
            wait,
        })
    });
    let best = all.max_by_key(|settings| settings.play(scenario, 3).chat.good);
    let best = best.unwrap();
    (best, best.play(scenario, SEEDS))
}
