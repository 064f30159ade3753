package master

import (
	"cmp"
	"context"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/bulk"
)

// These are the calls that save, restore, migrate and repair.

func (s service) Identify(ctx context.Context, _ *wire.IdentifyRequest) (*wire.IdentifyResponse, error) {
	return inTerm(s.master, nil, func(*term) (*wire.IdentifyResponse, error) {
		if id := s.master.cluster.Cluster(); id != "" { // The store may have been emptied since.
			return &wire.IdentifyResponse{Cluster: id}, nil
		}
		cluster, err := format.Read(ctx, s.master.store)
		return &wire.IdentifyResponse{Cluster: cluster.ID}, err
	})
}

func (s service) HoldLayout(ctx context.Context, req *wire.HoldLayoutRequest) (*wire.Job, error) {
	var tables []string
	var fault error
	for _, table := range req.GetTables() {
		name, err := userTable(table)
		tables, fault = append(tables, name), cmp.Or(fault, err)
	}
	return s.master.job(ctx, req, fault, func(ctx context.Context, t *term) error { return t.pause.Hold(ctx, tables...) })
}

func (s service) BeginRestore(ctx context.Context, req *wire.BeginRestoreRequest) (*wire.Job, error) {
	name, fault := userTable(req.GetTable())
	return s.master.job(ctx, req, cmp.Or(fault, bulk.CheckRestore(req)), func(ctx context.Context, t *term) error { return t.restores.Begin(ctx, name, req) })
}

func restoredTable(req *wire.RestoreRequest) (string, error) {
	name, err := userTable(req.GetTable())
	return name, cmp.Or(err, bulk.CheckID(req.GetRestore()))
}

func (s service) RenewRestore(_ context.Context, req *wire.RestoreRequest) (*wire.Job, error) {
	name, fault := restoredTable(req)
	return s.master.now(fault, func(t *term) error { return t.restores.Renew(name, req.GetRestore()) })
}

func (s service) CommitRestore(ctx context.Context, req *wire.RestoreRequest) (*wire.Job, error) {
	name, fault := restoredTable(req)
	return s.master.change(ctx, "CommitRestore", req, fault, func(ctx context.Context, t *term) error { return t.restores.Commit(ctx, name, req.GetRestore()) })
}

func (s service) AbandonRestore(ctx context.Context, req *wire.RestoreRequest) (*wire.Job, error) {
	name, fault := restoredTable(req)
	return s.master.job(ctx, req, fault, func(ctx context.Context, t *term) error {
		return t.restores.Abandon(ctx, name, req.GetRestore(), "its restore was called off")
	})
}

func (s service) RestoreView(ctx context.Context, req *wire.RestoreViewRequest) (*wire.Job, error) {
	name, nameErr := userTable(req.GetTable())
	base, baseErr := userTable(req.GetBase())
	view := catalog.Entry{Name: name, UID: req.GetUid(), State: catalog.Ready, Base: base, BaseUID: req.GetBaseUid(), Range: rpc.Range(req.GetRange())}
	fault := cmp.Or(nameErr, baseErr, bulk.CheckView(view))
	return s.master.change(ctx, "RestoreView", req, fault, func(ctx context.Context, t *term) error { return t.catalog.RestoreView(ctx, view) })
}

func (s service) StageEntries(ctx context.Context, req *wire.StageEntriesRequest) (*wire.Job, error) {
	_, fault := userTable(req.GetTable())
	return s.master.now(cmp.Or(fault, bulk.CheckEntries(req)), func(t *term) error { return t.staging.Put(ctx, req) })
}

func (s service) Migrate(ctx context.Context, req *wire.MigrateRequest) (*wire.Job, error) {
	name, fault := userTable(req.GetTable())
	return s.master.change(ctx, "Migrate", req, cmp.Or(fault, bulk.CheckMigration(req)), func(ctx context.Context, t *term) error {
		return t.migrations.Migrate(ctx, name, req, t.restores.FreeName)
	})
}

func (s service) RepairRegion(ctx context.Context, req *wire.RepairRequest) (*wire.Job, error) {
	table, key, fault := tableAndKey(req.GetTable(), req.GetKey())
	if staged := req.GetSavepoint(); staged != nil {
		_, err := userTable(table)
		fault = cmp.Or(fault, err, bulk.CheckID(staged.GetStaging()))
	}
	return s.master.change(ctx, "RepairRegion", req, fault, func(ctx context.Context, t *term) error { return t.repairer.Repair(ctx, table, key, req) })
}

func (s service) StageRows(ctx context.Context, req *wire.StageEntriesRequest) (*wire.Job, error) {
	_, fault := userTable(req.GetTable())
	return s.master.now(cmp.Or(fault, bulk.CheckBatch(req)), func(t *term) error { return t.staging.Put(ctx, req) })
}
