package rows

import (
	"context"
	"errors"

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
	err := s.store.Read(ctx, request.GetTarget(), func(route region.Route, v *View) error {
		if err := v.unlock(route.Region, request.GetSeal()); err != nil {
			return err
		}
		if objectrow.Holds(route.UID) {
			return errObjects(table)
		}
		row, found, err := v.Get(key)
		if err == nil && !found {
			return region.Errorf(region.ErrNoRow, "there is no row %s of %s", region.FormatKey(table, key), table)
		}
		reply = wireRow(row)
		return err
	})
	return answer(reply, err)
}

func wireRow(row Row) *wire.Row {
	count := 0
	for range row.Columns {
		count++
	}
	// One allocation holds the key and every value, and another every column.
	bytes := append(make([]byte, 0, len(row.Key)+len(row.columns)), row.Key...)
	columns := make([]wire.Column, count)
	m := &wire.Row{Key: bytes[:len(bytes):len(bytes)], Version: row.Version, Columns: make([]*wire.Column, 0, count)}
	for name, value := range row.Columns {
		bytes = append(bytes[len(bytes):], value...)
		c := &columns[len(m.Columns)]
		c.Name, c.Value = name, bytes[:len(bytes):len(bytes)]
		m.Columns = append(m.Columns, c)
	}
	return m
}

func (s service) Write(ctx context.Context, request *wire.WriteRequest) (*wire.WriteResponse, error) {
	batch, err := checkWrite(request)
	if err != nil {
		return nil, err
	}
	h := header{mark: markOf(request.GetMark()), seal: request.GetSeal(), requestID: string(request.GetRequestId())}
	if batch.count == 0 && h.mark == (mark{}) { // Nothing to record, so no reason to make a file.
		return answer(&wire.WriteResponse{}, s.store.host.Observe(ctx, request.GetTarget(), func(region.Route) error { return nil }))
	}
	outcomes, err := s.store.journal(ctx, request.GetTarget(), opWrite, h, batch)
	if err != nil {
		return nil, err
	}
	reply := &wire.WriteResponse{Results: make([]*wire.WriteResponse_Result, len(outcomes))}
	for i, o := range outcomes {
		reply.Results[i] = o.result(request.GetTarget().GetTable(), request.GetMutations()[i].GetKey())
	}
	return reply, nil
}

func (s service) Scan(ctx context.Context, request *wire.ScanRequest) (*wire.ScanResponse, error) {
	reply, held := &wire.ScanResponse{}, request.GetSnapshot()
	err := s.store.host.Observe(ctx, request.GetTarget(), func(route region.Route) (err error) {
		var v *View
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
		defer v.release()
		if err := v.unlock(route.Region, request.GetSeal()); err != nil {
			return err
		}
		fill := fillPage
		if objectrow.Holds(route.UID) {
			fill = objectPager(route.UID).fill
		}
		if err := fill(reply, v, rpc.Range(request.GetRange()).Intersect(route.Range), request); held+request.GetCut() != 0 && errors.Is(err, chunk.ErrLost) {
			return errSnapshotGone(route)
		} else if err != nil {
			return s.store.afterRead(ctx, route, v, err)
		}
		s.store.host.Charge(route, scannedRowWork*float64(len(reply.GetRows())))
		switch wanted := request.GetHold() && len(reply.Resume) > 0; {
		case wanted && held == 0:
			reply.Snapshot, err = s.store.holds.add(route, v)
		case wanted:
			reply.Snapshot = held
			s.store.holds.keep(held, holdIdle)
		case held != 0:
			s.store.holds.keep(held, holdFinished)
		}
		return err
	})
	return answer(reply, err)
}

// scannedRowWork is what a row of a scan counts as. A row that is written counts as a request does.
const scannedRowWork = 0.1

const framingBytes = 8 // of a row or a column

func fillPage(reply *wire.ScanResponse, v *View, keys region.Range, request *wire.ScanRequest) error {
	bytes := 0
	resume, err := v.Page(keys, request.GetReverse(), func(row Row) (full bool) {
		m := wireRow(row)
		reply.Rows = append(reply.Rows, m)
		bytes += len(row.Key) + len(row.columns) + framingBytes*(1+len(m.Columns))
		return bytes >= rpc.PageBytes || len(reply.Rows) == int(request.GetLimit())
	})
	reply.Resume = []byte(resume)
	return err
}

func (s service) Inspect(ctx context.Context, t *wire.Target) (*wire.Inspection, error) {
	reply := &wire.Inspection{State: "idle", Reason: "it has never been written"}
	err := s.store.host.Observe(ctx, t, func(route region.Route) error {
		reply.Load = &wire.Load{Route: rpc.WireRoute(route), Rate: s.store.host.Rate(route)}
		r, err := s.store.host.ForReading(ctx, route)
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

func inspect(ctx context.Context, r *hosted, reply *wire.Inspection) error {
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
	defer v.release()
	if reply.State, reply.Reason = "serving", ""; v.seal != "" {
		reply.State, reply.Reason = "sealed", "its table is being restored or migrated"
	}
	size, err := v.measure(a.State.region)
	reply.Load.Bytes, reply.Load.Rows, reply.Load.SizeSplitKey = size.Bytes, size.Rows, []byte(size.SplitKey)
	return err
}

func (s service) Checkpoint(ctx context.Context, t *wire.Target) (*wire.CheckpointResponse, error) {
	var r *hosted
	err := s.store.host.Observe(ctx, t, func(route region.Route) (err error) {
		r, err = s.store.host.ForReading(ctx, route)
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
	h := header{mark: markOf(request.GetMark()), seal: request.GetSeal()}
	if h.mark == (mark{}) {
		return nil, region.Errorf(region.ErrInvalid, "only the master seals a region, and this request has no mark")
	}
	if err := checkSeal(h.seal); err != nil {
		return nil, err
	}
	_, err := s.store.journal(ctx, request.GetTarget(), opSeal, h, &Batch{})
	return answer(&wire.SealResponse{}, err)
}
