# The chart replaces the words in capitals: the labels of the release's service and of its agents, and how many seconds
# before a certificate's end to warn. scripts/check-alerts tests the rules.
groups:
  - name: headroom
    rules:
      - alert: HeadroomHasNoLeader
        expr: absent(headroom_leader{SCOPE} == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No Headroom replica is deciding
          description: Pods with local storage are waiting, or are being placed unchecked. Look at the replicas and their Lease.
      - alert: HeadroomNotSynced
        expr: headroom_watcher_synced{SCOPE} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pod }} has not read the cluster's {{ $labels.kind }}"
          description: Its log names the cause, most often a missing permission or resource definition.
      - alert: HeadroomStale
        expr: headroom_watcher_staleness_seconds{SCOPE} > 30
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} has lost its watch on {{ $labels.kind }}"
          description: Past max-staleness it refuses new claims. Check its way to the API server.
      - alert: HeadroomIsNotAsked
        expr: sum(increase(headroom_unasked_pins_total{SCOPE}[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Claims are being placed without asking Headroom
          description: A scheduler cannot reach it, or their pods use one that does not ask. Its log names the claims. Run `headroom doctor`.
      - alert: HeadroomManagesNothing
        expr: max(headroom_driver_classes{SCOPE}) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: None of Headroom's drivers has a StorageClass
          description: Most often a name in `drivers` is misspelt. Run `headroom doctor`.
      - alert: HeadroomGuardIsSkipped
        expr: increase(headroom_unguarded_pins_total{SCOPE}[15m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Claims are being pinned without Headroom's guard
          description: Check the ValidatingWebhookConfiguration, its caBundle, and that the API server can reach the Service.
      - alert: HeadroomOverloaded
        expr: |
          rate(headroom_mailbox_rejections_total{SCOPE}[5m]) > 0
            or rate(headroom_mailbox_timeouts_total{SCOPE}[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} is refusing requests that it has no time for"
          description: Check whether it is short of CPU, and who is sending the requests.
      - alert: HeadroomUnreadableObjects
        expr: increase(headroom_unreadable_objects_total{SCOPE}[30m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} could not read one of the cluster's {{ $labels.kind }}"
          description: Its log names the object. Pods that depend on it may be refused.
      - alert: HeadroomPoolAlmostFull
        expr: |
          min by (pool, node) (headroom_pool_bytes{SCOPE, part="available"})
            / max by (pool, node) (headroom_pool_bytes{SCOPE, part="total"} > 0) < 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Pool {{ $labels.pool }} on {{ $labels.node }} has {{ $value | humanizePercentage }} left"
          description: Run `headroom pools` to see where the space went.
      - alert: HeadroomPodIsRefused
        expr: max(headroom_longest_wait_seconds{SCOPE, state="refused"}) > 900
        labels:
          severity: warning
        annotations:
          summary: "A pod has found no room for {{ $value | humanizeDuration }}"
          description: Run `headroom explain -A` to see which, and what would make it fit.
      - alert: HeadroomPinIsStuck
        expr: max(headroom_longest_wait_seconds{SCOPE, state="pinned"}) > 900
        labels:
          severity: warning
        annotations:
          summary: "A claim has had its node for {{ $value | humanizeDuration }}, and still has no volume"
          description: Its driver is not provisioning. `headroom explain -A` names the pod, and quotes the claim's last failure.
      - alert: HeadroomResizeIsStuck
        expr: max(headroom_stuck_resizes{SCOPE}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A volume cannot grow
          description: Its pool lacks the space, or its driver has refused the size. `headroom pools` names the claim.
      - alert: HeadroomResizeIsSlow
        expr: max(headroom_longest_wait_seconds{SCOPE, state="growing"}) > 900
        labels:
          severity: warning
        annotations:
          summary: "A volume has had room to grow for {{ $value | humanizeDuration }}, and has not"
          description: The status page lists it among the holds. Check its driver's resizer.
      - alert: HeadroomThinPoolDataAlmostFull
        expr: max by (pool, node) (headroom_thin_pool_data_used_ratio{SCOPE}) >= 0.85
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Thin pool {{ $labels.pool }} on {{ $labels.node }} is {{ $value | humanizePercentage }} written"
          description: Once it is full, writes to all its volumes fail. Grow the pool, or trim or delete volumes.
      - alert: HeadroomThinPoolMetadataAlmostFull
        expr: max by (node, vg, pool) (headroom_agent_thin_pool_metadata_used_ratio{AGENTS}) >= 0.7
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The metadata of thin pool {{ $labels.vg }}/{{ $labels.pool }} on {{ $labels.node }} is {{ $value | humanizePercentage }} full"
          description: LVM soon makes no more volumes in it. Run `lvextend --poolmetadatasize` on the node.
      - alert: HeadroomCertificateEndsSoon
        expr: min(headroom_certificate_expiry_timestamp_seconds{SCOPE}) - time() < NOTICE
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Headroom's certificate or its CA is about to end, or has ended
          description: Schedulers and the API server can then no longer call it. Check what renews it.
