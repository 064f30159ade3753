package objects

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/ambient"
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
	request   *wire.CallRequest
	handler   *method.Handler // nil if this server lacks it
	id        string          // empty if the request has none, and needs none
	response  *wire.CallResponse
	admission admission
}

func (s service) Call(ctx context.Context, request *wire.CallRequest) (_ *wire.CallResponse, err error) {
	c, key := call{request: request}, string(request.GetTarget().GetKey())
	err = method.CheckCall(key, request.GetMethod(), string(request.GetIdempotencyKey()), request.GetArgument())
	if err == nil && !request.GetReadOnly() && (len(request.GetIdempotencyKey()) == 0 || len(request.GetRequestId()) > 0) {
		c.id, err = string(request.GetRequestId()), rows.CheckRequestID(request.GetRequestId())
	}
	if err == nil {
		c.partition, err = s.server.partition(ctx, request.GetTarget())
	}
	if err != nil {
		return nil, err
	}
	c.handler = s.server.config.Handlers.Find(c.route.Table, request.GetMethod())
	why := toRead
	if c.handler != nil && !c.handler.ReadOnly() {
		why = toWrite
	}
	if why == toWrite && request.GetReadOnly() {
		return nil, region.Errorf(region.ErrDenied, "method %s of %s writes, and this call may only read", request.GetMethod(), c.route.Table)
	}
	defer c.admission.end()
	if err := c.inTurn(ctx, key, why, func(t *turn) (decision, error) { return c.decide(ctx, t) }); err != nil {
		return nil, err
	}
	return c.response, nil
}

// decide looks for a receipt first: a newer server may have run a method that this one lacks.
func (c *call) decide(ctx context.Context, t *turn) (d decision, err error) {
	txn := t.begin(time.Now())
	txn.Outside, txn.Origin = true, method.Origin{RequestID: c.request.GetRequestId(), User: audit.User(ctx)}
	if c.response, err = c.recall(t, txn); c.response != nil || err != nil {
		return d, err
	}
	a := attempt{turn: t, handler: c.handler, txn: txn, argument: c.request.GetArgument(), again: c.request.GetUnanswered(), admission: &c.admission}
	switch config := &c.server.config; {
	case c.handler == nil:
		c.response = &wire.CallResponse{Error: rpc.WireError(config.Handlers.Unknown(config.Server, c.route.Table, c.request.GetMethod()))}
		return d, nil
	case c.handler.ReadOnly(): // Nothing comes of it once its caller has left.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.ctx, cancel)()
		c.response, err = c.run(ctx, ambient.With(ctx, &c.server.inTurn), a)
		return d, err
	}
	if c.response, err = c.run(ctx, tracing.Beneath(c.ctx, ctx), a); err != nil {
		return d, err
	}
	// A failure that leaves the idempotency key free gets a receipt too, under the request's id. Otherwise an attempt
	// that was delayed could succeed after this one's caller was told that nothing was done.
	if d, err = decided(t, txn); len(c.request.GetIdempotencyKey()) > 0 && method.Decides(c.response) {
		_, latest := c.server.clock.bounds()
		txn.Remember(c.request, c.response, latest)
	} else if c.id != "" {
		d.id, d.response = c.id, txn.Encode(c.response)
	}
	return d, err
}

func (c *call) recall(t *turn, txn *method.Txn) (*wire.CallResponse, error) {
	if c.request.GetReadOnly() {
		return nil, nil
	}
	if response, err := txn.Recall(c.request, c.handler); response != nil || err != nil || c.id == "" {
		return response, err
	}
	switch response, found, err := t.recall(c.id); {
	case found:
		return txn.Decode(response)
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
		stale, _ := timerOf(row, old)
		d.stale = []timer{stale}
	}
	return d, err
}
