# A history of weeks, so the rules are evaluated as seldom as they can be.
rule_files: [chat.rules]
evaluation_interval: 4m
tests:
  - name: a steady burn of 1.5 overspends the budget, though only 15 of its 28 days are kept
    interval: 4m
    input_series:
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="good"}
        values: 0+985x5400
      - series: llm_slo_requests_total{class="chat", tier="main", verdict="miss"}
        values: 0+15x5400
    promql_expr_test:
      # In the first week, only what was seen is spent.
      - eval_time: 6d
        expr: &left round(100 * sum(class:llm_slo_budget_remaining:ratio))
        exp_samples: [{ labels: "{}", value: 68 }]
      - { eval_time: 7d1h, expr: *left, exp_samples: &overspent [{ labels: "{}", value: -50 }] }
      - { eval_time: 15d, expr: *left, exp_samples: *overspent }
