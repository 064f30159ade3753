package objects

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Mend makes an operator's change in the object's turn. The region remembers the request's id in the same entry.
// Otherwise a repeat would find the message gone and report a failure, or undo what a later call has written.
func (s service) Mend(ctx context.Context, request *wire.MendRequest) (*wire.MendResponse, error) {
	key := string(request.GetTarget().GetKey())
	err := method.CheckObjectKey(key)
	if err == nil && request.GetShow() == nil {
		err = rows.CheckRequestID(request.GetRequestId())
	}
	if err != nil {
		return nil, err
	}
	p, err := s.server.partition(ctx, request.GetTarget())
	if err != nil {
		return nil, err
	}
	switch saved := request.GetRevert(); {
	case request.GetShow() != nil:
		return p.parkings(ctx, key)
	case request.GetResume() != nil:
		return p.resume(ctx, key)
	case saved != nil && saved.GetUid() != p.route.UID:
		return nil, region.Errorf(region.ErrInvalid, "table %s is not the one that was saved", p.route.Table)
	}
	m := mending{request: request, steady: s.server.steady}
	for m.response == nil {
		if err := p.inTurn(ctx, key, toTidy, m.decide); err != nil {
			return nil, err
		}
		if m.response == nil && ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return m.response, nil
}

// A mending is one attempt at a change. It takes one turn, unless it clears an object that is too large for that.
type mending struct {
	request  *wire.MendRequest
	steady   func() time.Time
	response *wire.MendResponse // nil while another turn is needed
}

func (m *mending) decide(t *turn) (decision, error) {
	txn, id := t.begin(time.Now()), string(m.request.GetRequestId())
	txn.Steady = m.steady
	_, repeated, err := t.recall(id)
	if err == nil && !repeated {
		err = txn.Mend(m.request)
	}
	if errors.Is(err, method.ErrTooLargeToClear) {
		txn = t.begin(time.Now())
		return decision{txn: txn}, txn.Shrink()
	}
	m.response = &wire.MendResponse{}
	if errors.Is(err, region.ErrNoRow) || errors.Is(err, region.ErrInvalid) || errors.Is(err, region.ErrUnknownOutcome) {
		m.response.Error = rpc.WireError(err)
		return decision{}, nil
	}
	if err != nil || repeated {
		return decision{}, err
	}
	d, err := decided(t, txn)
	return decision{txn: txn, id: id, response: txn.Encode(&wire.CallResponse{}), timers: unblocked(txn), stale: d.stale}, err
}

// parkings says which of an object's methods are parked. It takes no turn, so an object that is stuck can be looked at.
func (p *partition) parkings(ctx context.Context, key string) (*wire.MendResponse, error) {
	select {
	case <-p.reviewed:
	case <-ctx.Done():
		return nil, region.Errorf(region.ErrUnavailable, "region %s is being opened", p.route.Name())
	}
	response := &wire.MendResponse{}
	for _, parking := range p.server.docket.Parkings(p.route.Table, key) {
		response.Parked = append(response.Parked, &wire.MendResponse_Parking{Method: parking.Method, Until: parking.Until.UnixMicro()})
	}
	return response, p.server.Observe(ctx, rpc.Target(p.route, key), func(region.Route) error { return nil })
}

// resume writes nothing to the region, since a parking is not kept there.
func (p *partition) resume(ctx context.Context, key string) (*wire.MendResponse, error) {
	response, err := p.parkings(ctx, key)
	if err != nil || len(response.GetParked()) == 0 {
		return response, err
	}
	return response, p.inTurn(ctx, key, toTidy, func(*turn) (decision, error) {
		return decision{}, p.server.docket.Resume(ctx, p.route.Table, key)
	})
}

// unblocked returns a timer for each receiver of a message that has been removed. The later messages for that
// receiver would otherwise wait out the pause of one that is gone.
func unblocked(txn *method.Txn) (timers []timer) {
	txn.Rows().Writes.Scan(func(row string, w method.Write) bool {
		if t, _ := timerOf(row, ""); w.Deleted && t.part == objectrow.Outbox {
			timers = append(timers, t)
		}
		return true
	})
	return timers
}
