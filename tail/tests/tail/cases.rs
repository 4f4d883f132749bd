//! The three cases of the `hedging` example.

use crate::play::{Setting, cases};

fn seeded(seed: u64) -> Setting {
    Setting {
        seed,
        sockets: false,
    }
}

#[tokio::test(start_paused = true)]
async fn hedging_cuts_the_p99_of_stalls_by_three_quarters_for_a_tenth_more_requests() {
    for seed in 1..=2 {
        let result = cases::stalls(seeded(seed)).await.unwrap();
        let (plain, hedged) = (&result.plain, &result.hedged);
        assert!(hedged.ttft_ms(99) <= 0.25 * plain.ttft_ms(99), "{result}");
        assert!(hedged.extra_ratio() <= 0.1, "{result}");

        let recorded: u32 = hedged.played.iter().map(|p| p.record.hedges).sum();
        let requests = hedged.played.len() as u64;
        assert_eq!(requests + u64::from(recorded), hedged.attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn under_overload_the_budget_holds_and_goodput_stays_within_a_tenth() {
    for (load, queue) in [(1.0, 40), (1.2, 32), (1.2, 5000), (2.0, 16)] {
        let result = cases::overload(seeded(1), load, queue).await.unwrap();
        let (plain, hedged) = (&result.plain, &result.hedged);
        let case = format!("load {load}, queue {queue}\n{result}");
        assert!(plain.played.iter().any(|p| !p.good), "{case}");
        assert!((0.05..=0.1).contains(&hedged.extra_ratio()), "{case}");
        assert!(hedged.goodput() >= 0.9 * plain.goodput(), "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn attainment_recovers_through_the_fallback_and_traffic_returns() {
    for seed in 1..=2 {
        let timeline = cases::slow_primary(seeded(seed)).await.unwrap();
        let [before, slow, after] = [0..20, 30..50, 60..80].map(|s| timeline.period(s));
        assert!(slow.plain_attainment < 0.01, "{timeline}");
        assert!(slow.attainment > 0.98, "{timeline}");
        for well in [before, after] {
            assert!(well.attainment > 0.99, "{timeline}");
            assert_eq!(well.fell_back, 0.0, "{timeline}");
        }
    }
}
