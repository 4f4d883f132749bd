# An hour of good traffic, and then trouble. A total outage pages within 3 minutes.
rule_files: [chat.rules]
evaluation_interval: 30s
tests:
  - name: ten requests a second all fail, and the page ends with the outage
    interval: 15s
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x320
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+150x240 36000x39 36150+150x39
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x240 150+150x39 6000x39
    promql_expr_test:
      - { eval_time: 61m30s, expr: &paging 'count(ALERTS{alertname="GoodputOutage", alertstate="firing"})', exp_samples: [] }
      - eval_time: 62m
        expr: *paging
        exp_samples: [{ labels: '{}', value: 1 }]
      - eval_time: 70m
        expr: *paging
        exp_samples: [{ labels: '{}', value: 1 }]
      - { eval_time: 70m30s, expr: *paging, exp_samples: [] }

  - name: the same from just after an evaluation, and scraped at other times than the rules run
    interval: 35s
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x120
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+350x103 36060x16
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x103 340+350x16
    promql_expr_test:
      - eval_time: 63m
        expr: *paging
        exp_samples: [{ labels: '{}', value: 1 }]

  - name: one request in three seconds fails, scraped once a minute
    interval: 1m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x70
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+20x60 1200x9
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x60 20+20x9
    promql_expr_test:
      - eval_time: 63m
        expr: *paging
        exp_samples: [{ labels: '{}', value: 1 }]

  - name: the service hangs, and its eight clients just wait
    interval: 15s
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x400
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+150x240 36000x159
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x240 8x159
      - series: llm_requests_in_flight{class="chat"}
        values: 8x400
      - series: llm_longest_silence_seconds{class="chat"}
        values: 0.1x240 15+15x159
    promql_expr_test:
      - eval_time: 63m
        expr: *paging
        exp_samples: [{ labels: '{}', value: 1 }]
      - eval_time: 100m
        expr: sum(count_over_time(ALERTS{alertname="GoodputOutage", alertstate="firing"}[37m]))
        exp_samples: [{ labels: '{}', value: 75 }]

  - name: thin traffic, two requests a minute, all fails for eight minutes
    interval: 30s
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x160
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+1x120 120x15 121+1x23
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x120 1+1x15 16x23
    promql_expr_test:
      - { eval_time: 80m, expr: &ever_paged 'count_over_time(ALERTS{severity="page", alertstate="firing"}[2h])', exp_samples: [] }

  - name: three replicas restart in turn, and each cuts off thirty streams
    interval: 30s
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x160
      - series: llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="good"}
        values: 0+100x120 12000 stale _ 0+100x36
      - series: llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="miss"}
        values: 0x120 30 stale _ 0x36
      - series: llm_slo_requests_total{class="chat", tier="main", instance="b", verdict="good"}
        values: 0+100x124 12400 stale _ 0+100x32
      - series: llm_slo_requests_total{class="chat", tier="main", instance="b", verdict="miss"}
        values: 0x124 30 stale _ 0x32
      - series: llm_slo_requests_total{class="chat", tier="main", instance="c", verdict="good"}
        values: 0+100x128 12800 stale _ 0+100x28
      - series: llm_slo_requests_total{class="chat", tier="main", instance="c", verdict="miss"}
        values: 0x128 30 stale _ 0x28
    promql_expr_test:
      - { eval_time: 80m, expr: *ever_paged, exp_samples: [] }

  - name: the only replica cuts off fifty streams, and is back in three minutes
    interval: 30s
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x121 stale _x4 0.99x33
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+300x120 36000 stale _x4 0+300x33
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x120 50 stale _x4 0x33
    promql_expr_test:
      - { eval_time: 80m, expr: *ever_paged, exp_samples: [] }

  - name: a gateway fails every request for the minute in which its upstream restarts
    interval: 30s
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x160
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+300x120 36000x1 36300+300x37
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x120 300 600x38
    promql_expr_test:
      - { eval_time: 80m, expr: *ever_paged, exp_samples: [] }
