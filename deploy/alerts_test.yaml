# promtool test rules alerts_test.yaml
#
# Each case lists every alert that fires at a time, so a false one fails it too.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: the master goes
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1x5 stale}
      - {series: 'rootmeta_master_leading{instance="b"}', values: 0x20}
    promql_expr_test:
      - eval_time: 5m
        expr: &firing group by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RootmetaNoMaster"}', value: 1}
  - name: a rolling restart is no alarm
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1x5 0x20}
      - {series: 'rootmeta_master_leading{instance="b"}', values: 0x5 1x20}
      - {series: 'process_start_time_seconds{instance="a"}', values: 1x5 360x20}
      - {series: 'process_start_time_seconds{instance="b"}', values: 1x4 300x20}
      - {series: 'rootmeta_region_servers{state="up"}', values: 3 2 2 2 3x20}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 10m
        expr: *firing
        exp_samples: []
  - name: the masters take turns
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1 0 1 0 1 0}
      - {series: 'rootmeta_master_leading{instance="b"}', values: 0 1 0 1 0 1}
      - {series: 'process_start_time_seconds{instance="a"}', values: 1x5}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RootmetaMastersFlap"}', value: 1}
  - name: a lone master keeps crashing
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1x90}
      - {series: 'process_start_time_seconds{instance="a"}', values: 0+60x10}
    promql_expr_test:
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RootmetaMastersFlap"}', value: 1}
  - name: a server is lost
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1x90}
      - {series: 'rootmeta_region_servers{state="up"}', values: 3x5 2x80}
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RootmetaServerLost"}', value: 1}
      - eval_time: 80m
        expr: *firing
        exp_samples: []
  - name: every PUT is denied, among many reads that succeed
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1x90}
      - {series: 'rootmeta_store_requests_total{instance="s",operation="get",outcome="ok"}', values: 0+10000x20}
      - {series: 'rootmeta_store_requests_total{instance="s",operation="create",outcome="failed"}', values: 0x5 10+10x15}
      - {series: 'rootmeta_store_failing', values: 0x5 1x15}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RootmetaStoreErrors"}', value: 1}
          - {labels: '{alertname="RootmetaStoreFailing"}', value: 1}
  - name: the index is down, and the master is not
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1x90}
      - {series: 'rootmeta_index_readable', values: 1 0x10}
      - {series: 'rootmeta_lease_held', values: 1 0x10}
      - {series: 'rootmeta_coordinator_connected', values: 1 0x10}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RootmetaIndexUnreadable"}', value: 1}
          - {labels: '{alertname="RootmetaNoLease"}', value: 1}
          - {labels: '{alertname="RootmetaZooKeeperLost"}', value: 1}
  - name: a damaged region holds up a change
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1x90}
      - {series: 'rootmeta_requests_total{outcome="damaged"}', values: 0+1x10}
      - {series: 'rootmeta_regions_unassigned', values: 1x10}
      - {series: 'rootmeta_procedures_stuck', values: 1x10}
      - {series: 'rootmeta_oldest_procedure_age_seconds', values: 0+60x10}
    promql_expr_test:
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RootmetaDamage"}', value: 1}
          - {labels: '{alertname="RootmetaProcedureSlow"}', value: 1}
          - {labels: '{alertname="RootmetaProcedureStuck"}', value: 1}
          - {labels: '{alertname="RootmetaRegionsUnassigned"}', value: 1}
  - name: damage was met once, before the first scrape
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1x90}
      - {series: 'rootmeta_requests_total{outcome="damaged"}', values: 1x30}
      - {series: 'rootmeta_regions_damaged', values: 1x30}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RootmetaDamage"}', value: 1}
  - name: everything is slow
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1x90}
      - {series: 'rootmeta_journal_write_duration_seconds_bucket{le="0.25"}', values: 0x50}
      - {series: 'rootmeta_journal_write_duration_seconds_bucket{le="1"}', values: 0+9x50}
      - {series: 'rootmeta_journal_write_duration_seconds_bucket{le="+Inf"}', values: 0+9x50}
      - {series: 'rootmeta_checkpoint_duration_seconds_bucket{le="60"}', values: 0+1x50}
      - {series: 'rootmeta_checkpoint_duration_seconds_bucket{le="+Inf"}', values: 0+1x50}
      - {series: 'rootmeta_stale_routes_total', values: 0+9000x50}
      - {series: 'rootmeta_follower_lag_entries', values: 20000x50}
    promql_expr_test:
      - eval_time: 45m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RootmetaFollowersLag"}', value: 1}
          - {labels: '{alertname="RootmetaSlowCheckpoints"}', value: 1}
          - {labels: '{alertname="RootmetaSlowWrites"}', value: 1}
          - {labels: '{alertname="RootmetaStaleRoutes"}', value: 1}
  - name: a method is parked, and alarms are late
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1x90}
      - {series: 'rootmeta_methods_parked{table="hook",method="(alarm)"}', values: 1x20}
      - {series: 'rootmeta_alarm_lateness_seconds_bucket{table="hook",le="10"}', values: 0+9x20}
      - {series: 'rootmeta_alarm_lateness_seconds_bucket{table="hook",le="30"}', values: 0+10x20}
      - {series: 'rootmeta_alarm_lateness_seconds_bucket{table="hook",le="+Inf"}', values: 0+10x20}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RootmetaAlarmsLate"}', value: 1}
          - {labels: '{alertname="RootmetaMethodParked"}', value: 1}
  - name: messages fail, are stuck, and go round
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1x90}
      - {series: 'rootmeta_messages_failed{table="account"}', values: 0x5 1x10}
      - {series: 'rootmeta_oldest_message_age_seconds{table="account"}', values: 0+60x15}
      - {series: 'rootmeta_message_hops{table="account"}', values: 2x3 5000x12}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RootmetaMessagesCycle"}', value: 1}
          - {labels: '{alertname="RootmetaMessagesFailed"}', value: 1}
          - {labels: '{alertname="RootmetaMessagesStuck"}', value: 1}
  - name: a certificate and a savepoint grow old
    interval: 1m
    input_series:
      - {series: 'rootmeta_master_leading{instance="a"}', values: 1x90}
      - {series: 'rootmeta_certificate_expiry_timestamp_seconds', values: 1209900x10}
      - {series: 'rootmeta_last_savepoint_age_seconds', values: 172500+60x10}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RootmetaCertificateExpires"}', value: 1}
          - {labels: '{alertname="RootmetaSavepointOld"}', value: 1}
