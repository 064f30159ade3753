package objects

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// ObjectsService returns the Objects service.
func (s *Server) ObjectsService() wire.ObjectsServer { return service{server: s} }

type service struct {
	wire.UnimplementedObjectsServer
	server *Server
}

// A call is one attempt at a request.
type call struct {
	*partition
	request  *wire.CallRequest
	handler  *method.Handler // nil if this server lacks it
	id       string          // empty if the request needs none
	response *wire.CallResponse
}

func (s service) Call(ctx context.Context, request *wire.CallRequest) (_ *wire.CallResponse, err error) {
	c, key := call{request: request}, string(request.GetTarget().GetKey())
	err = method.CheckCall(key, request.GetMethod(), string(request.GetIdempotencyKey()), request.GetArgument())
	if err == nil && !request.GetReadOnly() && len(request.GetIdempotencyKey()) == 0 {
		c.id, err = string(request.GetRequestId()), rows.CheckRequestID(request.GetRequestId())
	}
	if err == nil {
		c.partition, err = s.server.partition(ctx, request.GetTarget())
	}
	if err != nil {
		return nil, err
	}
	c.handler = s.server.config.Handlers.Find(c.route.Table, request.GetMethod())
	writing := c.handler != nil && !c.handler.ReadOnly()
	if writing && request.GetReadOnly() {
		return nil, region.Errorf(region.ErrDenied, "method %s of %s writes, and this call may only read", request.GetMethod(), c.route.Table)
	}
	if err := c.inTurn(ctx, key, writing, func(t *turn) (decision, error) { return c.decide(ctx, t) }); err != nil {
		return nil, err
	}
	return c.response, nil
}

// decide looks for a receipt first: a newer server may have run a method that this one lacks.
func (c *call) decide(ctx context.Context, t *turn) (d decision, err error) {
	txn := method.NewTxn(t.key, time.Now(), &t.overlay)
	if c.response, err = c.recall(t, txn); c.response != nil || err != nil {
		return d, err
	}
	switch config := &c.server.config; {
	case c.handler == nil:
		c.response = &wire.CallResponse{Error: rpc.WireError(config.Handlers.Unknown(config.Server, c.route.Table, c.request.GetMethod()))}
		return d, nil
	case c.handler.ReadOnly(): // Nothing comes of it once its caller has left.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.ctx, cancel)()
		c.response, err = c.run(ctx, t, c.handler, txn, c.request.GetArgument())
		return d, err
	}
	if c.response, err = c.run(c.ctx, t, c.handler, txn, c.request.GetArgument()); err != nil {
		return d, err
	}
	// An error gets a receipt too, or an attempt that was delayed could succeed after this one was refused.
	response, err := proto.Marshal(c.response)
	if err != nil {
		return d, err
	}
	if d, err = decided(t, txn); c.id == "" {
		txn.Remember(c.request, string(response))
	} else {
		d.id, d.response = c.id, string(response)
	}
	return d, err
}

func (c *call) recall(t *turn, txn *method.Txn) (*wire.CallResponse, error) {
	if c.request.GetReadOnly() {
		return nil, nil
	} else if c.id == "" {
		return txn.Recall(c.request)
	}
	switch response, found, err := t.recall(c.id); {
	case found:
		return method.DecodeResponse(response)
	case !errors.Is(err, region.ErrUnknownOutcome):
		return nil, err
	case c.handler != nil && c.handler.ReadOnly():
		return nil, nil
	default:
		return &wire.CallResponse{Error: rpc.WireError(err)}, nil
	}
}

// decided returns the decision to commit a transaction, with the alarm that it replaces, if any.
func decided(t *turn, txn *method.Txn) (decision, error) {
	d, row := decision{txn: txn}, objectrow.Key(t.key, objectrow.Alarm, "")
	if _, written := txn.Rows().Writes.Get(row); !written {
		return d, nil
	}
	old, found, err := t.overlay.Get(row)
	if found {
		d.stale, _ = timerOf(row, old)
	}
	return d, err
}

// run is [method.Handler.Run] within the server's bounds, and in its log and its metrics.
func (p *partition) run(ctx context.Context, t *turn, h *method.Handler, txn *method.Txn, argument []byte) (*wire.CallResponse, error) {
	s := p.server
	if t.abandoned.Load() >= maxAbandonedOfAnObject || s.abandoned.Load() >= maxAbandoned {
		return nil, region.Errorf(region.ErrUnavailable, "too many methods have run past their time and not returned; the limit is %d for an object and %d for a server",
			maxAbandonedOfAnObject, maxAbandoned)
	}
	outcome, err := h.Run(ctx, txn, argument)
	if outcome.Stack != nil {
		p.warn("a method panicked", t.key, "method", h.Name(), "error", outcome.Response.GetError().GetMessage(), "stack", string(outcome.Stack))
	}
	if outcome.Running != nil {
		p.abandon(t, outcome.Running)
	}
	s.Charge(p.route, time.Since(txn.Now()).Seconds()*1000-1) // A method counts as a request for each millisecond that it runs.
	if err == nil && s.config.Observe != nil {
		kind := cmp.Or(outcome.Response.GetError().GetKind(), "ok")
		if outcome.Response.GetOwn() {
			kind = "own"
		}
		s.config.Observe(p.route.Table, h.Name(), kind, time.Since(txn.Now()))
	}
	return outcome.Response, err
}

// abandon counts a method until it returns.
func (p *partition) abandon(t *turn, returned <-chan struct{}) {
	count := func(n int32) {
		t.abandoned.Add(n)
		p.server.abandoned.Add(n)
	}
	count(1)
	p.turns.keep(t)
	go func() {
		defer p.turns.leave(t)
		defer count(-1)
		select {
		case <-returned:
		case <-p.server.ctx.Done():
		}
	}()
}
