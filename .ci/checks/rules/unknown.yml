# Requests that cannot be judged, and the class that has no series until it is used.
rule_files: [chat.rules]
evaluation_interval: 30s
tests:
  - name: 6% unjudged is a ticket, and is in neither the attainment nor the goodput
    interval: 1m
    input_series:
      - &alive
        series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x30
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+1122x30
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0+6x30
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="unjudged"}
        values: 0+72x30
    alert_rule_test:
      - { eval_time: 15m, alertname: GoodputManyUnjudged, exp_alerts: [] }
      - eval_time: 20m
        alertname: GoodputManyUnjudged
        exp_alerts:
          - exp_labels: { severity: ticket, class: chat, tier: main, metric_prefix: llm }
            exp_annotations:
              summary: chat (main) cannot judge over 5% of its requests, so its attainment leaves them out.
              description: 6% of the last hour's requests lacked the data for a limit.
              runbook_url: docs/runbook.md#goodputmanyunjudged
    promql_expr_test:
      - eval_time: 20m
        expr: round(1128 * sum(class:llm_slo_attainment:ratio{window="1h"}), 0.01)
        exp_samples: [{ labels: "{}", value: 1122 }]
      - eval_time: 20m
        expr: round(60 * sum(class:llm_goodput_requests:rate5m))
        exp_samples: [{ labels: "{}", value: 1122 }]

  - name: 4% unjudged is no alert, and nor is a service that has no embeddings
    interval: 1m
    input_series:
      - *alive
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+96x30
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="unjudged"}
        values: 0+4x30
    promql_expr_test:
      - { eval_time: 30m, expr: &ever "group by (alertname, class) (count_over_time(ALERTS[1h]))", exp_samples: [] }

  - name: with every request unjudged the attainment is unknown, and a stuck one is no outage
    interval: 1m
    input_series:
      - *alive
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0x30
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x30
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="unjudged"}
        values: 0+100x30
      - { series: 'llm_requests_in_flight{class="chat"}', values: 10x30 }
      - { series: 'llm_longest_silence_seconds{class="chat"}', values: 0+60x30 }
    promql_expr_test:
      - { eval_time: 30m, expr: "class:llm_slo_attainment:ratio", exp_samples: [] }
      - eval_time: 30m
        expr: *ever
        exp_samples:
          - { labels: '{alertname="GoodputManyUnjudged", class="chat"}', value: 1 }
          - { labels: '{alertname="GoodputStreamSilent", class="chat"}', value: 1 }

  - name: embeddings count from the first, page when half fail, and are not missed after a restart
    interval: 1m
    input_series:
      - *alive
      - series: llm_slo_target_ratio{class="embedding", tier="main"}
        values: _ _ 0.99x19 stale
      - series: llm_slo_requests_total{class="embedding", tier="main", verdict="good"}
        values: _ _ 50+50x19 stale
      - series: llm_slo_requests_total{class="embedding", tier="main", verdict="miss"}
        values: _ _ 50+50x19 stale
    promql_expr_test:
      - eval_time: 30m
        expr: sum(class:llm_slo_requests:increase{class="embedding", window="1h"})
        exp_samples: [{ labels: "{}", value: 2000 }]
      - eval_time: 30m
        expr: *ever
        exp_samples: [{ labels: '{alertname="GoodputFastBurn", class="embedding"}', value: 1 }]
