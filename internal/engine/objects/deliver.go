package objects

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// deliver is a [step], which sends an object's oldest messages for one receiver. It takes the sender's turn only to remove them.
func (p *partition) deliver(job timer) (done bool, nextMicros int64, err error) {
	s := p.server
	tickets := s.wallet.Tickets() // This must come before the read: see package ticket.
	var messages []method.Posted
	var more bool
	err = p.readDurable(job.key, func(rows method.Rows) (err error) {
		messages, more, err = method.Outgoing(rows, job.key, job.rest)
		return err
	})
	if err != nil || len(messages) == 0 {
		return true, 0, err
	}
	oldest := messages[0]
	if oldest.Waits(time.Now()) {
		return false, oldest.Due, nil
	}
	table, key := objectrow.CutAddress(job.rest)
	request := method.Delivery(&wire.Sender{Table: p.route.Table, Uid: p.route.UID, Key: []byte(job.key), Calls: table}, messages)
	request.Unanswered = oldest.GetAttempts() > 0 || p.overdue(oldest.Message)
	response, server, err := s.send(tracing.Resume(p.ctx, oldest.GetTrace()), key, request, tickets)
	switch {
	case p.ctx.Err() != nil:
		return false, 0, p.ctx.Err()
	case err != nil:
		response = &wire.DeliverResponse{Error: err.Error()}
	case response.GetStale():
		return false, 0, s.wallet.Add(p.ctx, server, response.GetTicket())
	}
	taken := min(int(response.GetTaken()), len(messages))
	for _, m := range messages[:taken] {
		p.tried(m.Message, true)
	}
	if response.GetError() != "" && taken < len(messages) {
		p.tried(messages[taken].Message, false)
	}
	if err := p.tidy(p.ctx, job.key, func(txn *method.Txn) error { return txn.Acknowledge(messages, response) }); err != nil {
		return false, 0, err
	}
	if taken > 0 { // Only now is it durable that they will not be sent again.
		s.spend(p.ctx, spentMark{sender: request.GetSender(), receiver: key, upTo: messages[taken-1].Number, takenAt: request.GetTarget().GetEpoch()})
	}
	return !more && taken == len(messages), 0, nil
}

// send makes a delivery, and says which server has answered.
func (s *Server) send(ctx context.Context, key string, request *wire.DeliverRequest, tickets map[string]*wire.Ticket) (response *wire.DeliverResponse, server string, err error) {
	table := s.config.Client.Session().Table(request.GetSender().GetCalls())
	err = table.Deliver(ctx, key, func(ctx context.Context, r region.Route, owner wire.ObjectsClient) (err error) {
		server, request.Target, request.Ticket = r.Server, rpc.Target(r, key), tickets[r.Server]
		if server == s.config.Server {
			response, err = service{server: s}.Deliver(ctx, request)
		} else {
			response, err = owner.Deliver(ctx, request)
		}
		request.Unanswered = request.GetUnanswered() || session.MayHaveWritten(err)
		return err
	})
	return response, server, err
}

func (s service) Deliver(ctx context.Context, request *wire.DeliverRequest) (response *wire.DeliverResponse, err error) {
	key, from, gate := string(request.GetTarget().GetKey()), request.GetSender(), s.server.gate
	if err := checkDelivery(key, request); err != nil {
		return nil, err
	}
	p, err := s.server.partition(ctx, request.GetTarget())
	if err != nil {
		return nil, err
	}
	var last admission
	defer last.end()
	response = &wire.DeliverResponse{}
	err = p.inTurn(ctx, key, toWrite, func(t *turn) (_ decision, err error) {
		txn := t.begin(time.Now())
		if request.GetForget() > 0 {
			if request.GetTakenAt() <= t.basis.DroppedAt() {
				return decision{}, nil
			}
			forgotten, err := txn.Forget(from, request.GetForget())
			if forgotten {
				gate.Forget(from, key)
			}
			return written(txn), err
		}
		if p.begun.Load() == 0 { // The region has been claimed by now.
			p.begun.CompareAndSwap(0, gate.Begin())
		}
		recent := gate.Recent(request.GetTicket(), p.begun.Load(), from, key)
		response, err = txn.Receive(request, recent, p.runner(ctx, t, &last, func(*wire.Message) bool { return request.GetUnanswered() }))
		if err != nil || txn.Rows().Writes.Len() == 0 {
			return decision{}, err
		}
		return decided(t, txn)
	})
	if err != nil {
		return nil, err
	}
	response.Ticket = gate.Ticket()
	return response, nil
}

func checkDelivery(key string, request *wire.DeliverRequest) error {
	if len(request.GetNumbers()) != len(request.GetMessages()) || request.GetSender().GetUid() == "" {
		return region.Errorf(region.ErrInvalid, "a delivery needs a sender, and a number for each message")
	}
	for _, m := range request.GetMessages() {
		if err := method.CheckCall(key, m.GetMethod(), "", m.GetArgument()); err != nil {
			return err
		}
	}
	return nil
}
