# Histories of days, so the rules are evaluated less often.
rule_files: [chat.rules]
evaluation_interval: 2m
tests:
  - name: after a healthy day, a leak of 4% makes a ticket within a day and never a page
    interval: 2m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x1440
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+1000x720 720960+960x719
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0x720 40+40x719
      - series: llm_slo_violations_total{class="chat", tier="main", objective="tpot"}
        values: 0x720 40+40x719
    promql_expr_test:
      # 10% of the budget is gone after 16.8 hours.
      - { eval_time: 40h, expr: "count_over_time(ALERTS[2d])", exp_samples: [] }
      - eval_time: 41h
        expr: &ever group by (alertname, severity) (count_over_time(ALERTS[4d]))
        exp_samples: &ticket [{ labels: '{alertname="GoodputSlowBurn", severity="ticket"}', value: 1 }]
      - { eval_time: 2d, expr: *ever, exp_samples: *ticket }

  - name: a leak of 1.2% on a new Prometheus makes a ticket only once it has cost 10% of the budget
    interval: 2m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x1740
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+988x1740
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0+12x1740
    promql_expr_test:
      - { eval_time: 55h, expr: *ever, exp_samples: [] }
      - { eval_time: 57h, expr: *ever, exp_samples: *ticket }
      - eval_time: 56h
        expr: round(100 * sum(class:llm_slo_budget_remaining:ratio))
        exp_samples: [{ labels: "{}", value: 90 }]

  - name: half of all requests missing leaves under 10% of the budget after 12.1 hours
    interval: 2m
    input_series:
      - series: llm_slo_target_ratio{class="chat", tier="main"}
        values: 0.99x450
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+500x450
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0+500x450
      - series: llm_slo_violations_total{class="chat", tier="main", objective="ttft"}
        values: 0+500x450
    alert_rule_test:
      - { eval_time: 12h, alertname: GoodputBudgetLow, exp_alerts: [] }
      - eval_time: 14h
        alertname: GoodputBudgetLow
        exp_alerts:
          - exp_labels: { severity: ticket, class: chat, tier: main, metric_prefix: llm }
            exp_annotations:
              summary: "chat (main) has under 10% of its error budget left. Failing: ttft."
              description: -4.229% is left. The target is 99% over 28d.
              runbook_url: docs/runbook.md#goodputbudgetlow
    promql_expr_test:
      # The runbook's query for a deploy freeze.
      - eval_time: 12h
        expr: &freeze count(class:llm_slo_budget_remaining:ratio < 0.1 or absent(class:llm_slo_budget_remaining:ratio))
        exp_samples: []
      - { eval_time: 12h10m, expr: *freeze, exp_samples: &frozen [{ labels: "{}", value: 1 }] }

  - name: deploys are frozen while the budget is unknown
    promql_expr_test:
      - { eval_time: 10m, expr: *freeze, exp_samples: *frozen }
