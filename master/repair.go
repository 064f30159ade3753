package master

import (
	"cmp"
	"context"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/bulk"
)

// repairService mends damaged regions.
type repairService struct {
	wire.UnimplementedRepairServer
	master *Master
}

func (s repairService) RepairRegion(ctx context.Context, req *wire.RepairRequest) (*wire.Job, error) {
	table, key, fault := tableAndKey(req.GetTable(), req.GetKey())
	if staged := req.GetSavepoint(); staged != nil {
		_, err := userTable(table)
		fault = cmp.Or(fault, err, bulk.CheckID(staged.GetStaging()))
	}
	return s.master.change(ctx, "RepairRegion", req, fault, func(ctx context.Context, t *term) error { return t.repairer.Repair(ctx, table, key, req) })
}

func (s repairService) StageRows(ctx context.Context, req *wire.StageEntriesRequest) (*wire.Job, error) {
	_, fault := userTable(req.GetTable())
	return s.master.now(cmp.Or(fault, bulk.CheckBatch(req)), func(t *term) error { return t.staging.Put(ctx, req) })
}
