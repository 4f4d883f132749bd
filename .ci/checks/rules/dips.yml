# A counter can fall a little without a restart, as behind a deduplicated pair of servers.
rule_files: [chat.rules]
evaluation_interval: 30s
tests:
  - name: a dip of the good counter neither hides an incident nor counts twice as it recovers
    interval: 30s
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 2000000+20x12 2000230 2000280+20x50
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0+20x64
    promql_expr_test:
      - eval_time: 30m
        expr: &counted sum(class:llm_slo_requests:increase{window="28d"})
        exp_samples: [{ labels: '{}', value: 2400 }]
      - eval_time: 30m
        expr: sum(class:llm_slo_attainment:ratio{window="28d"})
        exp_samples: [{ labels: '{}', value: 0.5 }]
      - eval_time: 30m
        expr: count(ALERTS{alertname="GoodputFastBurn"})
        exp_samples: [{ labels: '{}', value: 1 }]
      - eval_time: 8m
        expr: round(10 * sum(class:llm_goodput_requests:rate5m))
        exp_samples: [{ labels: '{}', value: 7 }]

  - name: a dip of idle counters makes no misses, no failing objective and no tokens
    interval: 30s
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x40
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+300x40
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 50000x12 49990 49990 50000x25
      - series: llm_slo_violations_total{class="chat", tier="main", objective="ttft"}
        values: 50000x12 49990 49990 50000x25
      - series: llm_good_tokens_total{class="chat"}
        values: 9000000x12 8999000 9000000x26
    promql_expr_test:
      - { eval_time: 20m, expr: "count_over_time(ALERTS[20m])", exp_samples: [] }
      - eval_time: 20m
        expr: sum(sum_over_time(class:llm_slo_violations:step[20m]))
        exp_samples: [{ labels: '{}', value: 0 }]
      - eval_time: 8m
        expr: sum(class:llm_goodput_tokens:rate5m)
        exp_samples: [{ labels: '{}', value: 0 }]

  - name: a young counter that goes back by a whole scrape has dipped too
    interval: 30s
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0 100 200 300 400 500 400 700 800
    promql_expr_test:
      - eval_time: 4m
        expr: *counted
        exp_samples: [{ labels: '{}', value: 800 }]

  - name: a restart is still one when the counter comes back near to where it was
    interval: 30s
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0 10x10 8 9
    promql_expr_test:
      - eval_time: 7m
        expr: *counted
        exp_samples: [{ labels: '{}', value: 19 }]

  - name: a process that crashes every two minutes is counted each time
    interval: 30s
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0 100 200 300 400 100 200 300 400 100 200 300 400
    promql_expr_test:
      - eval_time: 6m
        expr: *counted
        exp_samples: [{ labels: '{}', value: 1200 }]
