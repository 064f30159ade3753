package objecttest

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	// Each fault befalls one in so many.
	oneDeliveryIn, oneTaskIn = 4, 2
	// The pauses after maxLosses come to 1.5 s, and each of the five attempts may be delayed by longestDelay.
	maxLosses    = 4
	longestDelay = time.Second
)

// Disrupt has deliveries lost, repeated and delayed from now on, and tasks run twice. The same seed brings the same faults.
//
// Each message still takes effect once, and in its pair's order. But its method may run more than once, other pairs
// may overtake it, and it may arrive up to ten seconds late by the fake's clock, after those ahead of it.
func (f *Fake) Disrupt(seed uint64) {
	f.advancing.Lock()
	defer f.advancing.Unlock()
	f.faults = rand.New(rand.NewPCG(seed, 0))
}

func (f *Fake) befalls(oneIn int) bool { return f.faults != nil && f.faults.IntN(oneIn) == 0 }

// afterDelay returns a time that is a little later.
func (f *Fake) afterDelay() int64 {
	return f.Now().UnixMicro() + 1 + f.faults.Int64N(longestDelay.Microseconds())
}

// deliver sends an object's oldest messages for one receiver.
func (f *Fake) deliver(j job) error {
	j.micros = 0
	messages, more, err := method.Outgoing(f.rows(j.table), j.key, j.rest)
	if len(messages) == 0 || messages[0].Due > f.Now().UnixMicro() || f.delayed(j) {
		return err
	}
	var to objectID
	to.table, to.key = objectrow.CutAddress(j.rest)
	sender := &wire.Sender{Table: j.table, Uid: routeOf(j.table).UID, Key: []byte(j.key), Calls: to.table}
	response, err := f.carry(to, method.Delivery(sender, messages))
	if err != nil {
		return err
	}
	if err := f.tidy(j.objectID, func(txn *method.Txn) error { return txn.Acknowledge(messages, response) }); err != nil {
		return err
	}
	switch {
	case response.GetError() != "": // The row that was postponed has brought its own job.
		return nil
	case more:
		f.plan(j, 0)
		return nil
	}
	return f.tidy(to, func(txn *method.Txn) error {
		_, err := txn.Forget(sender, messages[len(messages)-1].Number)
		return err
	})
}

// delayed reports whether a delivery has to wait, in which case its job is planned.
func (f *Fake) delayed(j job) bool {
	until, held := f.held[j]
	switch {
	case held && until <= f.Now().UnixMicro():
		delete(f.held, j)
	case !held && f.befalls(oneDeliveryIn):
		f.held[j] = f.afterDelay()
		f.plan(j, f.held[j])
	}
	_, held = f.held[j]
	return held
}

// carry takes the network's place.
func (f *Fake) carry(to objectID, request *wire.DeliverRequest) (*wire.DeliverResponse, error) {
	if f.tables[to.table] == nil {
		return &wire.DeliverResponse{Error: "no handler is for table " + to.table}, nil
	}
	if f.befalls(oneDeliveryIn) {
		f.plan(job{objectID: to, rest: objectrow.Numbered("", f.faults.Uint64()), late: request}, f.afterDelay())
	}
	mayLose := request.GetMessages()[0].GetAttempts() < maxLosses
	lost := &wire.DeliverResponse{Error: "the fake has lost the delivery, or its answer"}
	if mayLose && f.befalls(oneDeliveryIn) { // The receiver dies after its first method, before that is durable.
		first := &wire.DeliverRequest{Sender: request.GetSender(), Messages: request.GetMessages()[:1], Numbers: request.GetNumbers()[:1]}
		return lost, f.inTurn(context.Background(), to, func(ctx context.Context, txn *method.Txn) (bool, error) {
			_, err := txn.Receive(first, true, f.runner(ctx, to))
			return false, err
		})
	}
	response, err := f.receive(to, request, true)
	if mayLose && f.befalls(oneDeliveryIn) {
		return lost, err
	}
	return response, err
}

// receive takes a delivery until a message fails. How many fit in one turn goes by the real clock, so nothing else may
// come between those turns.
func (f *Fake) receive(to objectID, request *wire.DeliverRequest, recent bool) (*wire.DeliverResponse, error) {
	response := &wire.DeliverResponse{}
	for int(response.GetTaken()) < len(request.GetMessages()) && response.GetError() == "" && !response.GetStale() {
		err := f.inTurn(context.Background(), to, func(ctx context.Context, txn *method.Txn) (_ bool, err error) {
			response, err = txn.Receive(request, recent, f.runner(ctx, to))
			return true, err
		})
		if err != nil {
			return nil, err
		}
	}
	return response, nil
}
