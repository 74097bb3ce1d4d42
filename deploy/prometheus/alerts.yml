groups:
  - name: leafpool
    rules:
      - alert: LeafpoolDown
        expr: up{job="leafpool"} == 0 or absent(up{job="leafpool"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot reach a server.

      - alert: LeafpoolNotReady
        expr: leafpool_ready == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: A server runs, but does not get to SERVING.

      - alert: LeafpoolRestarting
        expr: changes(leafpool_process_start_time_seconds[30m]) >= 3
        labels: { severity: critical }
        annotations:
          summary: A server keeps starting again. See the end of its last log.

      - alert: LeafpoolInternalErrors
        expr: |
          sum by (instance) (rate(leafpool_requests_total{code="INTERNAL"}[5m]))
          + sum by (instance) (rate(leafpool_batch_items_total{code="INTERNAL"}[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Requests keep failing with INTERNAL. The log has each one, ready to replay.

      - alert: LeafpoolModelFailing
        expr: increase(leafpool_model_errors_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A model has failed on a batch. If the device is out of memory, lower --max-batch.

      - alert: LeafpoolModelNotLoaded
        # After a failure at the start, the first sample is above 0 already.
        expr: |
          increase(leafpool_model_load_failures_total[15m]) > 0
          or (leafpool_model_load_failures_total > 0
            unless leafpool_model_load_failures_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: A file in the model folder did not load, so an older version serves, or none.

      - alert: LeafpoolSheddingLoad
        expr: |
          sum by (instance) (rate(leafpool_requests_total{code="RESOURCE_EXHAUSTED"}[5m]))
          + sum by (instance) (rate(leafpool_batch_items_total{code="RESOURCE_EXHAUSTED"}[5m]))
          > 0.01 * (
            sum by (instance) (rate(leafpool_requests_total[5m]))
            + sum by (instance) (rate(leafpool_batch_items_total[5m]))
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of the work is refused. Add servers, or raise the limit that is full.

      - alert: LeafpoolTreeMemoryNearlyFull
        expr: leafpool_reserved_bytes / leafpool_reservable_bytes > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Trees take over 80% of --tree-memory-mb.

      - alert: LeafpoolStalled
        expr: leafpool_queue_jobs > 0 and rate(leafpool_engine_busy_seconds_total[2m]) == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Jobs wait and their engine does nothing, so its model may hang.

      - alert: LeafpoolSlowToAdmit
        expr: |
          histogram_quantile(0.99,
            sum by (instance, game, le) (rate(leafpool_queue_wait_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Calls wait over 250 ms before an engine takes them up.

      - alert: LeafpoolIsmctsFallingBack
        expr: |
          sum by (game) (rate(leafpool_ismcts_fallbacks_total[10m]))
          > 0.05 * sum by (game) (rate(leafpool_ismcts_searches_total[10m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of ISMCTS searches fall back to visit search, which changes targets.
