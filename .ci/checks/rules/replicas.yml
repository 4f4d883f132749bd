# Ten good minutes, and then trouble on the replica "a". It must be named within five minutes.
rule_files: [chat.rules]
evaluation_interval: 30s
tests:
  - name: one of three stalls, is idle whenever it is tried again, and recovers after ten minutes
    interval: 15s
    input_series:
      - &alive { series: 'llm_slo_target_ratio{class="chat", tier="main"}', values: 0.99x100 }
      - &b { series: 'llm_slo_requests_total{class="chat", tier="main", instance="b", verdict="good"}', values: 0+30x100 }
      - &c { series: 'llm_slo_requests_total{class="chat", tier="main", instance="c", verdict="good"}', values: 0+30x100 }
      - { series: 'llm_progress_state{instance="b"}', values: 1x100 }
      - { series: 'llm_requests_total{class="chat", instance="b", outcome="completed"}', values: 0+30x100 }
      - { series: 'llm_requests_total{class="chat", instance="a", outcome="completed"}', values: 0+30x40 1200x39 1230+30x19 }
      - { series: 'llm_progress_state{instance="a"}', values: 1x42 2 2 0 2 0 0 2 2 0 2 0 2 2 0 0 0 2 2 0 2 0 2 2 0 2 0 0 2 2 0 2 0 2 2 0 2 0 2 1x19 }
    alert_rule_test:
      - eval_time: 14m
        alertname: GoodputReplicaOut
        exp_alerts:
          - exp_labels: { severity: page, instance: a, metric_prefix: llm }
            exp_annotations:
              summary: "a is stalled: its requests get no output."
              description: It has completed no request for 3m or more.
              runbook_url: docs/runbook.md#goodputreplicaout
      - { eval_time: 20m30s, alertname: GoodputReplicaOut, exp_alerts: [] }
    promql_expr_test:
      - eval_time: 20m
        expr: sum(count_over_time(ALERTS{alertname="GoodputReplicaOut", alertstate="firing"}[6m15s]))
        exp_samples: [{ labels: "{}", value: 13 }]

  - name: one that refuses connections from its start, scraped once a minute
    interval: 1m
    input_series:
      - { series: 'llm_progress_state{instance="a"}', values: _x10 3 0 3 3 0 3 }
    alert_rule_test:
      - eval_time: 15m
        alertname: GoodputReplicaOut
        exp_alerts:
          - exp_labels: { severity: page, instance: a, metric_prefix: llm }
            exp_annotations:
              summary: "a is failing: its requests fail before any output."
              description: It has completed no request for 3m or more.
              runbook_url: docs/runbook.md#goodputreplicaout

  - name: one of three misses every request
    interval: 15s
    input_series:
      - *alive
      - *b
      - *c
      - &a-stops { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="good"}', values: 0+30x40 1200x59 }
      - &a-misses { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="miss"}', values: 0x40 30+30x59 }
      - { series: 'llm_slo_violations_total{class="chat", tier="main", instance="a", objective="ttft"}', values: 0x40 30+30x59 }
      - { series: 'llm_slo_violations_total{class="chat", tier="main", instance="b", objective="tpot"}', values: 0x50 1x49 }
    alert_rule_test:
      - eval_time: 15m
        alertname: GoodputReplicaWorse
        exp_alerts:
          - exp_labels: { severity: page, class: chat, tier: main, instance: a, metric_prefix: llm }
            exp_annotations:
              summary: "a misses far more of chat than its peers do. Failing: ttft."
              description: 100% of its requests missed in the last 4m.
              runbook_url: docs/runbook.md#goodputreplicaworse

  - name: one of ten misses half of its requests
    interval: 15s
    input_series:
      - *alive
      - *b
      - *c
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="d", verdict="good"}', values: 0+30x100 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="e", verdict="good"}', values: 0+30x100 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="f", verdict="good"}', values: 0+30x100 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="g", verdict="good"}', values: 0+30x100 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="h", verdict="good"}', values: 0+30x100 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="i", verdict="good"}', values: 0+30x100 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="j", verdict="good"}', values: 0+30x100 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="b", verdict="miss"}', values: 0+1x100 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="good"}', values: 0+30x40 1215+15x59 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="miss"}', values: 0x40 15+15x59 }
    promql_expr_test:
      - eval_time: 15m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        exp_samples: [{ labels: '{alertname="GoodputReplicaWorse", instance="a"}', value: 1 }]

  - name: one is scaled away, cuts off its streams, and fails while it drains
    interval: 15s
    input_series:
      - *alive
      - *b
      - *c
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="good"}', values: 0+5x40 200x2 stale }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="miss"}', values: 0x40 60 65 70 stale }
      - { series: 'llm_requests_total{class="chat", instance="a", outcome="completed"}', values: 0+5x40 200x2 stale }
      - { series: 'llm_progress_state{instance="a"}', values: 1x40 3x2 stale }
    promql_expr_test:
      - &quiet
        eval_time: 25m
        expr: count_over_time(ALERTS{alertname=~"GoodputReplica.*", alertstate="firing"}[25m])
        exp_samples: []

  - name: one fails for the minute in which its server restarts
    interval: 15s
    input_series:
      - *alive
      - *b
      - *c
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="good"}', values: 0+30x40 1200x3 1230+30x55 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="miss"}', values: 0x40 30+30x3 120x55 }
      - { series: 'llm_requests_total{class="chat", instance="a", outcome="completed"}', values: 0+30x40 1200x3 1230+30x55 }
      - { series: 'llm_progress_state{instance="a"}', values: 1x40 3x4 1x54 }
    promql_expr_test: [*quiet]

  - name: one connection is refused in an idle service
    interval: 15s
    input_series:
      - { series: 'llm_progress_state{instance="a"}', values: 0x40 3 0x58 }
    promql_expr_test: [*quiet]

  - name: all are overloaded, and not quite evenly
    interval: 15s
    input_series:
      - *alive
      - *a-stops
      - *a-misses
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="b", verdict="good"}', values: 0+30x40 1215+15x59 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="b", verdict="miss"}', values: 0x40 15+15x59 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="c", verdict="good"}', values: 0+30x40 1206+6x59 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="c", verdict="miss"}', values: 0x40 24+24x59 }
      - { series: 'llm_progress_state{instance="a"}', values: 1x100 }
    promql_expr_test: [*quiet]

  - name: a replica with little traffic misses two requests a minute
    interval: 30s
    input_series:
      - { series: 'llm_slo_target_ratio{class="chat", tier="main"}', values: 0.99x50 }
      - *b
      - *c
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="good"}', values: 0+2x50 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="miss"}', values: 0x20 1+1x29 }
    promql_expr_test: [*quiet]

  - name: a busy replica misses a tenth, which is for the burn rate to judge
    interval: 15s
    input_series:
      - *alive
      - *b
      - *c
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="good"}', values: 0+27x100 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="miss"}', values: 0+3x100 }
    promql_expr_test: [*quiet]

  - name: the only replica has no peers to be worse than
    interval: 15s
    input_series:
      - *alive
      - *a-stops
      - *a-misses
    promql_expr_test: [*quiet]
