package session

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// callPatience is how long one attempt at a call may take, which is more than a method may.
const callPatience = 12 * time.Second

// Call has the owner of key run a method, under one request id however often it is sent.
func (t *Table) Call(ctx context.Context, key string, request *wire.CallRequest) (response *wire.CallResponse, err error) {
	if err := t.Check(key); err != nil {
		return nil, err
	}
	began, uncertain, uid := time.Now(), false, ""
	err = t.Attempt(ctx, "call an object of ", func(brief context.Context, s Scope) error {
		r, err := s.LocateRow(brief, key)
		if err != nil {
			return err
		}
		if uncertain && r.UID != uid && !request.GetReadOnly() {
			return Supplanted(s.Name)
		}
		uid = r.UID
		if request.Target = rpc.Target(r, key); request.RequestId == nil && !request.GetReadOnly() {
			request.RequestId = rpc.NewRequestID()
		}
		request.Unanswered = request.GetUnanswered() || uncertain
		patience := callPatience
		if timeout := t.Session.timeout; timeout > 0 {
			patience = min(patience, timeout-time.Since(began))
		}
		long, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		err = t.Session.Send(long, s.Routes, r, slowCallCheckEvery, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
			response, err = wire.NewObjectsClient(conn).Call(ctx, request)
			return err
		})
		uncertain = uncertain || MayHaveWritten(err)
		return rpc.Repeatable(err)
	})
	if err != nil && uncertain && !request.GetReadOnly() {
		err = UnknownOutcome(err)
	}
	return response, err
}

// Deliver has send make one call to the owner of key, and again for a moment if that is refused. The caller keeps the
// messages, and tries again later.
func (t *Table) Deliver(ctx context.Context, key string, send func(context.Context, region.Route, wire.ObjectsClient) error) error {
	const persistFor = time.Second
	if err := t.Check(key); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, persistFor+callPatience)
	defer cancel()
	began := time.Now()
	return t.Attempt(ctx, "deliver to ", func(brief context.Context, s Scope) error {
		r, err := s.LocateRow(brief, key)
		if err == nil {
			err = rpc.Repeatable(t.Session.Send(ctx, s.Routes, r, slowCallCheckEvery, func(ctx context.Context, conn grpc.ClientConnInterface) error {
				return send(ctx, r, wire.NewObjectsClient(conn))
			}))
		}
		if Transient(err) && time.Since(began) > persistFor {
			return FinalError{err}
		}
		return err
	})
}
