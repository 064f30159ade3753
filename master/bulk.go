package master

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// mostRestoredNumber is the most that a savepoint holds. [counters.restoreEpoch] is stricter.
	mostRestoredNumber = 1 << 52

	uidBytes, hashBytes = catalog.UIDBytes, sha256.Size
)

// bulk is the service that restores and migrates. It checks requests; restore.go and migrate.go do the work.
type bulk struct {
	wire.UnimplementedBulkServer
	master *Master
}

// job runs work on a user's table, unless its name or the rest of the request has a fault.
func (b bulk) job(ctx context.Context, id, table string, fault error, work func(ctx context.Context, r *reign, name string) error) (*wire.Job, error) {
	name, err := userName(table)
	if err = cmp.Or(err, fault); err != nil {
		return nil, err
	}
	return b.master.request(ctx, id, func(ctx context.Context, r *reign) error { return work(ctx, r, name) })
}

// now is job for work that is quick, and the same however often it is done.
func (b bulk) now(table string, fault error, work func(r *reign, name string) error) (*wire.Job, error) {
	name, err := userName(table)
	if err = cmp.Or(err, fault); err != nil {
		return nil, err
	}
	r, err := b.master.current()
	if err != nil {
		return nil, err
	}
	if err = work(r, name); err != nil && r.ctx.Err() != nil {
		return nil, b.master.notLeading()
	}
	return &wire.Job{Done: true}, err
}

func (b bulk) BeginRestore(ctx context.Context, req *wire.BeginRestoreRequest) (*wire.Job, error) {
	return b.job(ctx, req.GetRequestId(), req.GetTable(), checkRestore(req), func(ctx context.Context, r *reign, name string) error {
		return r.beginRestore(ctx, name, req)
	})
}

func (b bulk) RenewRestore(_ context.Context, req *wire.RestoreRequest) (*wire.Job, error) {
	return b.now(req.GetTable(), checkBulkID(req.GetRestore()), func(r *reign, name string) error {
		if _, err := r.restoreOf(name, req.GetRestore()); err != nil {
			return err
		}
		return r.commit(r.heard(&edit{}, keyRenewed+req.GetRestore()))
	})
}

func (b bulk) CommitRestore(ctx context.Context, req *wire.RestoreRequest) (*wire.Job, error) {
	return b.job(ctx, req.GetRequestId(), req.GetTable(), checkBulkID(req.GetRestore()), func(ctx context.Context, r *reign, name string) error {
		return r.commitRestore(ctx, name, req.GetRestore())
	})
}

func (b bulk) AbandonRestore(ctx context.Context, req *wire.RestoreRequest) (*wire.Job, error) {
	return b.job(ctx, req.GetRequestId(), req.GetTable(), checkBulkID(req.GetRestore()), func(ctx context.Context, r *reign, name string) error {
		return r.abandonRestore(ctx, name, req.GetRestore(), "its restore was called off")
	})
}

func (b bulk) RestoreView(ctx context.Context, req *wire.RestoreViewRequest) (*wire.Job, error) {
	base, err := userName(req.GetBase())
	view := catalog.Entry{UID: req.GetUid(), State: catalog.Ready, Base: base, BaseUID: req.GetBaseUid(), Range: rpc.Range(req.GetRange())}
	fault := cmp.Or(err, checkHex("uid", view.UID, uidBytes), checkHex("uid", view.BaseUID, uidBytes),
		region.CheckKey(base, view.Range.Start), region.CheckKey(base, view.Range.End))
	return b.job(ctx, req.GetRequestId(), req.GetTable(), fault, func(ctx context.Context, r *reign, name string) error {
		view.Name = name
		return r.restoreView(ctx, view)
	})
}

func (b bulk) StageEntries(ctx context.Context, req *wire.StageEntriesRequest) (*wire.Job, error) {
	return b.now(req.GetTable(), cmp.Or(checkBulkID(req.GetStaging()), checkStaged(req)), func(r *reign, _ string) error {
		return r.stage(ctx, req.GetStaging(), req.GetIndex(), req.GetBatch())
	})
}

func (b bulk) Migrate(ctx context.Context, req *wire.MigrateRequest) (*wire.Job, error) {
	fault := cmp.Or(checkBulkID(req.GetStaging()), checkHex("hash", req.GetHash(), hashBytes))
	return b.job(ctx, req.GetRequestId(), req.GetTable(), fault, func(ctx context.Context, r *reign, name string) error {
		return r.migrate(ctx, name, req)
	})
}

// checkBulkID checks the id of a restore or a staging, which becomes a seal and part of a path.
func checkBulkID(id string) error {
	const leastBytes = 16
	foreign := func(c rune) bool { return (c < '0' || c > '9') && (c < 'A' || c > 'Z') && (c < 'a' || c > 'z') }
	if len(id) < leastBytes || len(id) > mostRequestIDBytes || strings.ContainsFunc(id, foreign) {
		return region.Errorf(region.ErrInvalid, "bad id %.64q: it is %d to %d letters and digits", id, leastBytes, mostRequestIDBytes)
	}
	return nil
}

// checkHex is what keeps a uid from naming the shards of a system table, or a path outside the store.
func checkHex(what, text string, bytes int) error {
	if decoded, err := hex.DecodeString(text); err != nil || len(decoded) != bytes || hex.EncodeToString(decoded) != text {
		return region.Errorf(region.ErrInvalid, "bad %s %.64q: it is %d hex digits, in lower case", what, text, 2*bytes)
	}
	return nil
}

func checkRestore(req *wire.BeginRestoreRequest) error {
	err := cmp.Or(checkBulkID(req.GetRestore()), checkHex("uid", req.GetUid(), uidBytes))
	if req.GetMigratedHash() != "" {
		err = cmp.Or(err, checkHex("hash", req.GetMigratedHash(), hashBytes))
	}
	if req.GetGroup() != "" {
		err = cmp.Or(err, region.CheckName("group", req.GetGroup()))
	}
	switch {
	case err != nil:
		return err
	case max(req.GetEpoch(), req.GetDataVersion()) > mostRestoredNumber:
		return region.Errorf(region.ErrInvalid, "the epoch or the data version is too high; the limit is %d", uint64(mostRestoredNumber))
	case len(req.GetSplitKeys()) >= mostNewRegions:
		return region.Errorf(region.ErrInvalid, "a table starts with at most %d regions", mostNewRegions)
	case req.GetGroup() != "" && len(req.GetFilled()) > 0:
		return region.Errorf(region.ErrInvalid, "a table in group %s has no rows to restore", req.GetGroup())
	}
	var last []byte
	for i, key := range req.GetSplitKeys() {
		if len(key) > region.MaxKeyBytes || string(key) <= string(last) {
			return cmp.Or(region.CheckKey("", string(key)), region.Errorf(region.ErrInvalid, "split keys must rise, and key %d does not", i+1))
		}
		last = key
	}
	for i, n := range req.GetFilled() {
		if int(n) > len(req.GetSplitKeys()) || (i > 0 && n <= req.GetFilled()[i-1]) {
			return region.Errorf(region.ErrInvalid, "region %d is out of order, or past the last", n)
		}
	}
	return nil
}
