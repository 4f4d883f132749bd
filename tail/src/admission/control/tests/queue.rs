use super::super::queue::{LineId, Queue, Ticket, Waiter};
use super::super::terms::{Tenant, Terms};
use crate::admission::control::shares::Shares;

fn lines<const N: usize>(ranks: [usize; N]) -> (Queue<()>, [LineId; N]) {
    let mut queue = Queue::new();
    let ids = ranks.map(|rank| queue.add_line(rank));
    (queue, ids)
}

fn join(queue: &mut Queue<()>, line: LineId, now: f64) {
    join_as(queue, line, Tenant(0), now);
}

fn join_as(queue: &mut Queue<()>, line: LineId, tenant: Tenant, now: f64) {
    queue.arrived(line, 1.0, now);
    queue.line_mut(line).waiters.push_back(Waiter {
        ticket: Ticket(0),
        request: (),
        terms: Terms::default(),
        tenant,
        is_light: false,
        arrived: now,
        joined: now,
    });
}

/// How many of so many turns each line gets, if no line ever empties.
fn shares(queue: &mut Queue<()>, turns: usize) -> Vec<usize> {
    let mut shares = vec![0; queue.ids().count()];
    for _ in 0..turns {
        let line = queue.next(|_| true).unwrap();
        queue.take_turn(line, false);
        shares[line.0] += 1;
    }
    shares
}

#[test]
fn the_second_class_has_one_turn_in_16_and_each_later_class_one_in_256() {
    let (mut queue, ids) = lines([0, 1, 2, 3]);
    ids.into_iter().for_each(|id| join(&mut queue, id, 0.0));
    assert_eq!(shares(&mut queue, 2 * 274), [512, 32, 2, 2]);
}

#[test]
fn a_line_that_was_empty_has_saved_up_no_turns() {
    let (mut queue, [early, late]) = lines([0, 0]);
    join(&mut queue, early, 0.0);
    assert_eq!(shares(&mut queue, 100), [100, 0]);
    join(&mut queue, late, 0.0);
    assert_eq!(shares(&mut queue, 11), [5, 6]);
}

#[test]
fn spare_room_costs_a_class_no_turn_beyond_its_next() {
    let (mut queue, [chat, batch]) = lines([0, 1]);
    join(&mut queue, chat, 0.0);
    shares(&mut queue, 101);
    (0..100).for_each(|_| queue.take_turn(batch, true));
    join(&mut queue, batch, 0.0);
    assert_eq!(shares(&mut queue, 16), [16, 0]);
    assert_eq!(shares(&mut queue, 1), [0, 1]);
}

#[test]
fn a_class_gives_way_to_a_higher_one_that_is_present_unless_its_own_turn_is_due() {
    let (mut queue, [chat, batch, other]) = lines([0, 1, 1]);
    queue.arrived(chat, 1.0, 100.0);
    queue.arrived(other, 1.0, 110.0);
    assert!(!queue.gives_way(batch, 100.0));
    queue.take_turn(batch, false);
    assert!(queue.gives_way(batch, 109.9));
    assert!(!queue.gives_way(batch, 110.0));
    queue.take_turn(chat, false);
    assert!(!queue.gives_way(chat, 110.0));
}

#[test]
fn the_tenant_with_the_fewest_open_streams_goes_first_and_counts_only_those_before_it() {
    let (mut queue, [line]) = lines([0]);
    let [flood, quiet, new] = [1, 2, 3].map(Tenant);
    (0..14).for_each(|_| queue.shares.opened(flood));
    (0..2).for_each(|_| queue.shares.opened(quiet));
    for (now, tenant) in [(1.0, flood), (2.0, flood), (3.0, quiet)] {
        join_as(&mut queue, line, tenant, now);
    }
    let all = [flood, quiet, new];
    assert_eq!(all.map(|it| queue.ahead_of(line, it)), [3, 1, 0]);
    assert_eq!(all.map(|it| queue.is_light(line, it)), [false, true, true]);
    let order = std::iter::from_fn(|| Some(queue.pop(line)?.joined));
    assert_eq!(order.collect::<Vec<_>>(), [3.0, 1.0, 2.0]);
}

#[test]
fn nothing_is_kept_of_a_tenant_with_no_open_stream() {
    let (mut queue, _) = lines([0]);
    let empty = format!("{queue:?}");
    for change in [Shares::opened, Shares::closed] {
        (0..1000).for_each(|number| change(&mut queue.shares, Tenant(number / 2)));
    }
    assert_eq!(format!("{queue:?}"), empty);
}
