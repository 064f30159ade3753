package client

import (
	"context"
	"errors"
	"iter"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A batch of a backup's rows is sent once it has this many, or about this many bytes.
const (
	repairBatchRows  = 10_000
	repairBatchBytes = 1 << 20
)

// A Repair is what mending a damaged region would do, or has done.
type Repair struct {
	// UID and Range say which rows are at stake. The range is the region's or, if that has never
	// opened, that of its damaged predecessors.
	UID      string
	Range    region.Range
	Findings []Finding
}

// A Finding is one thing that an operator should know of a repair.
type Finding struct {
	// Kind is "damaged" for a file, "kept" or "lost" for rows, "held" for pending messages that become
	// failed ones, "empty" for keys that get an empty region, or "evidence" for where the old files are.
	Kind           string
	Region, Detail string
}

// A Backup is an earlier copy of some rows of a table, such as a savepoint holds.
type Backup struct {
	// UID is the table's, and Range has to cover that of the [Repair].
	UID   string
	Range region.Range
	// Rows yields all the rows of the range, with their versions, in order of key.
	Rows iter.Seq2[Row, error]
}

// PlanRepair says what [Admin.Repair] would keep and lose, and changes nothing.
func (a *Admin) PlanRepair(ctx context.Context, table, key string) (Repair, error) {
	plan, err := a.repair(ctx, &wire.RepairRequest{Table: table, Key: []byte(key)})
	return plan, rpc.Repeatable(err)
}

// Repair makes the damaged region that holds key serve again, with what is still good of it; the
// rest is lost. A region of -ROOT- or .META. is rebuilt, and no table loses a row. A region that is
// not damaged is refused with [region.ErrConflict]. A repair of .CATALOG. drops each user whom a
// lost write may have dropped or changed.
func (a *Admin) Repair(ctx context.Context, table, key string) (Repair, error) {
	return a.repair(ctx, &wire.RepairRequest{Table: table, Key: []byte(key), Confirm: true})
}

// RepairKeepingUsers is [Admin.Repair] that drops no user. A dropped user, an old token or a revoked grant may come back.
func (a *Admin) RepairKeepingUsers(ctx context.Context, table, key string) (Repair, error) {
	return a.repair(ctx, &wire.RepairRequest{Table: table, Key: []byte(key), Confirm: true, KeepUsers: true})
}

// RepairFrom is [Admin.Repair] with the rows of a backup in place of all the region's own.
// The pending messages of objects become failed ones, since they may have taken effect.
func (a *Admin) RepairFrom(ctx context.Context, table, key string, from Backup) (Repair, error) {
	if err := checkTableAndKey(table, key); err != nil {
		return Repair{}, err
	}
	staged := &wire.StagedRows{Staging: newJobID(), Uid: from.UID, Range: rpc.WireRange(from.Range)}
	batch, bytes := &wire.RowBatch{}, 0
	send := func() error {
		request := &wire.StageEntriesRequest{Table: table, Staging: staged.GetStaging(), Index: staged.GetBatches(), Batch: batch}
		staged.Batches, batch, bytes = staged.GetBatches()+1, &wire.RowBatch{}, 0
		_, err := a.session.RunJob(ctx, "send rows of "+table, session.Bind(wire.NewRepairClient, wire.RepairClient.StageRows, request), a.report)
		return rpc.Repeatable(err)
	}
	for row, err := range from.Rows {
		if err != nil {
			return Repair{}, err
		}
		const framingBytes = 16 // of a row or a column
		m := &wire.Row{Key: []byte(row.Key), Version: row.Version}
		bytes += len(row.Key) + framingBytes
		for name, value := range row.Columns {
			m.Columns = append(m.Columns, &wire.Column{Name: name, Value: []byte(value)})
			bytes += len(name) + len(value) + framingBytes
		}
		if batch.Rows = append(batch.Rows, m); len(batch.Rows) == repairBatchRows || bytes >= repairBatchBytes {
			if err := send(); err != nil {
				return Repair{}, err
			}
		}
	}
	if err := send(); err != nil {
		return Repair{}, err
	}
	return a.repair(ctx, &wire.RepairRequest{Table: table, Key: []byte(key), Confirm: true, Savepoint: staged})
}

func (a *Admin) repair(ctx context.Context, request *wire.RepairRequest) (Repair, error) {
	table, key := request.GetTable(), string(request.GetKey())
	if err := checkTableAndKey(table, key); err != nil {
		return Repair{}, err
	}
	request.RequestId = newJobID()
	job, err := a.session.RunJob(ctx, "repair a region of "+table, session.Bind(wire.NewRepairClient, wire.RepairClient.RepairRegion, request), a.report)
	if err != nil {
		return Repair{}, err
	}
	routes := job.GetRoutes()
	if len(routes) == 0 {
		return Repair{}, errors.New("the master did not say which region it means to repair")
	}
	if request.GetConfirm() {
		a.change(job, key)
	}
	return Repair{
		UID: routes[0].GetUid(), Range: region.Range{Start: string(routes[0].GetStart()), End: string(routes[len(routes)-1].GetEnd())},
		Findings: convertAll(job.GetFaults(), func(m *wire.Fault) Finding {
			return Finding{Kind: m.GetFault(), Region: m.GetRegion(), Detail: m.GetDetail()}
		}),
	}, nil
}
