# Alerting rules for Prometheus, for one cluster. The thresholds are places to start.
groups:
  - name: rootmeta
    rules:
      - alert: RootmetaNoMaster
        expr: absent(rootmeta_master_leading == 1)
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "There is no master. Data is served, but nothing fails over."
          description: "Start one. If one runs, its log says why it is standing by: usually ZooKeeper or the store."
      - alert: RootmetaMastersFlap
        expr: sum(changes(rootmeta_master_leading[15m])) + sum(changes(process_start_time_seconds[15m]) and on (instance) rootmeta_master_leading) > 6
        labels: {severity: warn}
        annotations:
          summary: "The masters keep changing or restarting."
          description: "Read their logs. Look at ZooKeeper, and at stalls of their machines."
      - alert: RootmetaIndexUnreadable
        expr: rootmeta_index_readable == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "Some keys cannot be looked up."
          description: "Trace a key on the status page. `rootmeta inspect .META. TABLE,KEY` gives the cause."
      - alert: RootmetaServerLost
        expr: max(rootmeta_region_servers{state="up"}) < max(max_over_time(rootmeta_region_servers{state="up"}[1h]))
        for: 5m
        labels: {severity: warn}
        annotations:
          summary: "There are fewer region servers than within the last hour."
          description: "Compare `rootmeta status` with what should run. The others have taken over its regions."
      - alert: RootmetaNoLease
        expr: rootmeta_lease_held == 0
        for: 30s
        labels: {severity: page}
        annotations:
          summary: "A server cannot read the store, or was declared dead. It serves nothing."
          description: "Check its way to the store. It joins again by itself."
      - alert: RootmetaStoreFailing
        expr: rootmeta_store_failing == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "A server cannot read or write the store."
          description: "`rootmeta status` gives the cause, such as a full disk, a database that is down, or a denied PUT."
      - alert: RootmetaStoreErrors
        expr: sum by (instance, operation) (rate(rootmeta_store_requests_total{outcome="failed"}[5m])) / sum by (instance, operation) (rate(rootmeta_store_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: warn}
        annotations:
          summary: "More than one in twenty of a kind of request to the store fail."
          description: "Read the node's log. Look at the database, or at the bucket's policy, the credentials and throttling."
      - alert: RootmetaRegionsUnassigned
        expr: rootmeta_regions_unassigned > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "A group has no server, or regions fail to open."
          description: "`rootmeta check` names them and says why."
      - alert: RootmetaDamage
        expr: sum by (server) (rootmeta_regions_damaged) > 0 or sum by (server) (rate(rootmeta_requests_total{outcome="damaged"}[5m])) > 0
        labels: {severity: page}
        annotations:
          summary: "A stored file is damaged or missing. Its region has stopped, or will when it next opens."
          description: "`rootmeta check --deep` names the region. `rootmeta repair TABLE KEY` says what would be lost."
      - alert: RootmetaMethodParked
        expr: max by (table, method) (rootmeta_methods_parked) > 0
        labels: {severity: page}
        annotations:
          summary: "A method of an object has ended a server's process, and is not run for now."
          description: "`rootmeta health` names the object. Read the last lines of the dead server's log, and deploy a build that mends it."
      - alert: RootmetaAlarmsLate
        expr: histogram_quantile(0.99, sum by (le, table) (rate(rootmeta_alarm_lateness_seconds_bucket[5m]))) > 10
        for: 5m
        labels: {severity: warn}
        annotations:
          summary: "More than one in a hundred of a table's alarms run over ten seconds late."
          description: "Their handlers fail or hang, or too many are due at once. The servers' logs give the failures."
      - alert: RootmetaMessagesFailed
        expr: sum by (table) (rootmeta_messages_failed) > 0
        labels: {severity: warn}
        annotations:
          summary: "A table keeps messages that have failed, or that a restore has held."
          description: "`rootmeta messages TABLE --failed` lists them. Retry or discard each."
      - alert: RootmetaMessagesStuck
        expr: max by (table) (max_over_time(rootmeta_oldest_message_age_seconds[5m])) > 300
        labels: {severity: warn}
        annotations:
          summary: "A message, a timer or a task has been due for over five minutes."
          description: "`rootmeta messages TABLE` gives the error of its last attempt. A task that has none is still running, or waits for room. Later messages for the same receiver wait behind it."
      - alert: RootmetaMessagesCycle
        expr: max by (table) (rootmeta_message_hops) > 1000
        for: 5m
        labels: {severity: warn}
        annotations:
          summary: "Over a thousand messages in a row have each been sent by the one before."
          description: "Some methods probably send to each other without end. `rootmeta_method_runs_total` shows which."
      - alert: RootmetaProcedureStuck
        expr: rootmeta_procedures_stuck > 0
        labels: {severity: page}
        annotations:
          summary: "A change cannot go on, and its keys may be closed."
          description: "`rootmeta check` gives the cause."
      - alert: RootmetaProcedureSlow
        expr: rootmeta_oldest_procedure_age_seconds > 300
        labels: {severity: warn}
        annotations:
          summary: "A change is held up. A large restore or migration can take this long."
          description: "`rootmeta procedures` says what it waits for. Stop a server that hangs."
      - alert: RootmetaZooKeeperLost
        expr: rootmeta_coordinator_connected == 0
        for: 2m
        labels: {severity: warn}
        annotations:
          summary: "A node is cut off from ZooKeeper. No master can be elected meanwhile."
          description: "Mend ZooKeeper or the way to it. Do not restart the node, which is still serving."
      - alert: RootmetaSlowWrites
        expr: histogram_quantile(0.99, rate(rootmeta_journal_write_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warn}
        annotations:
          summary: "The store is slow, and every write waits for it."
          description: "Look at the disk, at the database and its standbys, or at the bucket's latency and throttling."
      - alert: RootmetaSlowCheckpoints
        expr: histogram_quantile(0.9, rate(rootmeta_checkpoint_duration_seconds_bucket[30m])) > 30
        for: 30m
        labels: {severity: warn}
        annotations:
          summary: "Journals grow, and recovery takes longer."
          description: "Look at the store, or lower --split-size."
      - alert: RootmetaStaleRoutes
        expr: rate(rootmeta_stale_routes_total[5m]) > 100
        for: 10m
        labels: {severity: warn}
        annotations:
          summary: "The layout keeps changing, or a client keeps a refused route."
          description: "Read `rootmeta history TABLE`. `rootmeta balance --pause` stops automatic changes."
      - alert: RootmetaFollowersLag
        expr: rootmeta_follower_lag_entries > 10000
        for: 5m
        labels: {severity: warn}
        annotations:
          summary: "The index would fail over slowly. Nothing is at risk."
          description: "`rootmeta inspect .META. TABLE,KEY` lists the followers. Look at their load and logs."
      - alert: RootmetaCertificateExpires
        expr: rootmeta_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warn}
        annotations:
          summary: "A node's certificate expires within two weeks."
          description: "Replace its files. If you have, the node's log says why it kept the old one."
      - alert: RootmetaSavepointOld
        expr: rootmeta_last_savepoint_age_seconds > 2 * 86400
        labels: {severity: warn}
        annotations:
          summary: "No savepoint has succeeded for two days."
          description: "`rootmeta audit` shows those that failed."
