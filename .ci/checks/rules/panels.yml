# The dashboard on a fleet in trouble. Each `expr` names a query, by its panel and its legend.
rule_files: []
tests:
  - name: a is well, b is stalled but being tried again, c is down, d was scaled away, e is stalled
    interval: 15s
    input_series:
      - { series: 'llm_progress_state{job="api", instance="a"}', values: 1x40 }
      - { series: 'llm_progress_state{job="api", instance="b"}', values: 2x39 0 }
      - { series: 'llm_progress_state{job="api", instance="c"}', values: 1x20 stale }
      - { series: 'llm_progress_state{job="api", instance="d"}', values: 1x20 stale }
      - { series: 'llm_progress_state{job="api", instance="e"}', values: 2x40 }
      - { series: 'up{job="api", instance="c"}', values: 1x20 0x19 }
      - { series: 'up{job="api", instance="d"}', values: 1x20 stale }
      - { series: 'up{job="other", instance="f"}', values: 0x40 }
      - { series: 'llm_longest_silence_seconds{class="chat", job="api", instance="a"}', values: 90x40 }
      - { series: 'llm_longest_silence_seconds{class="chat", job="api", instance="e"}', values: 45x40 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="a", verdict="good"}', values: 0+15x40 }
      - { series: 'llm_slo_requests_total{class="chat", tier="main", instance="e", verdict="miss"}', values: 0+15x40 }
    promql_expr_test:
      - eval_time: 10m
        expr: "Replicas: state"
        exp_samples:
          - { labels: '{instance="a"}', value: 1 }
          - { labels: '{instance="b"}', value: 2 }
          - { labels: '{instance="c"}', value: 4 }
          - { labels: '{instance="e"}', value: 2 }
      - eval_time: 10m
        expr: "Replicas: attainment"
        exp_samples:
          - { labels: '{instance="a"}', value: 1 }
          - { labels: '{instance="e"}', value: 0 }
      - eval_time: 10m
        expr: "Time to first token: hanging on a stalled replica"
        exp_samples: [{ labels: "{}", value: 45 }]
