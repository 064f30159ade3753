package master

import (
	"cmp"
	"context"
	"crypto/sha256"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// These are the calls by which users start a job; report.go has the rest.

func (s service) CreateTable(ctx context.Context, req *wire.CreateTableRequest) (*wire.Job, error) {
	name, fault := userTable(req.GetTable())
	return s.master.change(ctx, "CreateTable", req, fault, func(ctx context.Context, t *term) error { return t.tables.Create(ctx, name, req, t.restores.FreeName) })
}

func (s service) DropTable(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	name, fault := userTable(req.GetName())
	return s.master.change(ctx, "DropTable", req, fault, func(ctx context.Context, t *term) error { return t.tables.Drop(ctx, name) })
}

func (s service) Split(ctx context.Context, req *wire.KeyRequest) (*wire.Job, error) {
	table, key, fault := tableAndKey(req.GetTable(), req.GetKey())
	return s.master.change(ctx, "Split", req, fault, func(ctx context.Context, t *term) error { return t.procedures.SplitAt(ctx, table, key) })
}

func (s service) Merge(ctx context.Context, req *wire.KeyRequest) (*wire.Job, error) {
	table, key, fault := tableAndKey(req.GetTable(), req.GetKey())
	return s.master.change(ctx, "Merge", req, fault, func(ctx context.Context, t *term) error { return t.procedures.MergeAt(ctx, table, key) })
}

func (s service) Move(ctx context.Context, req *wire.MoveRequest) (*wire.Job, error) {
	table, key, fault := tableAndKey(req.GetTable(), req.GetKey())
	return s.master.change(ctx, "Move", req, fault, func(ctx context.Context, t *term) error { return t.procedures.MoveTo(ctx, table, key, req.GetServer()) })
}

func (s service) Drain(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	return s.master.change(ctx, "Drain", req, nil, func(ctx context.Context, t *term) error { return t.balancer.Drain(ctx, req.GetName()) })
}

func (s service) Undrain(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	return s.master.change(ctx, "Undrain", req, nil, func(ctx context.Context, t *term) error { return t.balancer.Undrain(ctx, req.GetName()) })
}

func (s service) Balance(ctx context.Context, req *wire.BalanceRequest) (*wire.Job, error) {
	var fault error
	if req.GetMode().Descriptor().Values().ByNumber(req.GetMode().Number()) == nil {
		fault = region.Errorf(region.ErrInvalid, "unknown mode %d of a balance", req.GetMode())
	}
	return s.master.change(ctx, "Balance", req, fault, func(ctx context.Context, t *term) error {
		if req.GetMode() == wire.BalanceRequest_MODE_NOW {
			return t.balancer.Balance(ctx)
		}
		return t.pause.Set(ctx, req.GetMode() == wire.BalanceRequest_MODE_PAUSE)
	})
}

func (s service) Checkpoint(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	name, fault := anyTable(req.GetName())
	return s.master.job(ctx, req, fault, func(ctx context.Context, t *term) error { return t.checker.Checkpoint(ctx, name) })
}

func (s service) Check(ctx context.Context, req *wire.CheckRequest) (*wire.Job, error) {
	return s.master.job(ctx, req, nil, func(ctx context.Context, t *term) error { return t.checker.Check(ctx, req.GetDeep()) })
}

func (s service) CreateDatabase(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	fault := region.CheckName("database", req.GetName())
	return s.master.change(ctx, "CreateDatabase", req, fault, func(ctx context.Context, t *term) error { return t.catalog.CreateDatabase(ctx, req.GetName()) })
}

func (s service) DropDatabase(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	fault := region.CheckName("database", req.GetName())
	return s.master.change(ctx, "DropDatabase", req, fault, func(ctx context.Context, t *term) error { return t.catalog.DropDatabase(ctx, req.GetName()) })
}

func (s service) CreateView(ctx context.Context, req *wire.CreateViewRequest) (*wire.Job, error) {
	name, nameErr := userTable(req.GetView())
	base, baseErr := anyTable(req.GetBase())
	if region.IsSystem(base) {
		baseErr = region.Errorf(region.ErrInvalid, "%s is a system table: it cannot have views", base)
	}
	keys := rpc.Range(req.GetRange())
	fault := cmp.Or(nameErr, baseErr, region.CheckKey(base, keys.Start), region.CheckKey(base, keys.End))
	return s.master.change(ctx, "CreateView", req, fault, func(ctx context.Context, t *term) error { return t.catalog.CreateView(ctx, name, base, keys) })
}

func (s service) DropView(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	name, fault := userTable(req.GetName())
	return s.master.change(ctx, "DropView", req, fault, func(ctx context.Context, t *term) error { return t.catalog.DropView(ctx, name) })
}

func (s service) CreateUser(ctx context.Context, req *wire.CreateUserRequest) (*wire.Job, error) {
	user, fault := checkUser(req.GetUser(), req.GetTokenHash())
	return s.master.change(ctx, "CreateUser", req, fault, func(ctx context.Context, t *term) error { return t.catalog.CreateUser(ctx, user) })
}

func (s service) RotateUser(ctx context.Context, req *wire.RotateUserRequest) (*wire.Job, error) {
	const longest = 366 * 24 * time.Hour
	user, fault := checkUser(req.GetUser(), req.GetTokenHash())
	if req.GetKeepOldMillis() > uint64(longest.Milliseconds()) {
		fault = region.Errorf(region.ErrInvalid, "an old token can be kept for at most a year")
	}
	return s.master.change(ctx, "RotateUser", req, fault, func(ctx context.Context, t *term) error {
		return t.catalog.RotateUser(ctx, user, time.Duration(req.GetKeepOldMillis())*time.Millisecond)
	})
}

func checkUser(name string, tokenHash []byte) (catalog.User, error) {
	if n := len(tokenHash); n != sha256.Size {
		return catalog.User{}, region.Errorf(region.ErrInvalid, "the hash of a token is %d bytes, not %d", sha256.Size, n)
	}
	return catalog.User{Name: name, TokenHash: [sha256.Size]byte(tokenHash)}, region.CheckName("user", name)
}

func (s service) DropUser(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	fault := region.CheckName("user", req.GetName())
	return s.master.change(ctx, "DropUser", req, fault, func(ctx context.Context, t *term) error { return t.catalog.DropUser(ctx, req.GetName()) })
}

func (s service) Grant(ctx context.Context, req *wire.GrantRequest) (*wire.Job, error) {
	g, fault := checkGrant(req)
	return s.master.change(ctx, "Grant", req, fault, func(ctx context.Context, t *term) error { return t.catalog.Grant(ctx, req.GetUser(), g) })
}

func (s service) Revoke(ctx context.Context, req *wire.GrantRequest) (*wire.Job, error) {
	g, fault := checkGrant(req)
	return s.master.change(ctx, "Revoke", req, fault, func(ctx context.Context, t *term) error { return t.catalog.Revoke(ctx, req.GetUser(), g) })
}

func checkGrant(req *wire.GrantRequest) (catalog.Grant, error) {
	g, err := catalog.ParseGrant(req.GetRight(), req.GetScope())
	return g, cmp.Or(err, region.CheckName("user", req.GetUser()))
}
