# What must make no alert at all.
rule_files: [chat.rules]
evaluation_interval: 30s
tests:
  - name: three requests in a quiet hour, all of them misses
    interval: 1m
    input_series:
      - &alive
        series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x120
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0x120
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x60 1 2 3x57
    promql_expr_test:
      - &nothing { eval_time: 2h, expr: "count_over_time(ALERTS[2h])", exp_samples: [] }
      - { eval_time: 2h, expr: "class:llm_slo_attainment:ratio", exp_samples: [] }

  - name: four misses in the only burst of a quiet hour
    interval: 1m
    input_series:
      - *alive
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0x90 16x29
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x90 4x29
    promql_expr_test: [*nothing]

  - name: no request ever
    interval: 1m
    input_series: [*alive]
    promql_expr_test: [*nothing]

  - name: a restart of the only replica, which is down for three minutes
    interval: 1m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x60 stale _ _ 0.99x56
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+597x60 stale _ _ 100+597x56
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0+3x60 stale _ _ 10+3x56
    promql_expr_test:
      - { eval_time: 2h, expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', exp_samples: [] }

  - name: a new Prometheus finds the misses of an old incident
    interval: 1m
    input_series:
      - *alive
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 1000000+600x120
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 900000x120
    promql_expr_test:
      - *nothing
      - eval_time: 2h
        expr: sum(class:llm_slo_budget_remaining:ratio)
        exp_samples: [{ labels: "{}", value: 1 }]

  - name: two bad minutes are the first that a new Prometheus sees
    interval: 1m
    input_series:
      - *alive
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0 300 600+600x118
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0 300 600x118
    promql_expr_test: [*nothing]
