# Prometheus alert rules for Spillway. The thresholds are starting points: copy the file and tune them.
groups:
  - name: spillway
    rules:
      - alert: SpillwayRefusingMany
        # The second condition keeps a few refusals on a quiet limiter from firing it.
        expr: |
          sum by (job, limiter) (rate(spillway_requests_total{outcome=~"rejected|banned|cached|degraded"}[5m]))
            / sum by (job, limiter) (rate(spillway_requests_total[5m])) > 0.05
          and sum by (job, limiter) (rate(spillway_requests_total[5m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.limiter }} refuses {{ $value | humanizePercentage }} of its requests'
          description: A limit is too tight, or a client is misbehaving. spillway_limit_requests_total shows which limit.

      - alert: SpillwayQueueSlow
        expr: |
          histogram_quantile(0.95, sum by (job, limiter, le) (rate(spillway_queue_wait_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'One in twenty waiters of {{ $labels.limiter }} waits {{ $value | humanizeDuration }} or more'
          description: Demand has stayed above the rate, which a queue cannot absorb. Raise the rate or lower maxWait.

      - alert: SpillwayStoreDown
        expr: max by (job, limiter) (spillway_store_down) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'The store of {{ $labels.limiter }} is in an outage'
          description: The store's onError policy is deciding, so limits are not shared between processes.

      - alert: SpillwayStoreFlapping
        expr: max by (job, limiter) (increase(spillway_store_errors_total[15m])) > 3
        labels:
          severity: warning
        annotations:
          summary: 'The store of {{ $labels.limiter }} keeps failing'
          description: Its failures may be too short for a scrape to see. Compare its latency with its timeout.
