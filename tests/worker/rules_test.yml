rule_files: [../../deploy/prometheus/rules.yml]
tests:
  - name: a quiet day, a busy night and a stalled source
    interval: 1m
    input_series:
      - { series: rainbow_workers, values: 1+0x30 }
      - { series: 'rainbow_lag_messages{source="quiet"}', values: 0+0x30 }
      - { series: 'rainbow_packets_total{source="quiet",status="ok"}', values: 5+0x30 }
      - { series: 'rainbow_rejections_total{source="quiet"}', values: 0+0x30 }
      - { series: 'rainbow_lag_messages{source="busy"}', values: 900+0x30 }
      - { series: 'rainbow_packets_total{source="busy",status="ok"}', values: 0+9000x30 }
      - { series: 'rainbow_rejections_total{source="busy"}', values: 0+1x30 }
      - { series: 'rainbow_lag_messages{source="stuck"}', values: 10+10x30 }
      - { series: 'rainbow_packets_total{source="stuck",status="ok"}', values: 5+0x30 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 20m
        exp_samples:
          - labels: ALERTS{alertname="RainbowStalled",alertstate="firing",severity="critical",source="stuck"}
            value: 1
  - name: a new schema that nobody has, and then no worker
    interval: 1m
    input_series:
      - { series: rainbow_workers, values: 1+0x15 stale }
      - { series: 'rainbow_packets_total{source="rubin",status="ok"}', values: 5+0x15 stale }
      - { series: 'rainbow_rejections_total{source="rubin"}', values: 0+900x15 stale }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: [{ labels: '{alertname="RainbowRejecting"}', value: 1 }]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{alertname="RainbowDown"}', value: 1 }]
  - name: alerts missed before the first scrape, later on, and never
    interval: 1m
    input_series:
      - { series: rainbow_workers, values: 1+0x200 }
      - { series: 'rainbow_missed_alerts_total{source="at once"}', values: 30+0x200 }
      - { series: 'rainbow_missed_alerts_total{source="later"}', values: 0+0x100 7+0x100 }
      - { series: 'rainbow_missed_alerts_total{source="never"}', values: 0+0x200 }
    promql_expr_test:
      - expr: count by (alertname, source) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="RainbowMissedAlerts",source="at once"}', value: 1 }]
      - expr: count by (alertname, source) (ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples: [{ labels: '{alertname="RainbowMissedAlerts",source="later"}', value: 1 }]
      - expr: ALERTS
        eval_time: 190m
        exp_samples: []
  - name: private alerts that get through, and others that are withheld
    interval: 1m
    input_series:
      - { series: rainbow_workers, values: 1+0x30 }
      - { series: 'rainbow_lag_messages{source="sent"}', values: 900+0x30 }
      - { series: 'rainbow_private_total{source="sent",kind="packet"}', values: 0+90x30 }
      - { series: 'rainbow_private_total{source="sent",kind="rejection"}', values: 0+0x30 }
      - { series: 'rainbow_lag_messages{source="kept"}', values: 900+0x30 }
      - { series: 'rainbow_withheld_total{source="kept",kind="packet"}', values: 0+90x30 }
    promql_expr_test:
      - expr: count by (alertname, source) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="RainbowWithholding",source="kept"}', value: 1 }]
