package audit

// EveryTable is the detail of a [Savepoint] that has all the cluster's tables. Only such a one counts as a backup.
const EveryTable = "every table"
