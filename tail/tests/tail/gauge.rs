//! The only module that installs a recorder. The others' series have another prefix.

use goodput::{Class, Config, Slo};
use goodput_tail::Breaker;
use tokio::time::sleep;

use crate::script::{hedge_after, monitor_of, ms, play, play_together};

#[tokio::test(start_paused = true)]
async fn hedges_and_the_breakers_state_are_on_the_page() {
    const CLASS: &str = r#"a\\b\"c"#;
    const LABEL: &str = r#"class="a\\\\b\\\"c""#;

    let class = Class::new(Slo::builder().ttft(ms(1000)).build().unwrap());
    let config = Config::builder().class(CLASS, class).prefix("shop");
    let monitor = monitor_of(config.build().unwrap());
    let breaker = Breaker::new(&monitor, CLASS).unwrap();
    let exporter = goodput::prometheus::install(&monitor).unwrap();
    let shows = |line: String| {
        let page = exporter.render();
        assert!(
            page.lines().any(|shown| shown == line),
            "no {line} in\n{page}"
        );
    };
    let state = |value: u8| shows(format!("shop_breaker_state{{{LABEL}}} {value}"));

    let hedge = hedge_after(100);
    for second in ["x@10", "x@900"] {
        play(&monitor, |r| {
            r.call(&["a@500", second]).hedge(&hedge).breaker(&breaker)
        })
        .await;
    }
    shows(format!(r#"shop_hedges_total{{{LABEL},model="unknown"}} 2"#));
    shows(format!(
        r#"shop_hedge_wins_total{{{LABEL},model="unknown"}} 1"#
    ));
    assert!(
        exporter
            .render()
            .contains("# HELP shop_breaker_state The state")
    );
    state(0);

    play_together(&monitor, 20, |r, _| r.call(&["!down@1"]).breaker(&breaker)).await;
    state(2);
    sleep(ms(5000)).await;
    for value in [1, 1, 0] {
        play(&monitor, |r| r.call(&["a@1"]).breaker(&breaker)).await;
        state(value);
    }
}
