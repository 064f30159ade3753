package rowstore

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Service returns the Rows service over the store's regions.
func (s *Store) Service() wire.RowsServer { return service{store: s} }

type service struct {
	wire.UnimplementedRowsServer
	store *Store
}

// answer drops the reply of a request that failed.
func answer[M any](reply *M, err error) (*M, error) {
	if err != nil {
		return nil, err
	}
	return reply, nil
}

func (s service) Get(ctx context.Context, request *wire.GetRequest) (*wire.Row, error) {
	table, key := request.GetTarget().GetTable(), string(request.GetTarget().GetKey())
	if err := region.CheckKey(table, key); err != nil {
		return nil, err
	}
	var reply *wire.Row
	err := s.store.Read(ctx, request.GetTarget(), func(route region.Route, v *rows.View) error {
		if err := v.Unlock(route.Region, request.GetSeal()); err != nil {
			return err
		}
		if objectrow.Holds(route.UID) {
			return rows.ErrObjects(table)
		}
		row, found, err := v.Get(key)
		if err == nil && !found {
			return region.Errorf(region.ErrNoRow, "there is no row %s of %s", region.FormatKey(table, key), table)
		}
		reply = row.Wire()
		return err
	})
	return answer(reply, err)
}

func (s service) Write(ctx context.Context, request *wire.WriteRequest) (*wire.WriteResponse, error) {
	entry, err := rows.WriteEntry(request)
	if err != nil {
		return nil, err
	}
	if entry.Empty() { // Nothing to record, so no reason to make a file.
		return answer(&wire.WriteResponse{}, s.store.Observe(ctx, request.GetTarget(), func(region.Route) error { return nil }))
	}
	outcomes, err := s.store.journal(ctx, request.GetTarget(), entry)
	if err != nil {
		return nil, err
	}
	reply := &wire.WriteResponse{Results: make([]*wire.WriteResponse_Result, len(outcomes))}
	for i, o := range outcomes {
		reply.Results[i] = o.Wire(request.GetTarget().GetTable(), request.GetMutations()[i].GetKey())
	}
	return reply, nil
}

func (s service) Scan(ctx context.Context, request *wire.ScanRequest) (*wire.ScanResponse, error) {
	reply, held := &wire.ScanResponse{}, request.GetSnapshot()
	err := s.store.Observe(ctx, request.GetTarget(), func(route region.Route) (err error) {
		var v *rows.View
		switch {
		case held != 0:
			v, err = s.store.holds.view(route, held)
		case request.GetCut() != 0:
			v, err = s.store.viewAt(ctx, route, request.GetCut())
		default:
			v, err = s.store.view(ctx, route)
		}
		if err != nil {
			return err
		}
		defer v.Release()
		if err := v.Unlock(route.Region, request.GetSeal()); err != nil {
			return err
		}
		if err := v.Fill(reply, route.Region, request); held+request.GetCut() != 0 && errors.Is(err, chunk.ErrLost) {
			return errSnapshotGone(route)
		} else if err != nil {
			return s.store.afterRead(ctx, route, v, err)
		}
		s.store.Charge(route, scannedRowWork*float64(len(reply.GetRows())+int(reply.GetPacked().GetCount())))
		switch wanted := request.GetHold() && len(reply.Resume) > 0; {
		case wanted && held == 0:
			reply.Snapshot, err = s.store.holds.add(route, v)
		case wanted:
			reply.Snapshot = held
			s.store.holds.keep(held, holdIdle)
		case held != 0 && !request.GetHold() && rpc.Range(request.GetRange()).Empty():
			s.store.holds.release(held)
		case held != 0:
			s.store.holds.keep(held, holdFinished)
		}
		return err
	})
	return answer(reply, err)
}

// scannedRowWork is what a row of a scan counts as. A row that is written counts as a request does.
const scannedRowWork = 0.1

func (s service) Inspect(ctx context.Context, t *wire.Target) (*wire.Inspection, error) {
	reply := &wire.Inspection{State: "idle", Reason: "it has never been written"}
	err := s.store.Observe(ctx, t, func(route region.Route) error {
		reply.Load = &wire.Load{Route: rpc.WireRoute(route), Rate: s.store.Rate(route)}
		r, err := s.store.ForReading(ctx, route)
		if r != nil {
			err = inspect(ctx, r, reply)
		}
		if errors.Is(err, region.ErrDamaged) {
			reply.State, reply.Load.Error = "damaged", rpc.WireError(err)
			reply.Reason = reply.Load.Error.GetMessage()
			return nil
		}
		return err
	})
	return answer(reply, err)
}

func inspect(ctx context.Context, r *host.Region, reply *wire.Inspection) error {
	a, err := r.Activate(ctx)
	if err != nil {
		return err
	}
	status := a.Shard.Status()
	reply.JournalId, reply.ImageId = status.JournalID, status.ImageID
	for _, f := range status.Followers {
		reply.Followers = append(reply.Followers, &wire.Follower{Server: f.Server, JournalId: f.JournalID, ImageId: f.ImageID})
	}
	v, err := viewOf(ctx, r)
	if err != nil {
		return err
	}
	defer v.Release()
	if reply.State, reply.Reason = "serving", ""; v.Sealed() {
		reply.State, reply.Reason = "sealed", "its table is being restored or migrated"
	}
	size, err := v.Measure(r.Region())
	reply.Load.Bytes, reply.Load.Rows, reply.Load.SizeSplitKey = size.Bytes, size.Rows, []byte(size.SplitKey)
	return err
}

func (s service) Checkpoint(ctx context.Context, t *wire.Target) (*wire.CheckpointResponse, error) {
	var r *host.Region
	err := s.store.Observe(ctx, t, func(route region.Route) (err error) {
		r, err = s.store.ForReading(ctx, route)
		return err
	})
	reply := &wire.CheckpointResponse{}
	if err != nil || r == nil {
		return answer(reply, err)
	}
	reply.Written, err = r.Checkpoint(ctx)
	return answer(reply, err)
}

func (s service) Seal(ctx context.Context, request *wire.SealRequest) (*wire.SealResponse, error) {
	entry, err := rows.SealEntry(request)
	if err == nil {
		_, err = s.store.journal(ctx, request.GetTarget(), entry)
	}
	return answer(&wire.SealResponse{}, err)
}
