package master

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// admin is the service that users call. This file has the calls that start a job; report.go has the rest.
type admin struct {
	wire.UnimplementedAdminServer
	master *Master
}

// userName checks the name of a table or a view that is to be created or dropped.
func userName(name string) (string, error) {
	if region.IsSystem(name) {
		return "", region.Errorf(region.ErrInvalid, "%s is a system table: it can only be read", name)
	}
	return catalog.Canonical(name), region.CheckTable(name)
}

// tableAndKey checks a key of a table, which may be a system table.
func tableAndKey(table string, key []byte) (string, string, error) {
	if err := region.CheckTable(table); err != nil {
		return "", "", err
	}
	return catalog.Canonical(table), string(key), region.CheckKey(table, string(key))
}

// named runs a job on a name that has passed its check.
func (a admin) named(ctx context.Context, req *wire.NameRequest, check func(string) (string, error), work func(*reign, context.Context, string) error) (*wire.Job, error) {
	name, err := check(req.GetName())
	if err != nil {
		return nil, err
	}
	return a.master.request(ctx, req.GetRequestId(), func(ctx context.Context, r *reign) error { return work(r, ctx, name) })
}

func (a admin) keyed(ctx context.Context, id, table string, key []byte, work func(*reign, context.Context, string, string) error) (*wire.Job, error) {
	table, at, err := tableAndKey(table, key)
	if err != nil {
		return nil, err
	}
	return a.master.request(ctx, id, func(ctx context.Context, r *reign) error { return work(r, ctx, table, at) })
}

func anyTable(name string) (string, error)     { return catalog.Canonical(name), region.CheckTable(name) }
func databaseName(name string) (string, error) { return name, region.CheckName("database", name) }
func serverName(name string) (string, error)   { return name, nil }

func (a admin) CreateTable(ctx context.Context, req *wire.CreateTableRequest) (*wire.Job, error) {
	name, err := userName(req.GetTable())
	if err != nil {
		return nil, err
	}
	return a.master.request(ctx, req.GetRequestId(), func(ctx context.Context, r *reign) error { return r.createTable(ctx, name, req) })
}

func (a admin) DropTable(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	return a.named(ctx, req, userName, (*reign).dropTable)
}

func (a admin) Split(ctx context.Context, req *wire.KeyRequest) (*wire.Job, error) {
	return a.keyed(ctx, req.GetRequestId(), req.GetTable(), req.GetKey(), (*reign).splitAt)
}

func (a admin) Merge(ctx context.Context, req *wire.KeyRequest) (*wire.Job, error) {
	return a.keyed(ctx, req.GetRequestId(), req.GetTable(), req.GetKey(), (*reign).mergeAt)
}

func (a admin) Move(ctx context.Context, req *wire.MoveRequest) (*wire.Job, error) {
	return a.keyed(ctx, req.GetRequestId(), req.GetTable(), req.GetKey(), func(r *reign, ctx context.Context, table, key string) error {
		return r.moveTo(ctx, table, key, req.GetServer())
	})
}

func (a admin) Drain(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	return a.named(ctx, req, serverName, (*reign).drain)
}

func (a admin) Undrain(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	return a.named(ctx, req, serverName, (*reign).undrain)
}

func (a admin) Balance(ctx context.Context, req *wire.BalanceRequest) (*wire.Job, error) {
	return a.master.request(ctx, req.GetRequestId(), func(ctx context.Context, r *reign) error {
		if req.GetMode() == wire.BalanceRequest_MODE_NOW {
			return r.balanceNow(ctx)
		}
		return r.setPaused(ctx, req.GetMode() == wire.BalanceRequest_MODE_PAUSE)
	})
}

func (a admin) Checkpoint(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	return a.named(ctx, req, anyTable, (*reign).checkpoint)
}

func (a admin) Check(ctx context.Context, req *wire.CheckRequest) (*wire.Job, error) {
	return a.master.request(ctx, req.GetRequestId(), func(ctx context.Context, r *reign) error { return r.check(ctx) })
}

func (a admin) CreateDatabase(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	return a.named(ctx, req, databaseName, (*reign).createDatabase)
}

func (a admin) DropDatabase(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	return a.named(ctx, req, databaseName, (*reign).dropDatabase)
}

func (a admin) CreateView(ctx context.Context, req *wire.CreateViewRequest) (*wire.Job, error) {
	name, nameErr := userName(req.GetView())
	base, baseErr := anyTable(req.GetBase())
	if region.IsSystem(base) {
		baseErr = region.Errorf(region.ErrInvalid, "%s is a system table: it cannot have views", base)
	}
	keys := rpc.Range(req.GetRange())
	for _, err := range []error{nameErr, baseErr, region.CheckKey(base, keys.Start), region.CheckKey(base, keys.End)} {
		if err != nil {
			return nil, err
		}
	}
	return a.master.request(ctx, req.GetRequestId(), func(ctx context.Context, r *reign) error { return r.createView(ctx, name, base, keys) })
}

func (a admin) DropView(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	return a.named(ctx, req, userName, (*reign).dropView)
}
