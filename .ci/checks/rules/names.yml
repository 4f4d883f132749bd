# Names that mean something to YAML, PromQL, a regular expression, a Go template or printf.
rule_files: [names.rules]
evaluation_interval: 30s
tests:
  - name: each rule matches only its own class and tier
    interval: 1m
    input_series:
      - series: app_slo_requests_total{class="a.*", tier="main", verdict="good"}
        values: 0+100x20
      - series: 'app_slo_requests_total{class="a.*", tier="p99: #1", verdict="good"}'
        values: 0+200x20
      - series: app_slo_requests_total{class="say \"hi\" \\d|x", tier="main", verdict="miss"}
        values: 0+300x20
      - series: app_slo_violations_total{class="say \"hi\" \\d|x", tier="main", objective="ttft"}
        values: 0+300x20
      - series: app_slo_requests_total{class="it's {{ $value }} `é` 100%s", tier="main", verdict="miss"}
        values: 0+400x20
      - series: app_slo_violations_total{class="it's {{ $value }} `é` 100%s", tier="main", objective="completion"}
        values: 0+400x20
      # The names above would match these if they were taken for patterns.
      - series: app_slo_requests_total{class="abc", tier="main", verdict="miss"}
        values: 0+1000x20
      - series: app_slo_requests_total{class="x", tier="main", verdict="good"}
        values: 0+1000x20
    promql_expr_test:
      - eval_time: 10m30s
        expr: sum by (class, tier) (class:app_slo_requests:increase{window="1h"})
        exp_samples:
          - { labels: '{class="a.*", tier="main"}', value: 1000 }
          - { labels: '{class="a.*", tier="p99: #1"}', value: 2000 }
          - { labels: '{class="say \"hi\" \\d|x", tier="main"}', value: 3000 }
          - { labels: '{class="it''s {{ $value }} `é` 100%s", tier="main"}', value: 4000 }
    alert_rule_test:
      - eval_time: 15m
        alertname: GoodputFastBurn
        exp_alerts:
          - exp_labels: { severity: page, class: 'say "hi" \d|x', tier: main, metric_prefix: app }
            exp_annotations:
              summary: 'say "hi" \d|x (main) is spending its error budget fast. Failing: ttft.'
              description: &rate The burn rate is 100.0, where 1 spends exactly the budget. The target is 99% over 28d.
              runbook_url: &link https://wiki.example/{{ops}}#goodputfastburn
          - exp_labels: { severity: page, class: "it's {{ $value }} `é` 100%s", tier: main, metric_prefix: app }
            exp_annotations:
              summary: "it's {{ $value }} `é` 100%s (main) is spending its error budget fast. Failing: completion."
              description: *rate
              runbook_url: *link
