# --by tenant
rule_files: [labels.rules]
evaluation_interval: 30s
tests:
  - name: on the smaller page, which has no counter at zero, a process's very first requests count
    interval: 15s
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main", instance="a"}
        values: 0.99x20
      - series: llm_slo_requests_total{class="chat", tier="main", instance="a", model="m", tenant="new", verdict="miss"}
        values: _x8 40 41 42x10
      # This one was first scraped with a past, which does not count.
      - series: llm_slo_target_ratio{class="chat", tier="main", instance="b"}
        values: _x8 0.99x12
      - series: llm_slo_requests_total{class="chat", tier="main", instance="b", model="m", tenant="old", verdict="miss"}
        values: _x8 9000x12
    promql_expr_test:
      - eval_time: 5m
        expr: sum(class:llm_slo_requests:increase{window="28d"})
        exp_samples: [{ labels: "{}", value: 42 }]

  - name: a new tenant's first requests count, in a process that was known
    interval: 15s
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", model="m", tenant="unknown", verdict="good"}
        values: 0x20
      - series: llm_slo_requests_total{class="chat", tier="main", model="m", tenant="new", verdict="miss"}
        values: _x8 40 41 42x10
    promql_expr_test:
      - eval_time: 5m
        expr: sum(class:llm_slo_requests:increase{window="28d"})
        exp_samples: [{ labels: '{}', value: 42 }]
      - eval_time: 5m
        expr: sum(class_tenant:llm_slo_requests:increase{window="28d", tenant="new"})
        exp_samples: [{ labels: '{}', value: 42 }]

  - name: a small tenant's trouble pages for that tenant, although the class is well
    interval: 1m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x20
      - series: llm_slo_requests_total{class="chat", tier="main", tenant="large", verdict="good"}
        values: 0+60000x20
      - series: llm_slo_requests_total{class="chat", tier="main", tenant="small", verdict="miss"}
        values: 0+60x20
      - series: llm_slo_requests_total{class="chat", tier="main", tenant="thin", verdict="miss"}
        values: 0x10 1 2 3x7
      - series: llm_slo_violations_total{class="chat", tier="main", tenant="small", objective="ttfa"}
        values: 0+60x20
      - series: llm_slo_violations_total{class="chat", tier="main", tenant="large", objective="reader_wait"}
        values: 0+9x20
    promql_expr_test:
      - eval_time: 20m
        expr: count by (alertname, tenant) (ALERTS)
        exp_samples:
          - { labels: '{alertname="GoodputFastBurn", tenant="small"}', value: 1 }
          - { labels: '{alertname="GoodputOutage", tenant="small"}', value: 1 }
    alert_rule_test:
      - eval_time: 3m
        alertname: GoodputOutage
        exp_alerts:
          - exp_labels: { severity: page, class: chat, tier: main, tenant: small, metric_prefix: llm }
            exp_annotations:
              summary: 'chat for tenant "small" has no good requests. Failing: ttfa.'
              description: For 2m or more, every request has missed or is still waiting.
              runbook_url: docs/runbook.md#goodputoutage
