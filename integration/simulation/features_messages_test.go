package simulation

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// messages runs a bank on three servers. Its tables begin on different ones.
func messages(r *run) func() {
	servers := []string{"bank-a:1", "bank-b:1", "bank-c:1"}
	for _, address := range servers {
		r.runProgram(r.client, address, storm.BankHandlers()...)
	}
	for i, name := range storm.BankTables {
		r.did(r.admin.Move(r.ctx, name, "", servers[i]))
		r.tables = append(r.tables, name)
		r.shapers = append(r.shapers, &storm.Shaper{Client: r.client, Table: name, Group: storm.BankTables[0], Keys: storm.BankKeys, Random: r.dice("shaper")})
	}
	r.targets = servers
	echoing, bank := r.echoDeliveries(), &storm.Bank{OneClock: true}
	order := func(c *client.Client, random *rand.Rand) error {
		if err := bank.Step(r.ctx, c, random); err != nil && !parked(err) {
			return err
		}
		return nil
	}
	r.repeat("customer", 200*time.Millisecond, order)
	r.repeat("customers", 3*time.Second, func(c *client.Client, random *rand.Rand) error {
		together(random, func(random *rand.Rand) {
			if err := order(c, random); err != nil {
				r.t.Errorf("customers: %v", err)
			}
		})
		return nil
	})
	time.Sleep(time.Second) // The first fault is to find something pending.
	return func() {
		r.must(bank.Verify(r.ctx, r.client))
		r.until("the last late delivery", func() bool { return echoing.Load() == 0 })
		r.must(bank.Verify(r.ctx, r.client))
	}
}

// echoDeliveries has some deliveries come again in any weather, and most of those after their marks have been forgotten.
// It returns the count of those that are on their way.
func (r *run) echoDeliveries() *atomic.Int64 {
	var echoing atomic.Int64
	r.tapMessages(func(m message) error {
		if _, is := m.request.(*wire.DeliverRequest); !is || m.reply != nil {
			return nil
		}
		request, err := proto.Marshal(m.request)
		if dice := r.dice("echo", m.from.address, m.to.address); err == nil && dice.IntN(3) == 0 {
			echoing.Add(1)
			r.carry(func() {
				defer echoing.Add(-1)
				_, _ = r.deliver(r.ctx, time.Duration(dice.Int64N(int64(longestDelay))), m.to, wire.Objects_Deliver_FullMethodName, request)
			})
		}
		return err
	})
	return &echoing
}
