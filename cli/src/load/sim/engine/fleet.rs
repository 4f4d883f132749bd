//! Replicas behind a balancer. Pure: the caller says what time it is and asks when to call again,
//! so virtual time and real time run the same model.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::model::Model;
use super::replica::{Job, Listener, Replica};

/// At one instant, every step ends before any begins. A request that arrives in between, as a
/// closed loop's does, joins the step that begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Edge {
    End,
    Begin,
}

#[derive(Debug)]
pub struct Fleet<L> {
    model: Model,
    replicas: Vec<Replica<L>>,
    /// Whether each replica has an entry in `due`.
    awake: Vec<bool>,
    due: BinaryHeap<Reverse<(Duration, Edge, usize)>>,
}

impl<L: Listener> Fleet<L> {
    pub fn new(model: Model) -> Self {
        Self {
            replicas: (0..model.replicas).map(|_| Replica::new(&model)).collect(),
            awake: vec![false; model.replicas as usize],
            due: BinaryHeap::new(),
            model,
        }
    }

    /// Takes a request. Everything due before `now` must have been run, and nothing due later.
    pub fn submit(&mut self, now: Duration, job: Job, listener: L) {
        let replicas = self.replicas.iter_mut().enumerate();
        let Some((index, replica)) = replicas.min_by_key(|(_, replica)| replica.open_requests())
        else {
            return;
        };
        replica.enqueue(now, job, listener);
        if !std::mem::replace(&mut self.awake[index], true) {
            self.due.push(Reverse((now, Edge::Begin, index)));
        }
    }

    /// When [`Self::run_next`] is due, unless the fleet is idle.
    pub fn next_due(&self) -> Option<Duration> {
        self.due.peek().map(|Reverse((at, ..))| *at)
    }

    /// Begins or ends the step that is due first, and counts the answers that this completed.
    pub fn run_next(&mut self) -> usize {
        let Some(Reverse((now, edge, index))) = self.due.pop() else {
            return 0;
        };
        let replica = &mut self.replicas[index];
        if edge == Edge::End {
            self.due.push(Reverse((now, Edge::Begin, index)));
            return replica.end_step(now);
        }
        match replica.begin_step(now, &self.model) {
            Some(length) => self.due.push(Reverse((now + length, Edge::End, index))),
            None => self.awake[index] = false,
        }
        0
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use clap::Parser;

    use super::super::Prefill;
    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        model: Model,
    }

    /// Notes when each token came, in ms, and leaves after `patience` tokens.
    struct Noter<'a> {
        clock: &'a Cell<Duration>,
        times: &'a RefCell<Vec<f64>>,
        patience: usize,
    }

    impl Listener for Noter<'_> {
        fn prefilled(&mut self, _: Prefill) {}

        fn token(&mut self) {
            self.times
                .borrow_mut()
                .push(self.clock.get().as_micros() as f64 / 1e3);
        }

        fn done(self) {}

        fn has_left(&self) -> bool {
            self.times.borrow().len() >= self.patience
        }
    }

    /// Token times of requests given as (arrival in ms, prompt, output).
    fn serve(flags: &str, requests: &[(u64, u32, u32)], patience: usize) -> Vec<Vec<f64>> {
        let words = std::iter::once("sim").chain(flags.split_whitespace());
        let clock = Cell::new(Duration::ZERO);
        let times = vec![RefCell::new(Vec::new()); requests.len()];
        let mut fleet = Fleet::new(Flags::parse_from(words).model);
        let run_until = |fleet: &mut Fleet<_>, end| {
            while let Some(due) = fleet.next_due().filter(|&due| due < end) {
                clock.set(due);
                fleet.run_next();
            }
        };
        for (&(at, prompt, output), times) in requests.iter().zip(&times) {
            let at = Duration::from_millis(at);
            run_until(&mut fleet, at);
            fleet.submit(
                at,
                Job::new(prompt, output),
                Noter {
                    clock: &clock,
                    times,
                    patience,
                },
            );
        }
        run_until(&mut fleet, Duration::MAX);
        times.iter().map(RefCell::take).collect()
    }

    fn longest_gap(times: &[f64]) -> f64 {
        let longest = times.windows(2).map(|t| t[1] - t[0]).fold(0.0, f64::max);
        (longest * 1e3).round() / 1e3
    }

    #[test]
    fn a_lone_request_pays_prefill_then_one_step_a_token() {
        assert_eq!(serve("", &[(100, 1000, 3)], 9), [[122.0, 128.25, 134.5]]);
    }

    #[test]
    fn an_unchunked_prompt_of_16000_tokens_stalls_its_neighbour_322_ms() {
        let requests = [(0, 300, 100), (50, 16_000, 1)];
        assert_eq!(longest_gap(&serve("--chunk 0", &requests, 999)[0]), 322.0);
        assert_eq!(
            longest_gap(&serve("--chunk 2048", &requests, 999)[0]),
            42.96
        );
    }

    #[test]
    fn prompts_share_a_steps_budget_in_order_of_arrival() {
        let times = serve("--chunk 1000", &[(0, 600, 1), (0, 900, 1)], 9);
        assert_eq!(times, [[22.0], [34.0]]);
    }

    #[test]
    fn requests_past_the_cap_wait_unless_another_replica_is_free() {
        let requests = [(0, 100, 2), (0, 100, 2)];
        assert_eq!(serve("--cap 2", &requests, 9), [[6.0, 12.5], [6.0, 12.5]]);
        assert_eq!(
            serve("--cap 1", &requests, 9),
            [[6.0, 12.25], [18.25, 24.5]]
        );
        assert_eq!(
            serve("--cap 1 --replicas 2", &requests, 9),
            [[6.0, 12.25], [6.0, 12.25]]
        );
    }

    #[test]
    fn a_request_waits_until_the_kv_memory_has_room_for_all_of_it() {
        let requests = [(0, 100, 2), (0, 100, 2)];
        let second = |room| serve(&format!("--kv-tokens {room}"), &requests, 9).remove(1);
        assert_eq!([second(204), second(203)], [[6.0, 12.5], [18.25, 24.5]]);
    }

    #[test]
    fn a_listener_that_leaves_frees_its_slot() {
        assert_eq!(
            serve("--cap 1", &[(0, 100, 500), (0, 100, 500)], 1),
            [[6.0], [12.0]]
        );
    }
}
