package storm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A Bank has accounts in two tables pay each other by messages, timers and tasks. It is safe for concurrent use.
type Bank struct {
	// OneClock says that no server's wall clock is ever wrong.
	OneClock bool

	orders atomic.Int64
}

// Orders returns how many steps have been taken.
func (b *Bank) Orders() int64 { return b.orders.Load() }

// Step gives one account a random order. Whether an order that fails took effect does not matter to [Bank.Verify].
func (b *Bank) Step(ctx context.Context, c *client.Client, random *rand.Rand) error {
	const longestDelay = 2 * time.Second
	actions := []action{payNow, payNow, payNow, payNow, payLater, hold, hold, release, clearing}
	t := transfer{
		Action: actions[random.IntN(len(actions))], From: accountID(random.IntN(accounts)), To: accountID(random.IntN(accounts)),
		Amount: 1 + random.IntN(1000), Count: 1 + random.IntN(3), Then: random.IntN(2) == 0, Refuse: random.IntN(6) == 0, OneClock: b.OneClock,
	}
	if t.Action == hold || t.Action == release { // Few accounts have these, so that they meet.
		t.From, t.Name = t.From%accountID(len(BankTables)), fmt.Sprint(random.IntN(2))
	}
	if t.Action != payNow || random.IntN(6) == 0 {
		t.Due = time.Now().Add(time.Duration(random.Int64N(int64(longestDelay))))
	}
	b.orders.Add(1)
	_, err := t.From.teller().order.Call(ctx, c, t.From.key(), t)
	return err
}

// Verify is for when no step is in flight. It waits until nothing is pending and the books balance, and returns an
// error if they never do, or as soon as an account has seen a promise broken.
func (b *Bank) Verify(ctx context.Context, c *client.Client) error {
	const patience = 2 * time.Minute
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		var books [accounts]account
		for id := range accountID(accounts) {
			var err error
			if books[id], err = id.teller().read.Call(ctx, c, id.key(), struct{}{}); err != nil {
				return err
			} else if broken := books[id].Broken; len(broken) > 0 {
				return fmt.Errorf("account %v: %q", id, broken)
			}
		}
		pending, failed, err := countMessages(ctx, c)
		if err != nil {
			return err
		}
		if err := errors.Join(append(pending, balance(&books, failed))...); err == nil {
			return nil
		} else if time.Now().After(deadline) {
			return fmt.Errorf("%v after the last order: %w", patience, err)
		}
	}
}

// balance returns what is amiss, if the accounts have come to rest with so many failed messages.
func balance(books *[accounts]account, failed int) (err error) {
	total, abandoned := 0, 0
	for from := range accountID(accounts) {
		a := &books[from]
		if total, abandoned = total+a.Balance, abandoned+a.Abandoned; len(a.Awaited)+len(a.Holds) > 0 {
			err = errors.Join(err, fmt.Errorf("%v still waits for the results %v and the timers %+v", from, a.Awaited, a.Holds))
		}
		for to := range accountID(accounts) {
			if sent, received := a.Sent[to], books[to].Received[from]; sent != received {
				err = errors.Join(err, fmt.Errorf("%v has sent %+v to %v, which has received %+v", from, sent, to, received))
			}
		}
	}
	if total != 0 {
		err = errors.Join(err, fmt.Errorf("the balances add up to %d", total))
	}
	if failed != abandoned {
		err = errors.Join(err, fmt.Errorf("%d messages are kept as failed, and %d were refused", failed, abandoned))
	}
	return err
}

// countMessages goes by the rows as they are stored. It has an error for each that is there only while something is pending.
func countMessages(ctx context.Context, c *client.Client) (pending []error, failed int, _ error) {
	for _, table := range BankTables {
		for row, err := range c.Session().Table(table).Scan(ctx, session.Scan{Show: wire.ScanRequest_SHOW_STORED}) {
			if err != nil {
				return nil, 0, err
			}
			switch key, part, _ := objectrow.Split(string(row.GetKey())); {
			case part == objectrow.Failed:
				failed++
			case part.HoldsMessages():
				p, err := method.Decode(string(row.GetKey()), string(row.GetColumns()[0].GetValue()))
				pending = append(pending, err, fmt.Errorf("%s %q has pending, for %v: %v", table, key, time.UnixMicro(p.Due), p.Message))
			case part == objectrow.Name, part == objectrow.Backlog:
				pending = append(pending, fmt.Errorf("%s %q still has the row %q", table, key, row.GetKey()))
			}
		}
	}
	return pending, failed, nil
}
