//! A quick part of the benchmark `admission`, on `goodput sim`'s step model.

use std::time::Duration;

use goodput_tail::Admission;

use crate::rig::{Change, FLOOD_AT, Fixed, Odd, Played, Scenario, Tally, play};

const SEEDS: u64 = 2;

/// Servers with their capacity, and the best fixed limit that the benchmark finds for each.
const SERVERS: [(&str, f64, usize); 3] = [
    ("--cap 32", 9.6, 32),
    ("--cap 96", 14.4, 96),
    ("--cap 1000000", 15.3, 132),
];

/// Each prompt stops every stream for about 100 ms.
const STALLS: &str = "--cap 1000000 --chunk 0 --prefill-per-token 0.1ms";

fn admitted(scenario: &Scenario) -> Played {
    play(scenario, SEEDS, Admission::new)
}

fn limited_to(limit: usize, scenario: &Scenario) -> Tally {
    let fixed = Fixed::new(limit, Duration::from_millis(500));
    play(scenario, SEEDS, |_| fixed).chat
}

#[track_caller]
fn assert_share(part: u64, whole: u64, least: f64, scenario: &Scenario) {
    assert!(
        whole > 0 && part as f64 >= least * whole as f64,
        "{part} of {whole}: {scenario:?}"
    );
}

#[test]
fn twice_the_capacity_is_served_nearly_as_well_as_by_the_best_fixed_limit() {
    for (flags, capacity, limit) in SERVERS {
        let scenario = Scenario::new(flags, 2.0 * capacity, 60.0);
        let (ours, best) = (admitted(&scenario).chat, limited_to(limit, &scenario));
        assert_share(ours.good, best.good, 0.93, &scenario);
        assert_share(ours.good_tokens, best.good_tokens, 0.95, &scenario);
        assert_share(ours.good, ours.admitted, 0.97, &scenario);
    }
}

#[test]
fn stalls_for_other_prompts_count_in_the_pace() {
    let mut scenario = Scenario::new(STALLS, 20.0, 70.0);
    scenario.counted_from = 20.0;
    let ours = admitted(&scenario).chat;
    assert_share(ours.good, ours.admitted, 0.93, &scenario);
    assert_share(ours.good, ours.sent, 0.25, &scenario);
}

#[test]
fn a_server_whose_pace_is_always_near_its_limit_or_over_it_refuses_nobody() {
    for step in [39, 45] {
        let flat = "--decode-per-sequence 0ms --prefill-per-token 0ms --cap 100000";
        let scenario = Scenario::new(format!("{flat} --decode-base {step}ms").leak(), 30.0, 20.0);
        let ours = admitted(&scenario).chat;
        assert_eq!(ours.admitted, ours.sent, "{step}");
    }
}

#[test]
fn without_control_twice_the_capacity_serves_nobody() {
    let mut scenario = Scenario::new("--cap 32", 20.0, 20.0);
    scenario.counted_from = 10.0;
    let none = play(&scenario, SEEDS, |_| Fixed::NO_CONTROL).chat;
    assert_eq!((none.good, none.admitted), (0, none.sent));
}

#[test]
fn nobody_is_refused_at_70_percent_from_a_cold_start() {
    let fleet = ("--cap 32 --replicas 8", 77.0, 0);
    for (flags, capacity, _) in SERVERS.into_iter().chain([fleet]) {
        let ours = admitted(&Scenario::new(flags, 0.7 * capacity, 20.0)).chat;
        assert_eq!(ours.admitted, ours.sent, "{flags}");
    }
}

#[test]
fn bursts_that_the_server_absorbs_cost_under_a_fiftieth() {
    for (flags, capacity, burst) in [
        ("--cap 96", 14.4, (5.0, 1.0)),
        ("--cap 96", 14.4, (3.0, 2.0)),
        ("--cap 256", 15.5, (4.0, 1.0)),
        ("--cap 256", 15.5, (3.0, 2.0)),
    ] {
        let scenario = Scenario::in_bursts(flags, capacity, burst, 120.0);
        let none = play(&scenario, SEEDS, |_| Fixed::NO_CONTROL).chat;
        assert_share(none.good, none.sent, 0.95, &scenario);
        assert_share(admitted(&scenario).chat.good, none.good, 0.98, &scenario);
    }
}

#[test]
fn a_second_overload_is_served_as_well_as_a_steady_one() {
    let mut scenario = Scenario::in_bursts(STALLS, 5.6, (2.0, 30.0), 140.0);
    scenario.bursts.as_mut().unwrap().every = 70.0;
    scenario.counted_from = 70.0;
    let ours = admitted(&scenario).chat;
    assert_share(ours.good, ours.admitted, 0.93, &scenario);
    assert_share(ours.good, ours.sent, 0.6, &scenario);
}

#[test]
fn a_pool_is_not_judged_by_the_replicas_that_do_not_stall_just_now() {
    let scenario = Scenario::new(&format!("{STALLS} --replicas 4"), 90.0, 60.0);
    let ours = admitted(&scenario).chat;
    assert_share(ours.good, ours.admitted, 0.93, &scenario);
    assert_share(ours.good, ours.sent, 0.23, &scenario);
}

#[test]
fn a_pool_whose_streams_are_all_late_but_move_is_not_taken_for_hung() {
    let flags = "--cap 1000000 --chunk 0 --prefill-per-token 0.3ms --replicas 4";
    let scenario = Scenario::new(flags, 30.0, 60.0);
    let ours = admitted(&scenario).chat;
    assert_share(ours.good, ours.sent, 0.17, &scenario);
}

#[test]
fn a_slight_overload_is_known_again_after_a_lull() {
    let flags = "--cap 1000000 --decode-base 10ms --decode-per-sequence 0.4ms";
    let scenario = Scenario::new(flags, 1.2 * 8.7, 120.0);
    let ours = play(&scenario, 6, Admission::new).chat;
    assert_share(ours.good, ours.admitted, 0.998, &scenario);
}

#[test]
fn it_follows_a_change_of_speed_and_recovers_from_a_freeze() {
    let speed = |factor| Change::Speed { at: 15.0, factor };
    let frozen = Change::Frozen {
        at: 10.0,
        until: 35.0,
    };
    for (flags, rate, change, best_limit) in [
        ("--cap 96", 20.0, speed(0.5), 48),
        ("--cap 256", 50.0, speed(2.0), 256),
        ("--cap 32", 20.0, frozen, 32),
    ] {
        let mut scenario = Scenario::new(flags, rate, 65.0);
        (scenario.change, scenario.counted_from) = (change, 45.0);
        let (ours, best) = (admitted(&scenario).chat, limited_to(best_limit, &scenario));
        assert_share(ours.good, best.good, 0.9, &scenario);
    }
}

#[test]
fn one_tenant_does_not_drive_the_limit_to_nothing() {
    for (odd, best_limit) in [
        (Odd::HugePrompts(0.05, 16_000), 94),
        (Odd::SlowReaders, 150),
    ] {
        let mut scenario = Scenario::new("--cap 96", 29.0, 50.0);
        (scenario.odd, scenario.counted_from) = (odd, 20.0);
        let (ours, best) = (admitted(&scenario), limited_to(best_limit, &scenario));
        assert_share(ours.chat.good, best.good, 0.9, &scenario);
        assert!(ours.lowest_limit > Some(30), "{ours:?}");
    }
}

#[test]
fn beside_a_flood_a_quiet_tenant_stays_good_and_the_server_stays_busy() {
    for (flags, capacity, _) in SERVERS {
        let mut scenario = Scenario::new(flags, 4.2 * capacity, FLOOD_AT + 30.0);
        scenario.counted_from = FLOOD_AT;
        let [plain, fair] = [false, true].map(|is_named| {
            let share = 4.0 / 4.2;
            scenario.odd = Odd::Flood { share, is_named };
            admitted(&scenario)
        });
        assert!(plain.chat.good < plain.chat.sent / 2, "{plain:?}");
        assert_share(fair.chat.good, fair.chat.sent, 0.95, &scenario);
        let all = |played: Played| played.chat.good + played.odd.good;
        assert_share(all(fair), all(plain), 0.95, &scenario);
    }
}

fn shared(chat: f64, batch: f64, order: &[&str]) -> Played {
    let mut scenario = Scenario::new("--cap 32", chat + batch, 50.0);
    (scenario.batch_share, scenario.counted_from) = (batch / (chat + batch), 10.0);
    let gate = |monitor: &_| Admission::new(monitor).priority(order).unwrap();
    play(&scenario, SEEDS, gate)
}

#[test]
fn classes_are_equal_without_an_order() {
    let Played { chat, batch, .. } = shared(20.0, 20.0, &[]);
    let share = chat.good as f64 / (chat.good + batch.good) as f64;
    assert!((0.42..0.58).contains(&share), "{share}");
}

#[test]
fn batch_work_gives_way_to_chat_and_takes_what_is_left() {
    let Played { chat, batch, .. } = shared(5.0, 20.0, &["chat"]);
    assert!(chat.good as f64 > 0.97 * chat.sent as f64, "{chat:?}");
    assert!(batch.good > chat.good / 2, "{batch:?}");
}

#[test]
fn batch_work_is_not_starved_by_endless_chat() {
    let Played { chat, batch, .. } = shared(30.0, 5.0, &["chat", "batch"]);
    let share = batch.good as f64 / (chat.good + batch.good) as f64;
    assert!((0.04..0.12).contains(&share), "{share}");
}

#[test]
fn a_pool_that_slows_down_shows_its_queues_though_it_starts_requests_in_no_order() {
    let mut scenario = Scenario::new("--cap 8 --replicas 4", 10.0, 80.0);
    (scenario.change, scenario.counted_from) = (
        Change::Speed {
            at: 40.0,
            factor: 0.5,
        },
        40.0,
    );
    let ours = play(&scenario, 4, Admission::new).chat;
    // Those who were held during the trial are admitted too, and are late.
    assert!(100 * ours.good > 55 * ours.sent, "{ours:?}");
    assert!(100 * ours.good > 65 * ours.admitted, "{ours:?}");
}
