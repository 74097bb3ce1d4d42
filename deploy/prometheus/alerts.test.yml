# promtool test rules deploy/prometheus/alerts.test.yml
# Each alert is silent at first, then fires for the series at fault and for no other.
rule_files:
  - alerts.yml

tests:
  - interval: 1m
    input_series:
      - series: up{job="leafpool", instance="bad"}
        values: 1 0x10
      - series: up{job="leafpool", instance="restarted"}
        values: 1 1 1 1 0 1
    alert_rule_test:
      - { alertname: LeafpoolDown, eval_time: 2m }
      - alertname: LeafpoolDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { instance: bad, job: leafpool, severity: critical }
            exp_annotations:
              summary: Prometheus cannot reach a server.

  - interval: 1m
    input_series: []
    alert_rule_test:
      - { alertname: LeafpoolDown, eval_time: 1m }
      - alertname: LeafpoolDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: leafpool, severity: critical }
            exp_annotations:
              summary: Prometheus cannot reach a server.

  - interval: 1m
    input_series:
      - series: leafpool_ready{instance="bad"}
        values: 0x20
      - series: leafpool_ready{instance="good"}
        values: 0 0 1x20
    alert_rule_test:
      - { alertname: LeafpoolNotReady, eval_time: 9m }
      - alertname: LeafpoolNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: A server runs, but does not get to SERVING.

  - interval: 1m
    input_series:
      - series: leafpool_process_start_time_seconds{instance="bad"}
        values: 1 2 3 4 4
      - series: leafpool_process_start_time_seconds{instance="updated"}
        values: 1 1 2 2 2
    alert_rule_test:
      - { alertname: LeafpoolRestarting, eval_time: 2m }
      - alertname: LeafpoolRestarting
        eval_time: 4m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: A server keeps starting again. See the end of its last log.

  - interval: 1m
    input_series:
      - series: leafpool_requests_total{instance="bad", code="INTERNAL"}
        values: 0x20
      - series: leafpool_batch_items_total{instance="bad", code="INTERNAL"}
        values: 0+1x20
      - series: leafpool_requests_total{instance="once", code="INTERNAL"}
        values: 0 1x20
      - series: leafpool_requests_total{instance="once", code="INVALID_ARGUMENT"}
        values: 0+9x20
      - series: leafpool_batch_items_total{instance="once", code="INTERNAL"}
        values: 0x20
    alert_rule_test:
      - { alertname: LeafpoolInternalErrors, eval_time: 9m }
      - alertname: LeafpoolInternalErrors
        eval_time: 12m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: Requests keep failing with INTERNAL. The log has each one, ready to replay.

  - interval: 1m
    input_series:
      - series: leafpool_model_errors_total{instance="bad"}
        values: 0 0 1x5
      - series: leafpool_model_errors_total{instance="long_ago"}
        values: 7x7
    alert_rule_test:
      - { alertname: LeafpoolModelFailing, eval_time: 1m }
      - alertname: LeafpoolModelFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: A model has failed on a batch. If the device is out of memory, lower --max-batch.

  - interval: 1m
    input_series:
      - series: leafpool_model_load_failures_total{instance="bad"}
        values: 0x17 1x5
      - series: leafpool_model_load_failures_total{instance="at_start"}
        values: _x18 1x5
      - series: leafpool_model_load_failures_total{instance="long_ago"}
        values: 7x23
    alert_rule_test:
      - { alertname: LeafpoolModelNotLoaded, eval_time: 17m }
      - alertname: LeafpoolModelNotLoaded
        eval_time: 19m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: A file in the model folder did not load, so an older version serves, or none.
          - exp_labels: { instance: at_start, severity: warning }
            exp_annotations:
              summary: A file in the model folder did not load, so an older version serves, or none.

  - interval: 1m
    input_series:
      - series: leafpool_requests_total{instance="bad", code="OK"}
        values: 0+100x20
      - series: leafpool_requests_total{instance="bad", code="RESOURCE_EXHAUSTED"}
        values: 0+2x20
      - series: leafpool_batch_items_total{instance="bad", code="RESOURCE_EXHAUSTED"}
        values: 0x20
      - series: leafpool_requests_total{instance="good", code="RESOURCE_EXHAUSTED"}
        values: 0+2x20
      - series: leafpool_batch_items_total{instance="good", code="OK"}
        values: 0+1000x20
      - series: leafpool_batch_items_total{instance="good", code="RESOURCE_EXHAUSTED"}
        values: 0+2x20
    alert_rule_test:
      - { alertname: LeafpoolSheddingLoad, eval_time: 9m }
      - alertname: LeafpoolSheddingLoad
        eval_time: 12m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: Over 1% of the work is refused. Add servers, or raise the limit that is full.

  - interval: 1m
    input_series:
      - series: leafpool_reserved_bytes{instance="bad"}
        values: 85x20
      - series: leafpool_reservable_bytes{instance="bad"}
        values: 100x20
      - series: leafpool_reserved_bytes{instance="analysing"}
        values: 75x20
      - series: leafpool_reservable_bytes{instance="analysing"}
        values: 100x20
    alert_rule_test:
      - { alertname: LeafpoolTreeMemoryNearlyFull, eval_time: 9m }
      - alertname: LeafpoolTreeMemoryNearlyFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: Trees take over 80% of --tree-memory-mb.

  - interval: 1m
    input_series:
      - series: leafpool_queue_jobs{instance="bad"}
        values: 5x20
      - series: leafpool_engine_busy_seconds_total{instance="bad"}
        values: 9x20
      - series: leafpool_queue_jobs{instance="busy"}
        values: 5x20
      - series: leafpool_engine_busy_seconds_total{instance="busy"}
        values: 0+9x20
      - series: leafpool_queue_jobs{instance="idle"}
        values: 0x20
      - series: leafpool_engine_busy_seconds_total{instance="idle"}
        values: 9x20
    alert_rule_test:
      - { alertname: LeafpoolStalled, eval_time: 2m }
      - alertname: LeafpoolStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: Jobs wait and their engine does nothing, so its model may hang.

  - interval: 1m
    input_series:
      - series: leafpool_queue_wait_seconds_bucket{instance="bad", game="shogi", le="0.1"}
        values: 0+90x20
      - series: leafpool_queue_wait_seconds_bucket{instance="bad", game="shogi", le="1.0"}
        values: 0+100x20
      - series: leafpool_queue_wait_seconds_bucket{instance="bad", game="shogi", le="+Inf"}
        values: 0+100x20
      - series: leafpool_queue_wait_seconds_bucket{instance="good", game="shogi", le="0.1"}
        values: 0+100x20
      - series: leafpool_queue_wait_seconds_bucket{instance="good", game="shogi", le="1.0"}
        values: 0+100x20
      - series: leafpool_queue_wait_seconds_bucket{instance="good", game="shogi", le="+Inf"}
        values: 0+100x20
    alert_rule_test:
      - { alertname: LeafpoolSlowToAdmit, eval_time: 9m }
      - alertname: LeafpoolSlowToAdmit
        eval_time: 12m
        exp_alerts:
          - exp_labels: { instance: bad, game: shogi, severity: warning }
            exp_annotations:
              summary: Calls wait over 250 ms before an engine takes them up.

  - interval: 1m
    input_series:
      - series: leafpool_ismcts_fallbacks_total{instance="a", game="bad"}
        values: 0+10x20
      - series: leafpool_ismcts_searches_total{instance="a", game="bad"}
        values: 0+100x20
      - series: leafpool_ismcts_fallbacks_total{instance="a", game="good"}
        values: 0+1x20
      - series: leafpool_ismcts_searches_total{instance="a", game="good"}
        values: 0+100x20
    alert_rule_test:
      - { alertname: LeafpoolIsmctsFallingBack, eval_time: 9m }
      - alertname: LeafpoolIsmctsFallingBack
        eval_time: 12m
        exp_alerts:
          - exp_labels: { game: bad, severity: warning }
            exp_annotations:
              summary: Over 5% of ISMCTS searches fall back to visit search, which changes targets.
