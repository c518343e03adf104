# For `promtool test rules`.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: a healthy deployment is quiet, even when a shard moves
    interval: 1m
    input_series:
      - {series: 'up{job="trailcast", instance="a"}', values: 1x90}
      - {series: 'trailcast_status{job="trailcast", instance="a", status="working"}', values: 1x90}
      - {series: 'trailcast_status{job="trailcast", instance="a", status="stalled"}', values: 0+0x90}
      - {series: 'trailcast_status{job="trailcast", instance="a", status="recovering"}', values: 0+0x90}
      - {series: 'trailcast_rebuilds_total{job="trailcast", instance="a"}', values: 1x30 2x60}
      - {series: 'trailcast_lag_records{job="trailcast", instance="a", shard="0"}', values: 20000x90}
      - {series: 'trailcast_predictions_total{job="trailcast", instance="a", shard="0"}', values: 0+60000x30 stale}
      - {series: 'trailcast_predictions_total{job="trailcast", instance="b", shard="0"}', values: _x31 1860000+60000x60}
      - {series: 'trailcast_rejected_total{job="trailcast", instance="b", shard="0"}', values: _x31 900000+10x60}
      - {series: 'trailcast_late_events_total{job="trailcast", instance="b", shard="0"}', values: _x31 900000+10x60}
      - {series: 'trailcast_model_recent_top1{job="trailcast", instance="a"}', values: 0.3x90}
      - {series: 'trailcast_model_recent_first_order_top1{job="trailcast", instance="a"}', values: 0.25x90}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: every alert fires when all goes wrong
    interval: 1m
    input_series:
      - {series: 'up{job="trailcast", instance="c"}', values: 0+0x90}
      - {series: 'trailcast_status{job="trailcast", instance="a", status="working"}', values: 0+0x90}
      - {series: 'trailcast_status{job="trailcast", instance="a", status="stalled"}', values: 1x90}
      - {series: 'trailcast_status{job="trailcast", instance="b", status="recovering"}', values: 1x90}
      - {series: 'trailcast_rebuilds_total{job="trailcast", instance="b"}', values: 0+1x90}
      - {series: 'trailcast_lag_records{job="trailcast", instance="a", shard="0"}', values: 20000x90}
      - {series: 'trailcast_predictions_total{job="trailcast", instance="a", shard="0"}', values: 5x90}
      - {series: 'trailcast_rejected_total{job="trailcast", instance="a", shard="0"}', values: 0+10x90}
      - {series: 'trailcast_late_events_total{job="trailcast", instance="a", shard="0"}', values: 0+10x90}
      - {series: 'trailcast_model_recent_top1{job="trailcast", instance="a"}', values: 0.1x90}
      - {series: 'trailcast_model_recent_first_order_top1{job="trailcast", instance="a"}', values: 0.25x90}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 90m
        exp_samples: [{value: 10}]
