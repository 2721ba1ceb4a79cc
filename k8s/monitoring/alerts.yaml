# Prometheus rules for Bindery. Each installation should be scraped as a job of its own, one target per replica.
groups:
  - name: bindery
    rules:
      - alert: BinderyDown
        expr: absent(bindery_ready == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No Bindery replica is ready, so no change is delivered and no member's token is renewed.
          runbook: docs/troubleshooting.md#a-replica-is-not-ready
      - alert: BinderyReplicaNotReady
        expr: bindery_ready == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Replica {{ $labels.instance }} is not ready.
          runbook: docs/troubleshooting.md#a-replica-is-not-ready
      - alert: BinderyRedisDown
        expr: bindery_registry_up == 0 and bindery_ready == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Replica {{ $labels.instance }} cannot use Redis, so there is no failover.
          runbook: docs/troubleshooting.md#redis-and-shards
      - alert: BinderyShardsUnowned
        expr: max by (job) (bindery_shards_unowned) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} shards have no owner, so their policies and members are not served.'
          runbook: docs/troubleshooting.md#redis-and-shards
      - alert: BinderyActorsCrashing
        expr: sum by (job, kind) (increase(bindery_actor_restarts_total[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: Actors of kind {{ $labels.kind }} keep crashing.
          runbook: docs/troubleshooting.md#actors-crash
      - alert: BinderyWatchFailing
        expr: max by (job, resource) (bindery_watch_failing) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Bindery cannot list or watch {{ $labels.resource }}.
          runbook: docs/troubleshooting.md#a-watch-fails
      - alert: BinderyApiErrors
        expr: |
          sum by (job, server) (rate(bindery_api_requests_total{code=~"0|401|403|429|5.."}[5m]))
            / sum by (job, server) (rate(bindery_api_requests_total[5m])) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over a fifth of the requests to the {{ $labels.server }} servers fail.
          runbook: docs/troubleshooting.md#requests-fail
      - alert: BinderySlow
        expr: |
          histogram_quantile(0.99, sum by (job, stage, le) (rate(bindery_stage_duration_seconds_bucket[10m]))) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The stage {{ $labels.stage }} takes over 10 s at the 99th percentile.
          runbook: docs/troubleshooting.md#delivery-is-slow
      - alert: BinderyClustersUnreachable
        expr: max by (job) (bindery_clusters_unreachable) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} clusters are not available.'
          runbook: docs/troubleshooting.md#managedclusters
      - alert: BinderyTokensExpiring
        expr: sum by (job) (bindery_member_tokens_expiring) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} members have a token that is not being renewed. Once it expires, they must join again.'
          runbook: docs/troubleshooting.md#managedclusters
      - alert: BinderyPoliciesFailing
        expr: max by (job) (bindery_policies{state="failing"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} policies have errors.'
          runbook: docs/troubleshooting.md#policies-and-bindings
      - alert: BinderyPoliciesUnhealthy
        expr: max by (job) (bindery_policy_health{state="failed"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} policies have an object that has failed on some cluster.'
          runbook: docs/troubleshooting.md#unhealthy-workloads
      - alert: BinderyRolloutFailed
        expr: max by (job, state) (bindery_rollouts{state=~"halted|rolled_back"}) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} policies have a release that has failed, and is {{ $labels.state }}.'
          runbook: docs/troubleshooting.md#rollouts
      - alert: BinderyRemovalsHeld
        expr: max by (job) (bindery_policies{state="held"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} policies have removals that wait for a person.'
          runbook: docs/troubleshooting.md#held-removals
