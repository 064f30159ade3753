package audit

// EveryTable is the detail of a [Savepoint] that has all the cluster's tables. Only such a one counts as a backup.
const EveryTable = "every table"

// A revert is reported before it changes anything too, so that one whose command is killed leaves a trace.
const (
	BeginRevert = "begin revert"
	Revert      = "savepoint revert"
)

// IsRevert reports whether an action is one that an admin of its subject may report.
func IsRevert(action string) bool { return action == BeginRevert || action == Revert }
