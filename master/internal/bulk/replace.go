package bulk

import (
	"context"
	"errors"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// dropIfEmpty clears the way for a restore of the table that a program of objects made as it started.
//
// It seals the table before it looks, or a call could be acknowledged between the look and the drop. The seals are
// journalled as leftovers first, so unless the table is dropped they are soon removed, by this master or the next.
func (r *Restores) dropIfEmpty(ctx context.Context, name, uid, seal string) error {
	release, err := r.locks.Acquire(ctx, keylock.ToCreateOrDrop(name)...)
	if err != nil {
		return err
	}
	defer release()
	entry, err := r.system.Table(ctx, name)
	if errors.Is(err, region.ErrNoTable) {
		return nil
	} else if err != nil || entry.UID != uid || !objectrow.Holds(uid) {
		return err
	}
	if settings, err := systable.NewSettings(r.system).Read(ctx, uid); err != nil || settings.GetProtect() {
		return err
	}
	var forget []state.Edit
	for page, err := range r.system.Pages(ctx, systable.RowsOf(name, region.Range{})) {
		if err != nil {
			return err
		}
		for _, row := range page {
			if empty, err := r.sealAndLook(ctx, row, seal); err != nil || !empty {
				return err
			}
			forget = append(forget, r.state.Sealed.Delete(state.RegionKey(row)))
		}
	}
	p := reshape.NewProcedure(ctx, change.Drop, name, "it was empty, and a restore takes its place")
	p.Uid, p.Group = uid, entry.Group
	return r.procedures.Begin(ctx, p, forget...)
}

func (r *Restores) sealAndLook(ctx context.Context, row region.Route, seal string) (empty bool, err error) {
	if err := r.seals.noteLeftovers([]region.Route{row}); err != nil {
		return false, err
	}
	if err := r.system.CallOnce(ctx, row, r.seals.call(seal)); err != nil {
		return false, err
	}
	err = r.system.CallOnce(ctx, row, func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface) error {
		request := &wire.ScanRequest{Target: rpc.Target(route, route.Start), Seal: seal, Limit: 1, Show: wire.ScanRequest_SHOW_STORED}
		page, err := wire.NewRowsClient(conn).Scan(ctx, request)
		empty = len(page.GetRows()) == 0 && len(page.GetResume()) == 0
		return err
	})
	return empty, err
}
