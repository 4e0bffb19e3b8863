# Prometheus alerts for a ledger that is scraped as the job `settlement`. Fit the limits to your work.
groups:
  - name: settlement
    rules:
      - alert: ResultsUndelivered
        expr: settlement_oldest_undelivered_seconds > 600
        for: 5m
        annotations:
          summary: A result of {{ $labels.target }} has waited {{ $value | humanizeDuration }} for its agent
          action: settlement doctor
      - alert: WorkNotEnding
        expr: settlement_oldest_running_seconds > 3600
        for: 5m
        annotations:
          summary: Work for {{ $labels.target }} has had no result for {{ $value | humanizeDuration }}
          action: settlement tasks --state running --until 1h
      - alert: BacklogGrowing
        expr: >
          sum by (target) (settlement_backlog) > 1000
          and sum by (target) (delta(settlement_backlog[15m])) > 0
        for: 15m
        annotations:
          summary: "{{ $labels.target }} has {{ $value }} unsettled invocations, and is falling behind"
          action: settlement doctor
      - alert: WorkFailing
        expr: >
          sum by (target) (rate(settlement_results_total{outcome!~"succeeded|cancelled"}[15m]))
          / sum by (target) (rate(settlement_results_total[15m])) > 0.1
        for: 10m
        annotations:
          summary: "{{ $value | humanizePercentage }} of the work for {{ $labels.target }} fails"
          action: settlement retry --since 1h --dry-run
      - alert: DeliverySlow
        expr: >
          histogram_quantile(0.99, sum by (target, le) (rate(settlement_delivery_seconds_bucket[15m])))
          > 60
        for: 15m
        annotations:
          summary: Results of {{ $labels.target }} take up to {{ $value | humanizeDuration }} to be delivered
          action: settlement agents --state due
      - alert: AgentsStalled
        expr: settlement_agents{state="stalled"} > 0
        annotations:
          summary: "{{ $value }} agents get no more turns, after five bad ones in a row"
          action: settlement agents --state stalled
      - alert: LedgerNotScraped
        expr: absent(up{job="settlement"} == 1)
        for: 5m
        annotations:
          summary: The exporter is down, or cannot read the ledger
          action: settlement metrics
