rule_files: [loose.rules]
evaluation_interval: 30s
tests:
  - name: at a target of 90%, where no burn rate reaches 14.4, missing 95% pages within the hour
    interval: 1m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.9x420
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+600x360 216030+30x59
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x360 570+570x59
    promql_expr_test:
      - { eval_time: 6h, expr: "count_over_time(ALERTS[6h])", exp_samples: [] }
      - eval_time: 6h50m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="GoodputFastBurn"}', value: 1 }]
