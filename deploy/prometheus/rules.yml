# No rule fires on silence alone: the surveys send nothing by day, or under cloud.
groups:
  - name: rainbow-broker
    rules:
      - alert: RainbowDown
        expr: absent(rainbow_workers > 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker is running. The last line of its log says why.

      - alert: RainbowOutage
        expr: max by (service) (rainbow_outage) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Workers are waiting for {{ $labels.service }}."

      - alert: RainbowStalled
        expr: >-
          max by (source) (rainbow_lag_messages) > 0
          unless sum by (source) (increase(rainbow_packets_total[5m])) > 0
          unless sum by (source) (increase(rainbow_rejections_total[5m])) > 0
          unless sum by (source) (increase(rainbow_private_total[5m])) > 0
          unless sum by (source) (increase(rainbow_withheld_total[5m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Alerts of {{ $labels.source }} are waiting, and none is getting through."

      - alert: RainbowBehind
        expr: max by (source) (rainbow_lag_messages) > 100000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over 100,000 alerts of {{ $labels.source }} are waiting. Add workers."

      # A worker can count them as it starts, before the first scrape, which increase() would miss.
      - alert: RainbowMissedAlerts
        expr: >-
          sum by (source) (
            (rainbow_missed_alerts_total unless rainbow_missed_alerts_total offset 1h)
            or increase(rainbow_missed_alerts_total[1h])
          ) > 0
        labels: { severity: critical }
        annotations:
          summary: "Alerts of {{ $labels.source }} were removed before they were read."

      - alert: RainbowRejecting
        expr: >-
          sum by (source) (rate(rainbow_rejections_total[10m]))
          > 0.01 * sum by (source) (rate(rainbow_packets_total[10m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of {{ $labels.source }} is rejected. Mend the cause, then run retry."

      - alert: RainbowWithholding
        expr: sum by (source) (increase(rainbow_withheld_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Messages of {{ $labels.source }} may be private, and have no topic to go to."

      - alert: RainbowPrivateRejections
        expr: sum by (source) (increase(rainbow_private_total{kind="rejection"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Rejected messages of {{ $labels.source }} went to the private topic."

      - alert: RainbowFitsFailing
        expr: >-
          sum by (source) (rate(rainbow_packets_total{status="failed"}[30m]))
          > 0.05 * sum by (source) (rate(rainbow_packets_total[30m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of the fits of {{ $labels.source }} fail."

      - alert: RainbowFilterRaising
        expr: sum by (topic) (increase(rainbow_filter_errors_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "The filter of {{ $labels.topic }} raises errors, so that topic misses packets."
