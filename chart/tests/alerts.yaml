# For `promtool test rules`, which scripts/check-alerts runs. Each case lists all the alerts that fire at a time, so it
# also shows that no other does.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy release raises nothing, whatever another one does
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1x60
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="b"}'
        values: 0x60
      - series: 'headroom_unasked_pins_total{job="headroom", namespace="storage", pod="a"}'
        values: 3x60
      - series: 'headroom_driver_classes{job="headroom", namespace="storage", driver="used"}'
        values: 1x60
      - series: 'headroom_driver_classes{job="headroom", namespace="storage", driver="unused"}'
        values: 0x60
      - series: 'headroom_thin_pool_data_used_ratio{job="headroom", namespace="storage", pool="p", node="n"}'
        values: 0.84x60
      - series: 'headroom_certificate_expiry_timestamp_seconds{job="headroom", namespace="storage", pod="a"}'
        values: 1300000x60
      - series: 'headroom_stuck_resizes{job="headroom", namespace="other"}'
        values: 1x60
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples: []

  - name: a handover passes, and a lasting lack of a leader does not
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1 0 1 1 1 0x10
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="HeadroomHasNoLeader"}', value: 1}

  - name: watches
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1x60
      - series: 'headroom_watcher_synced{job="headroom", namespace="storage", pod="a", kind="nodes"}'
        values: 1 1 0x20
      - series: 'headroom_watcher_staleness_seconds{job="headroom", namespace="storage", pod="a", kind="nodes"}'
        values: 0 0 60+60x20
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="HeadroomStale"}', value: 1}
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="HeadroomNotSynced"}', value: 1}
          - {labels: '{alertname="HeadroomStale"}', value: 1}

  - name: one unasked pin is told for half an hour, and a restart is none
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1x60
      - series: 'headroom_unasked_pins_total{job="headroom", namespace="storage", pod="a"}'
        values: 0x4 1x40 0x15
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="HeadroomIsNotAsked"}', value: 1}
      - expr: *firing
        eval_time: 40m
        exp_samples: []
      - expr: *firing
        eval_time: 50m
        exp_samples: []

  - name: no driver has a class
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1x60
      - series: 'headroom_driver_classes{job="headroom", namespace="storage", driver="topolvm"}'
        values: 0x30
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="HeadroomManagesNothing"}', value: 1}

  - name: pins go on missing the guard
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1x60
      - series: 'headroom_unguarded_pins_total{job="headroom", namespace="storage", pod="a"}'
        values: 0+1x30
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="HeadroomGuardIsSkipped"}', value: 1}

  - name: requests go on being shed
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1x60
      - series: 'headroom_mailbox_rejections_total{job="headroom", namespace="storage", pod="a"}'
        values: 0+5x30
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="HeadroomOverloaded"}', value: 1}

  - name: an object cannot be read
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1x60
      - series: 'headroom_unreadable_objects_total{job="headroom", namespace="storage", pod="a", kind="nodes"}'
        values: 0 0 1x50
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="HeadroomUnreadableObjects"}', value: 1}
      - expr: *firing
        eval_time: 40m
        exp_samples: []

  - name: a pool fills up
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1x60
      - series: 'headroom_pool_bytes{job="headroom", namespace="storage", pool="p", node="n", part="total"}'
        values: 100x40
      - series: 'headroom_pool_bytes{job="headroom", namespace="storage", pool="p", node="n", part="available"}'
        values: 10x19 9x20
    promql_expr_test:
      - expr: *firing
        eval_time: 19m
        exp_samples: []
      - expr: *firing
        eval_time: 36m
        exp_samples:
          - {labels: '{alertname="HeadroomPoolAlmostFull"}', value: 1}

  - name: waits, each by its own state
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1x60
      - series: 'headroom_longest_wait_seconds{job="headroom", namespace="storage", pod="a", state="refused"}'
        values: 0+60x20 0x40
      - series: 'headroom_longest_wait_seconds{job="headroom", namespace="storage", pod="a", state="pinned"}'
        values: 0x9 0+60x20 0x30
      - series: 'headroom_longest_wait_seconds{job="headroom", namespace="storage", pod="a", state="growing"}'
        values: 0x19 0+60x20 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="HeadroomPodIsRefused"}', value: 1}
      - expr: *firing
        eval_time: 26m
        exp_samples:
          - {labels: '{alertname="HeadroomPinIsStuck"}', value: 1}
      - expr: *firing
        eval_time: 36m
        exp_samples:
          - {labels: '{alertname="HeadroomResizeIsSlow"}', value: 1}
      - expr: *firing
        eval_time: 45m
        exp_samples: []

  - name: a resize is stuck, as both replicas say
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1x60
      - series: 'headroom_stuck_resizes{job="headroom", namespace="storage", pod="a"}'
        values: 1x30
      - series: 'headroom_stuck_resizes{job="headroom", namespace="storage", pod="b"}'
        values: 1x30
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="HeadroomResizeIsStuck"}', value: 1}

  - name: a thin pool's data and then its metadata fill up
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1x60
      - series: 'headroom_thin_pool_data_used_ratio{job="headroom", namespace="storage", pod="a", pool="p", node="n"}'
        values: 0.85x30
      - series: 'headroom_thin_pool_data_used_ratio{job="headroom", namespace="storage", pod="b", pool="p", node="n"}'
        values: 0.85x30
      - series: 'headroom_agent_thin_pool_metadata_used_ratio{job="storage/headroom-agent", node="n", vg="v", pool="p"}'
        values: 0.69x9 0.7x20
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="HeadroomThinPoolDataAlmostFull"}', value: 1}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="HeadroomThinPoolDataAlmostFull"}', value: 1}
          - {labels: '{alertname="HeadroomThinPoolMetadataAlmostFull"}', value: 1}

  - name: a certificate has 14 days left after ten minutes
    interval: 1m
    input_series:
      - series: 'headroom_leader{job="headroom", namespace="storage", pod="a"}'
        values: 1x60
      - series: 'headroom_certificate_expiry_timestamp_seconds{job="headroom", namespace="storage", pod="a"}'
        values: 1210200x40
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HeadroomCertificateEndsSoon"}', value: 1}

  - name: a text has its figure
    interval: 1m
    input_series:
      - series: 'headroom_longest_wait_seconds{job="headroom", namespace="storage", state="refused"}'
        values: 1200x5
    alert_rule_test:
      - alertname: HeadroomPodIsRefused
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A pod has found no room for 20m 0s
              description: Run `headroom explain -A` to see which, and what would make it fit.
