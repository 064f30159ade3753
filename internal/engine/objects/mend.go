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
// Otherwise a repeat would find the message gone, and report a failure.
func (s service) Mend(ctx context.Context, request *wire.MendRequest) (*wire.MendResponse, error) {
	key, id := string(request.GetTarget().GetKey()), string(request.GetRequestId())
	if err := rows.CheckRequestID(request.GetRequestId()); err != nil {
		return nil, err
	}
	p, err := s.server.partition(ctx, request.GetTarget())
	if err != nil {
		return nil, err
	}
	response := &wire.MendResponse{}
	err = p.inTurn(ctx, key, toTidy, func(t *turn) (decision, error) {
		txn := t.begin(time.Now())
		_, repeated, err := t.recall(id)
		if err == nil && !repeated {
			err = mend(txn, request)
		}
		if errors.Is(err, region.ErrNoRow) || errors.Is(err, region.ErrUnknownOutcome) {
			response.Error = rpc.WireError(err)
			return decision{}, nil
		}
		if err != nil || repeated {
			return decision{}, err
		}
		return decision{txn: txn, id: id, response: txn.Encode(&wire.CallResponse{}), timers: unblocked(txn)}, nil
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

func mend(txn *method.Txn, request *wire.MendRequest) error {
	switch action := request.GetAction().(type) {
	case *wire.MendRequest_Retry:
		return txn.Retry(action.Retry.GetId())
	case *wire.MendRequest_Discard:
		return txn.Discard(action.Discard.GetId())
	default:
		return region.Errorf(region.ErrInvalid, "the request has no action that this server knows")
	}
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
