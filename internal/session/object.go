package session

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/lazy"
	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// callPatience is how long one attempt at a call may take, which is more than a method may.
const callPatience = 12 * time.Second

// Call has the owner of key run a method, under one request id however often it is sent.
func (t *Table) Call(ctx context.Context, key string, request *wire.CallRequest) (response *wire.CallResponse, err error) {
	writes := !request.GetReadOnly()
	err = t.toObject(ctx, "call an object of ", key, writes, func(ctx context.Context, owner wire.ObjectsClient, target *wire.Target, again bool) (err error) {
		if request.RequestId == nil && writes {
			request.RequestId = rpc.NewRequestID()
		}
		request.Target, request.Unanswered = target, request.GetUnanswered() || again
		response, err = owner.Call(ctx, request)
		return err
	})
	return response, err
}

// Mend has the owner of key make an operator's change, under one request id however often it is sent.
func (t *Table) Mend(ctx context.Context, key string, request *wire.MendRequest) error {
	var response *wire.MendResponse
	err := t.toObject(ctx, "mend an object of ", key, true, func(ctx context.Context, owner wire.ObjectsClient, target *wire.Target, _ bool) (err error) {
		if request.Target = target; request.RequestId == nil {
			request.RequestId = rpc.NewRequestID()
		}
		response, err = owner.Mend(ctx, request)
		return err
	})
	return cmp.Or(err, rpc.Error(response.GetError()))
}

// An objectAttempt sends a request once. Again says that an earlier attempt may have been carried out.
type objectAttempt func(ctx context.Context, owner wire.ObjectsClient, target *wire.Target, again bool) error

// toObject makes attempts until the owner of key responds.
func (t *Table) toObject(ctx context.Context, what, key string, writes bool, send objectAttempt) error {
	if err := t.Check(key); err != nil {
		return err
	}
	began, uncertain, uid := time.Now(), false, ""
	err := t.Attempt(ctx, what, func(brief context.Context, s Scope) error {
		r, err := s.LocateRow(brief, key)
		if err != nil {
			return err
		}
		if uncertain && r.UID != uid && writes {
			return Supplanted(s.Name)
		}
		uid = r.UID
		patience := callPatience
		if timeout := t.Session.timeout; timeout > 0 {
			patience = min(patience, timeout-time.Since(began))
		}
		long := lazy.WithTimeout(tracing.Beneath(ctx, brief), patience)
		defer long.Release()
		err = t.Session.Send(long, s.Routes, r, slowCallCheckEvery, func(ctx context.Context, conn grpc.ClientConnInterface) error {
			return send(ctx, wire.NewObjectsClient(conn), rpc.Target(r, key), uncertain)
		})
		uncertain = uncertain || MayHaveWritten(err)
		return rpc.Repeatable(err)
	})
	if err != nil && uncertain && writes {
		return UnknownOutcome(err)
	}
	return err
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
	return t.attempt(ctx, "deliver to ", false, func(brief context.Context, s Scope) error {
		r, err := s.LocateRow(brief, key)
		if err == nil {
			err = rpc.Repeatable(t.Session.Send(tracing.Beneath(ctx, brief), s.Routes, r, slowCallCheckEvery, func(ctx context.Context, conn grpc.ClientConnInterface) error {
				return send(ctx, r, wire.NewObjectsClient(conn))
			}))
		}
		if Transient(err) && time.Since(began) > persistFor {
			return FinalError{err}
		}
		return err
	})
}
