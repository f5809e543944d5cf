# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: an old transaction with nobody waiting is not pool wait
    interval: 1m
    input_series:
      - series: poolproof_oldest_transaction_seconds{database="shop"}
        values: 0+60x10
      - series: poolproof_bystander_wait_seconds{database="shop"}
        values: 0.01x10
    alert_rule_test:
      - eval_time: 10m
        alertname: PoolproofOldTransaction
        exp_alerts:
          - exp_labels: { severity: warning, database: shop }
            exp_annotations:
              summary: A transaction on shop has been open for over a minute
      - eval_time: 10m
        alertname: PoolproofPoolWait

  - name: pool wait behind short transactions is not transaction age, and fires once
    interval: 1m
    input_series:
      - series: poolproof_oldest_transaction_seconds{database="shop"}
        values: 0.05x10
      - series: poolproof_bystander_wait_seconds{database="shop"}
        values: 2x10
      - series: poolproof_pool_pending{database="shop"}
        values: 7x10
    alert_rule_test:
      - eval_time: 10m
        alertname: PoolproofPoolWait
        exp_alerts:
          - exp_labels: { severity: critical, database: shop }
            exp_annotations:
              summary: Requests wait for a connection to shop
      - eval_time: 10m
        alertname: PoolproofOldTransaction

  - name: a spike is quiet
    interval: 1m
    input_series:
      - series: poolproof_bystander_wait_seconds{database="shop"}
        values: 0 0 0 3 0 0
    alert_rule_test:
      - eval_time: 3m
        alertname: PoolproofPoolWait

  - name: only a diagnosis that fails the probe is a finding
    interval: 1m
    input_series:
      - series: poolproof_diagnosis{database="shop",diagnosis="leaked-transaction"}
        values: 1x10
      - series: poolproof_diagnosis{database="shop",diagnosis="healthy"}
        values: 0x10
      - series: poolproof_verdict{database="shop",verdict="fail"}
        values: 0 0 0 0 0 1x5
    alert_rule_test:
      - eval_time: 4m
        alertname: PoolproofFinding
      - eval_time: 10m
        alertname: PoolproofFinding
        exp_alerts:
          - exp_labels: { severity: warning, database: shop, diagnosis: leaked-transaction }
            exp_annotations:
              summary: The diagnosis of shop is leaked-transaction

  - name: the server fills up
    interval: 1m
    input_series:
      - series: poolproof_free_connections{server="db"}
        values: 50x6 3x8
      - series: poolproof_usable_connections{server="db"}
        values: 97x15
    alert_rule_test:
      - eval_time: 6m
        alertname: PoolproofFewConnectionsLeft
      - eval_time: 14m
        alertname: PoolproofFewConnectionsLeft
        exp_alerts:
          - exp_labels: { severity: warning, server: db }
            exp_annotations:
              summary: db has under 10% of its connections left

  - name: the probe goes blind, then silent
    interval: 1m
    input_series:
      - series: poolproof_verdict{database="shop",verdict="inconclusive"}
        values: 0x6 1x8
      - series: poolproof_probe_timestamp_seconds{database="shop"}
        values: 0+60x14 840x30
    alert_rule_test:
      - eval_time: 6m
        alertname: PoolproofCannotSee
      - eval_time: 14m
        alertname: PoolproofCannotSee
        exp_alerts:
          - exp_labels: { severity: warning, database: shop, verdict: inconclusive }
            exp_annotations:
              summary: The probe of shop is inconclusive
      - eval_time: 14m
        alertname: PoolproofSilent
      - eval_time: 40m
        alertname: PoolproofSilent
        exp_alerts:
          - exp_labels: { severity: warning, database: shop }
            exp_annotations:
              summary: The probe has stopped reporting
