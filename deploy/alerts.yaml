# For the metrics of `poolproof probe --watch`. An old transaction and a waiting request are
# separate alerts: either happens without the other, and only the second is felt by users.
groups:
  - name: poolproof
    rules:
      - alert: PoolproofOldTransaction
        expr: poolproof_oldest_transaction_seconds > 60
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A transaction on {{ $labels.database }} has been open for over a minute
      - alert: PoolproofPoolWait
        expr: >-
          poolproof_bystander_wait_seconds > 0.25
          or poolproof_pgbouncer_wait_seconds > 0.25
          or poolproof_pool_pending > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Requests wait for a connection to {{ $labels.database }}
      - alert: PoolproofFinding
        expr: >-
          poolproof_diagnosis == 1
          and ignoring (diagnosis, verdict) poolproof_verdict{verdict="fail"} == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The diagnosis of {{ $labels.database }} is {{ $labels.diagnosis }}"
      - alert: PoolproofFewConnectionsLeft
        expr: poolproof_free_connections / poolproof_usable_connections < 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.server }} has under 10% of its connections left"
      - alert: PoolproofCannotSee
        expr: poolproof_verdict{verdict="inconclusive"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The probe of {{ $labels.database }} is inconclusive
      # A file and a Pushgateway both keep serving the last result after the probe has died.
      - alert: PoolproofSilent
        expr: >-
          time() - poolproof_probe_timestamp_seconds > 900
          or absent(poolproof_probe_timestamp_seconds)
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: The probe has stopped reporting
