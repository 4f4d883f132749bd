# The recording rules count each request once.
rule_files: [chat.rules]
evaluation_interval: 30s
tests:
  - name: 100 of 100 good, no traffic, then 99 of 100 is a miss ratio of 0.5%
    interval: 5m
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0 100 100 100 199
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0 0 0 0 1
    promql_expr_test:
      - eval_time: 21m
        expr: &misses_per_million round(1e6 * (1 - sum(class:llm_slo_attainment:ratio{window="28d"})))
        exp_samples: [{ labels: "{}", value: 5000 }]
      # An idle window has no value, rather than NaN.
      - { eval_time: 15m, expr: 'class:llm_slo_burn_rate:ratio{window="5m"}', exp_samples: [] }

  - name: 100 misses in 1,000 and then none in 10 is 9.9%
    interval: 5m
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0 900 900 910
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0 100 100 100
    promql_expr_test:
      - { eval_time: 16m, expr: *misses_per_million, exp_samples: [{ labels: "{}", value: 99010 }] }

  - name: a new model's series first appear above zero, in a process that was known
    interval: 15s
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", instance="a", model="unknown", verdict="excluded"}
        values: 0x20
      - series: llm_slo_requests_total{class="chat", tier="main", instance="a", model="m", verdict="miss"}
        values: _x8 40 41 42x10
    promql_expr_test:
      - eval_time: 5m
        expr: &counted sum(class:llm_slo_requests:increase{window="28d"})
        exp_samples: [{ labels: "{}", value: 42 }]
      - { eval_time: 5m, expr: *misses_per_million, exp_samples: [{ labels: "{}", value: 1000000 }] }

  - name: a process with a past is counted from its first scrape to its last
    interval: 5s
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="good"}
        values: 0x60
      - series: llm_slo_requests_total{class="chat", tier="main", instance="b", verdict="good"}
        values: _x12 5000+1x15 stale
    promql_expr_test:
      - { eval_time: 5m, expr: *counted, exp_samples: [{ labels: "{}", value: 15 }] }

  - name: a restart between two evaluations loses neither the requests before it nor those after
    interval: 5s
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="good"}
        values: 0 100x20 130 5x20
    promql_expr_test:
      - { eval_time: 5m, expr: *counted, exp_samples: [{ labels: "{}", value: 135 }] }

  - name: failed scrapes neither lose requests nor count them again
    interval: 1m
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 9000 9010 9020 stale _x7 9110 9120 9130
    promql_expr_test:
      - { eval_time: 15m, expr: *counted, exp_samples: [{ labels: "{}", value: 130 }] }

  - name: the budget is spent by the share of the window that has passed
    interval: 1m
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0+100x41
    promql_expr_test:
      # A burn rate of 100 for 40 of 40,320 minutes.
      - eval_time: 40m
        expr: round(100 * sum(class:llm_slo_budget_remaining:ratio))
        exp_samples: [{ labels: "{}", value: 90 }]

  - name: a process that was out of reach for long does not bring back its past
    interval: 1m
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 9000 9010 9020 stale _x30 9340 9350 9360
    promql_expr_test:
      - { eval_time: 40m, expr: *counted, exp_samples: [{ labels: "{}", value: 40 }] }

  - name: goodput adds up replicas and leaves out misses
    interval: 1m
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="good"}
        values: 0+60x10
      - series: llm_slo_requests_total{class="chat", tier="main", instance="b", verdict="good"}
        values: 0+120x10
      - series: llm_slo_requests_total{class="chat", tier="main", instance="b", verdict="miss"}
        values: 0+60x10
      - series: llm_good_tokens_total{class="chat", instance="a"}
        values: 0+6000x10
    promql_expr_test:
      - eval_time: 10m
        expr: '{__name__=~"class:llm_goodput_.*"}'
        exp_samples:
          - { labels: 'class:llm_goodput_requests:rate5m{class="chat", tier="main"}', value: 3 }
          - { labels: 'class:llm_goodput_tokens:rate5m{class="chat"}', value: 100 }
