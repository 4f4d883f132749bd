# --selector 'job="api",zone=~"eu-.*"' --group-by namespace
rule_files: [fleets.rules]
evaluation_interval: 30s
tests:
  - name: only the selected series count, and each namespace alerts for itself
    interval: 1m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main", job="api", zone="eu-1", namespace="red"}
        values: 0.99x30
      - series: llm_slo_requests_total{class="chat", tier="main", job="api", zone="eu-1", namespace="red", verdict="good"}
        values: 0+100x30
      - series: llm_slo_requests_total{class="chat", tier="main", job="api", zone="eu-2", namespace="red", verdict="miss"}
        values: 0+300x30
      - series: llm_slo_violations_total{class="chat", tier="main", job="api", zone="eu-2", namespace="red", objective="ttft"}
        values: 0+300x30
      - series: llm_slo_target_ratio{class="chat", tier="main", job="api", zone="eu-1", namespace="blue"}
        values: 0.99x20 stale
      - series: llm_slo_requests_total{class="chat", tier="main", job="api", zone="eu-1", namespace="blue", verdict="good"}
        values: 0+900x20 stale
      - series: llm_slo_violations_total{class="chat", tier="main", job="api", zone="eu-1", namespace="blue", objective="tpot"}
        values: 0+1x20 stale
      - series: llm_slo_requests_total{class="chat", tier="main", job="api", zone="us-1", namespace="blue", verdict="miss"}
        values: 0+900x30
      - series: llm_slo_requests_total{class="chat", tier="main", job="web", zone="eu-1", namespace="blue", verdict="miss"}
        values: 0+900x30
    promql_expr_test:
      - eval_time: 20m
        expr: 1 * class:llm_slo_attainment:ratio{window="1h"}
        exp_samples:
          - { labels: '{class="chat", tier="main", job="api", namespace="red", window="1h"}', value: 0.25 }
          - { labels: '{class="chat", tier="main", job="api", namespace="blue", window="1h"}', value: 1 }
      - eval_time: 27m
        expr: count by (job, namespace) (ALERTS{alertname="GoodputMetricsAbsent", alertstate="firing"})
        exp_samples: [{ labels: '{job="api", namespace="blue"}', value: 1 }]
    alert_rule_test:
      - eval_time: 20m
        alertname: GoodputFastBurn
        exp_alerts:
          - exp_labels: { severity: page, class: chat, tier: main, metric_prefix: llm, job: api, namespace: red }
            exp_annotations:
              summary: "chat (main) is spending its error budget fast. Failing: ttft."
              description: The burn rate is 75.0, where 1 spends exactly the budget. The target is 99% over 28d.
              runbook_url: docs/runbook.md#goodputfastburn
