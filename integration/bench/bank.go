package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/object"
)

const tallyEvery = 50 * time.Millisecond

// A bank is many accounts, ours or a peer's. It keeps its own books, to prove that each credit was made once.
type bank struct {
	transfer func(from string, p payment) error
	balance  func(key string) (int64, error)
	tally    func() (creditTally, error) // nil if a transfer is credited before it returns
	servers  []*process
	books    []atomic.Int64 // by account, what its balance has to be
}

func (t *trial) bankSize() int { return sized(t, 10_000, 256) }

// bank returns the accounts of a cluster whose herd on many regions has been made.
func (c *cluster) bank(ctx context.Context, t *trial, size int, programs []program) (*bank, error) {
	routes, err := c.routes(ctx, spreadCounters, t.manyRegions())
	if err != nil {
		return nil, err
	}
	keys := map[string]string{} // one on each server
	for _, r := range routes {
		keys[r.Server] = keyIn(r)
	}
	if len(keys) != len(programs) {
		return nil, fmt.Errorf("the accounts are on %s, not %d", counted(len(keys), "server"), len(programs))
	}
	b := &bank{transfer: c.paying(ctx, transfer), books: make([]atomic.Int64, size)}
	b.balance = func(key string) (int64, error) { return getBalance.Call(ctx, c.Client, key, struct{}{}) }
	b.tally = func() (all creditTally, _ error) {
		for _, key := range keys {
			one, err := getTally.Call(ctx, c.Client, key, struct{}{})
			if err != nil {
				return all, err
			}
			all = creditTally{all.Credits + one.Credits, later(all.Last, one.Last), later(all.Seen, one.Seen)}
		}
		return all, nil
	}
	for _, p := range programs {
		b.servers = append(b.servers, p.process)
	}
	return b, nil
}

func (c *cluster) paying(ctx context.Context, m object.Method[payment, struct{}]) func(string, payment) error {
	return func(from string, p payment) error { return second(m.Call(ctx, c.Client, from, p)) }
}

// openBank starts servers of objects on a store, and returns the same objects as accounts and as counters.
func (t *trial) openBank(ctx context.Context, zooKeeper, store string, servers int) (*fleet, *bank, *herd, error) {
	f, programs, err := t.objectFleet(ctx, zooKeeper, store, servers)
	if err != nil {
		return nil, nil, nil, err
	}
	h, err := f.fullHerd(ctx, t.bankSize(), t.manyRegions())
	if err != nil {
		return nil, nil, nil, err
	}
	b, err := f.bank(ctx, t, t.bankSize(), programs)
	return f, b, h, err
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (b *bank) anyAccount() int { return rand.IntN(len(b.books)) }

// book enters a payment from any other account. Amounts vary, so that a lost credit and a repeated one do not cancel out.
func (b *bank) book(to int) (from string, _ payment) {
	sender, amount := (to+1+rand.IntN(len(b.books)-1))%len(b.books), 1+rand.Int64N(1_000_000)
	b.books[sender].Add(-amount)
	b.books[to].Add(amount)
	return rowKey(sender), payment{rowKey(to), amount}
}

// turn has many callers make transfers.
func (b *bank) turn(ctx context.Context, t *trial, transfers int, to func() int) side {
	return b.untilCredited(ctx, t, transfers, func() error {
		return second(callers(manyCallers)(transfers, func(int) error { return b.transfer(b.book(to())) }))
	})
}

// untilCredited returns the side whose figure is credits a second, from the start of some work until the last of them has run.
func (b *bank) untilCredited(ctx context.Context, t *trial, credits int, work func() error) side {
	return func() (float64, error) {
		if b.tally == nil {
			took, err := timed(work)()
			return float64(credits) / took, err
		}
		before, err := b.tally()
		if err != nil {
			return 0, err
		}
		began := time.Now()
		if err := work(); err != nil {
			return 0, err
		}
		if err := b.awaitCredits(ctx, before.Credits+int64(credits)); err != nil {
			return 0, err
		}
		// A method may run twice for one message, so the count can be reached early. Only now is the last credit known.
		err = b.rest(ctx, t)
		after, tallyErr := b.tally()
		return float64(credits) / after.Last.Sub(began).Seconds(), cmp.Or(err, tallyErr)
	}
}

func (b *bank) awaitCredits(ctx context.Context, credits int64) error {
	return await(ctx, "the credits", tallyEvery, func() (bool, error) {
		now, err := b.tally()
		return now.Credits >= credits, err
	})
}

// rest waits until the servers have tidied up, which would otherwise slow the next side's turn.
func (b *bank) rest(ctx context.Context, t *trial) error {
	const marksLinger, glance, idleShare = time.Second, 100 * time.Millisecond, 0.25
	if err := sleep(ctx, sized(t, marksLinger, glance)); err != nil {
		return err
	}
	for _, p := range b.servers {
		err := await(ctx, p.name+" to rest", 0, func() (bool, error) {
			used, err := p.cpuDuring(func() error { return sleep(ctx, glance) })
			return used <= idleShare*glance.Seconds(), err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// audit fails unless each account has what the books say. So no money was made or lost.
func audit(banks ...*bank) error {
	for _, b := range banks {
		_, err := callers(manyCallers)(len(b.books), func(i int) error {
			balance, err := b.balance(rowKey(i))
			if want := b.books[i].Load(); err == nil && balance != want {
				return fmt.Errorf("account %s has %d, not %d", rowKey(i), balance, want)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) bankWork() string {
	return fmt.Sprintf("%d callers on %s in %s", manyCallers, counted(t.bankSize(), "account"), counted(t.manyRegions(), "region"))
}
