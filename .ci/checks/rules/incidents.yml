# Ten requests a second, scraped once a minute. `0+600x10` is 0, 600, … 6000.
rule_files: [chat.rules]
evaluation_interval: 30s
tests:
  - name: after a healthy day, an hour at 50% pages within 20 minutes and clears within 35
    interval: 1m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x1600
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+599x1440 862860+300x59 881159+599x99
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0+1x1440 1740+300x59 19441+1x99
      - series: llm_slo_violations_total{class="chat", tier="main", objective="ttft"}
        values: 0x1440 300+300x59 18000x99
      - series: llm_slo_violations_total{class="chat", tier="main", objective="completion"}
        values: 0+1x1600
      - series: llm_slo_violations_total{class="chat", tier="main", objective="max_gap"}
        values: 0x1600
    promql_expr_test:
      # The healthy day makes nothing, not even a pending alert.
      - { eval_time: 1d, expr: "count_over_time(ALERTS[1d])", exp_samples: [] }
      # One page that does not flap: 121 evaluations in an hour, both ends included.
      - eval_time: 25h20m
        expr: sum by (alertname) (count_over_time(ALERTS{severity="page"}[1h])) >= bool 120
        exp_samples: [{ labels: '{alertname="GoodputFastBurn"}', value: 1 }]
      - { eval_time: 25h35m, expr: ALERTS, exp_samples: [] }
    alert_rule_test:
      - eval_time: 24h20m
        alertname: GoodputFastBurn
        exp_alerts:
          - exp_labels: { severity: page, class: chat, tier: main, metric_prefix: llm }
            exp_annotations:
              summary: "chat (main) is spending its error budget fast. Failing: ttft, completion."
              description: The burn rate is 50.0, where 1 spends exactly the budget. The target is 99% over 28d.
              runbook_url: docs/runbook.md#goodputfastburn

  - name: a total hang pages within 10 minutes while requests keep arriving
    interval: 1m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x140
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+600x120 72000x19
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x120 600+600x19
    promql_expr_test:
      - { eval_time: 2h, expr: "count_over_time(ALERTS[2h])", exp_samples: [] }
      - eval_time: 2h10m
        expr: &firing count by (alertname, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GoodputFastBurn", severity="page"}', value: 1 }
          - { labels: '{alertname="GoodputOutage", severity="page"}', value: 1 }

  - name: a total hang pages within 10 minutes when its eight clients just wait, and goes on paging
    interval: 1m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x240
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+600x120 72000x119
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x120 8x119
      - series: llm_slo_violations_total{class="chat", tier="main", objective="max_gap"}
        values: 0x120 8x119
      - series: llm_requests_in_flight{class="chat"}
        values: 8x240
      - series: llm_longest_silence_seconds{class="chat"}
        values: 0.1x120 60+60x119
    alert_rule_test:
      - eval_time: 2h10m
        alertname: GoodputOutage
        exp_alerts:
          - exp_labels: { severity: page, class: chat, tier: main, metric_prefix: llm }
            exp_annotations:
              summary: "chat has no good requests. Failing: max_gap."
              description: For 2m or more, every request has missed or is still waiting.
              runbook_url: docs/runbook.md#goodputoutage
    promql_expr_test:
      - eval_time: 4h
        expr: *firing
        exp_samples:
          - { labels: '{alertname="GoodputOutage", severity="page"}', value: 1 }
          - { labels: '{alertname="GoodputStreamSilent", severity="ticket"}', value: 1 }

  - name: a process that can no longer be scraped pages within 10 minutes
    interval: 1m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x10 stale
    alert_rule_test:
      - { eval_time: 14m, alertname: GoodputMetricsAbsent, exp_alerts: [] }
      - eval_time: 16m
        alertname: GoodputMetricsAbsent
        exp_alerts:
          - exp_labels: { severity: page, class: chat, metric_prefix: llm }
            exp_annotations:
              summary: chat has no metrics, so no objective can be judged.
              description: No replica has been scraped for 5m.
              runbook_url: docs/runbook.md#goodputmetricsabsent

  - name: one stuck stream among good ones is a ticket
    interval: 1m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x30
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+600x30
      - series: llm_requests_in_flight{class="chat"}
        values: 50x30
      - series: llm_longest_silence_seconds{class="chat", instance="a"}
        values: 0+60x30
    alert_rule_test:
      - { eval_time: 1m, alertname: GoodputStreamSilent, exp_alerts: [] }
      - eval_time: 2m
        alertname: GoodputStreamSilent
        exp_alerts:
          - exp_labels: { severity: ticket, class: chat, instance: a, metric_prefix: llm }
            exp_annotations:
              summary: "chat has a request on a that has been silent for over 1m. Failing: max_gap, or ttft if it has no token yet."
              description: The longest silence is 2m 0s.
              runbook_url: docs/runbook.md#goodputstreamsilent
    promql_expr_test:
      - { eval_time: 30m, expr: 'count_over_time(ALERTS{severity="page"}[30m])', exp_samples: [] }

  - name: a third of the requests excluded is a ticket, and no miss
    interval: 1m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x20
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+400x20
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="excluded"}
        values: 0+200x20
    alert_rule_test:
      - eval_time: 20m
        alertname: GoodputManyExcluded
        exp_alerts:
          - exp_labels: { severity: ticket, class: chat, tier: main, metric_prefix: llm }
            exp_annotations:
              summary: chat excludes over 20% of its requests, so no objective is judged on them.
              description: 33.33% of the last hour's requests were invalid, unreadable or cancelled in time.
              runbook_url: docs/runbook.md#goodputmanyexcluded
    promql_expr_test:
      - eval_time: 20m
        expr: max(class:llm_slo_burn_rate:ratio)
        exp_samples: [{ labels: "{}", value: 0 }]
      - { eval_time: 20m, expr: 'count_over_time(ALERTS{severity="page"}[30m])', exp_samples: [] }

  - name: an hour in which every request is excluded is a page, after a good hour too
    interval: 1m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x130
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+600x60 36000x59 36600+600x9
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="excluded"}
        values: 0x60 600+600x59 36000x9
    alert_rule_test:
      - eval_time: 1h45m
        alertname: GoodputAllExcluded
        exp_alerts:
          - exp_labels: { severity: page, class: chat, tier: main, metric_prefix: llm }
            exp_annotations:
              summary: chat excludes nearly every request, so it may be serving nobody.
              description: 100% of the last half hour's requests were invalid, unreadable or cancelled in time.
              runbook_url: docs/runbook.md#goodputallexcluded
      - { eval_time: 2h3m, alertname: GoodputAllExcluded, exp_alerts: [] }
