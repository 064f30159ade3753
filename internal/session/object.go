package session

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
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
