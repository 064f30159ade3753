package master

import "github.com/rootmeta/rootmeta/region"

// The master's state is a sorted map in memory. These are its keys, and the messages of
// proto/rootmeta/v1/state.proto that they hold.
const (
	keyBootstrapped = "bootstrapped" // Flag
	keyPaused       = "paused"       // Flag
	keyRoot         = "root"         // Route: the row of -ROOT-, which has no table above it
	keyServer       = "server/"      // + start code: ServerRecord
	keyProcedure    = "procedure/"   // + id: ProcedureRecord
	keySplitKeys    = "splitkeys/"   // + id: SplitKeys
	keyOutcome      = "outcome/"     // + id: Outcome
	keyVacancy      = "vacancy/"     // + uid/: Vacancy
	keyHeir         = "heir/"        // + uid/hash: Routes, the predecessors of a region that has never opened
	keyRetired      = "retired/"     // + uid/hash: Route, a retired shard that is not swept yet
	keySoft         = "soft/"        // + uid/key: SoftBoundary

	keyRestore = "restore/" // + table: Restore, until it is committed or dropped
	keyPlan    = "plan/"    // + uid: BeginRestoreRequest, until the table is whole or dropped
	keyRenewed = "renewed/" // + the id of a restore: Heard
	keyStaged  = "staged/"  // + the id of a staging: Heard
	keySealed  = "sealed/"  // + uid/hash: Route, a region that was too damaged to unseal
	keyRecopy  = "recopy/"  // + uid/: Flag, if a repair may have undone some of what a migration has copied
	keyRepair  = "repair/"  // + the id of a procedure: RepairRecord
)

// tableKey returns the key of something that goes when the table is dropped.
func tableKey(prefix, uid, rest string) string { return prefix + uid + "/" + rest }

// deleteTable deletes every [tableKey] of a table.
func (e *edit) deleteTable(uid string) *edit {
	for _, prefix := range []string{keyVacancy, keyHeir, keyRetired, keySoft, keyRecopy, keySealed} {
		e.deletePrefix(tableKey(prefix, uid, ""))
	}
	return e
}

func heirKey(r region.Route) string { return tableKey(keyHeir, r.UID, r.Hash()) }

func vacancyKey(uid string) string { return tableKey(keyVacancy, uid, "") }

// softKey is where the master notes that it made the boundary at a region's start by itself.
func softKey(right region.Route) string { return tableKey(keySoft, right.UID, right.Start) }

func recopyKey(uid string) string { return tableKey(keyRecopy, uid, "") }
