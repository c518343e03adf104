# These expect one scrape job for each deployment, with a name that starts with "trailcast".
#
# A shard's counters cover its whole life and move with it from worker to worker. `rate` treats the series of a new
# owner as a new one, so a rebalance shows no false burst.
groups:
  - name: trailcast
    rules:
      - alert: TrailcastNoWorker
        expr: absent(trailcast_status{status="working"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is working, so nothing is predicted.

      - alert: TrailcastWorkerDown
        expr: up{job=~"trailcast.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its last log line says why it exited."

      - alert: TrailcastWorkerStalled
        expr: trailcast_status{status="stalled"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} makes no progress with Kafka."

      - alert: TrailcastWorkerNotReady
        expr: sum by (job, instance) (trailcast_status{status=~"starting|recovering"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has been starting or recovering for 15 minutes."

      - alert: TrailcastRebuilding
        expr: increase(trailcast_rebuilds_total[30m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps rebuilding its state. Look for pauses or an unsteady broker."

      - alert: TrailcastRefitsFailing
        expr: increase(trailcast_model_failed_refits[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to refit a model. Its log says which, and why."

      - alert: TrailcastFallingBehind
        expr: >-
          sum by (job) (trailcast_lag_records) > 10000
          and sum by (job) (trailcast_lag_records) > 60 * sum by (job) (rate(trailcast_predictions_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than a minute of work is waiting. Add workers, up to the number of shards.

      - alert: TrailcastManyRejected
        expr: >-
          sum by (job) (rate(trailcast_rejected_total[10m]))
          > 0.05 * sum by (job) (rate(trailcast_predictions_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one record is rejected for every 20 events. See `trailcast tail rejected`.

      - alert: TrailcastManyLate
        expr: >-
          sum by (job) (rate(trailcast_late_events_total[10m]))
          > 0.05 * sum by (job) (rate(trailcast_predictions_total[10m]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of events are too late to learn from. Key them by visitor, or raise worker.idle_limit_ms.

      - alert: TrailcastNoEvents
        expr: sum by (job) (rate(trailcast_predictions_total[15m])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nothing has been predicted for 30 minutes. Check the tracker and kafka.inputs.

      - alert: TrailcastBelowBaseline
        expr: trailcast_model_recent_top1 < 0.9 * trailcast_model_recent_first_order_top1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} predicts worse than first-order counts would."
