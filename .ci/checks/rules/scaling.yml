# Each case is a fleet of its own.
rule_files: [fleets.rules]
evaluation_interval: 30s
tests:
  - name: the replicas that a fleet needs
    interval: 30s
    input_series:
      # The capacity is known: (2.7 + 0.45) ÷ 0.9.
      - { series: 'llm_demand_ratio{job="api", zone="eu-1", namespace="known", instance="a"}', values: 2.7x20 }
      - { series: 'llm_cautious_demand_ratio{job="api", zone="eu-1", namespace="known", instance="a"}', values: 2.7x20 }
      - { series: 'llm_demand_ratio{job="api", zone="eu-1", namespace="known", instance="b"}', values: 0.45x20 }
      - { series: 'llm_cautious_demand_ratio{job="api", zone="eu-1", namespace="known", instance="b"}', values: 0.45x20 }
      - { series: 'up{job="api", zone="eu-1", namespace="known", instance="a"}', values: 1x20 }
      # It is only a ceiling, so what has held decides, up to a doubling.
      - { series: 'llm_demand_ratio{job="api", zone="eu-1", namespace="ceiling", instance="a"}', values: 0.2x20 }
      - { series: 'llm_cautious_demand_ratio{job="api", zone="eu-1", namespace="ceiling", instance="a"}', values: 0.75x20 }
      - { series: 'llm_demand_ratio{job="api", zone="eu-1", namespace="ceiling", instance="b"}', values: 0.3x20 }
      - { series: 'llm_cautious_demand_ratio{job="api", zone="eu-1", namespace="ceiling", instance="b"}', values: 40x20 }
      # There is no estimate, and yet the fleet can shrink.
      - { series: 'llm_demand_ratio{job="api", zone="eu-1", namespace="light", instance="a"}', values: &unknown NaN NaN NaN NaN NaN NaN }
      - { series: 'llm_cautious_demand_ratio{job="api", zone="eu-1", namespace="light", instance="a"}', values: 0.25x20 }
      - { series: 'llm_demand_ratio{job="api", zone="eu-1", namespace="light", instance="b"}', values: 0x20 }
      - { series: 'llm_cautious_demand_ratio{job="api", zone="eu-1", namespace="light", instance="b"}', values: 0x20 }
      # One replica hangs, and one is too new to have held anything.
      - { series: 'llm_demand_ratio{job="api", zone="eu-1", namespace="unknown", instance="a"}', values: *unknown }
      - { series: 'llm_cautious_demand_ratio{job="api", zone="eu-1", namespace="unknown", instance="a"}', values: *unknown }
      - { series: 'llm_demand_ratio{job="api", zone="eu-1", namespace="unknown", instance="b"}', values: 0.1x20 }
      - { series: 'llm_cautious_demand_ratio{job="api", zone="eu-1", namespace="unknown", instance="b"}', values: *unknown }
      # One cannot be scraped, one was scaled away, and one has not started yet.
      - { series: 'llm_cautious_demand_ratio{job="api", zone="eu-1", namespace="lost", instance="a"}', values: 0.5 0.5 stale }
      - { series: 'up{job="api", zone="eu-1", namespace="lost", instance="a"}', values: 1 1 0x18 }
      - { series: 'llm_cautious_demand_ratio{job="api", zone="eu-1", namespace="lost", instance="b"}', values: 0.5 0.5 stale }
      - { series: 'up{job="api", zone="eu-1", namespace="lost", instance="b"}', values: 1 1 stale }
      - { series: 'up{job="api", zone="eu-1", namespace="lost", instance="c"}', values: 0x20 }
      # The selector leaves this one out.
      - { series: 'llm_cautious_demand_ratio{job="api", zone="us-1", namespace="known", instance="c"}', values: 1x20 }
    promql_expr_test:
      - eval_time: 2m
        expr: round(100 * sum by (namespace) (fleet:llm_replicas:needed))
        exp_samples:
          - { labels: '{namespace="known"}', value: 350 }
          - { labels: '{namespace="ceiling"}', value: 275 }
          - { labels: '{namespace="light"}', value: 25 }
          - { labels: '{namespace="unknown"}', value: 200 }
          - { labels: '{namespace="lost"}', value: 100 }
