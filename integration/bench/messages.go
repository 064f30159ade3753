package main

import (
	"cmp"
	"context"
	"time"
)

// messages makes transfers, each of which is a call that sends a message.
func messages(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	if err := messagesOnOne(ctx, t, zooKeeper); err != nil {
		return err
	}
	return messagesOnThree(ctx, t, zooKeeper)
}

func messagesOnOne(ctx context.Context, t *trial, zooKeeper string) error {
	defer t.scope()()
	f, b, h, err := t.openBank(ctx, zooKeeper, t.newPath("store"), 1)
	if err != nil {
		return err
	}
	calls, accounts := sized(t, 15_000, 256), len(b.books)
	fanOut := b.untilCredited(ctx, t, accounts, func() error {
		for i := range b.books {
			b.books[i].Add(1)
		}
		payer := b.anyAccount()
		b.books[payer].Add(-int64(accounts))
		return second(payAll.Call(ctx, f.Client, rowKey(payer), accounts))
	})
	rates, err := interleave(sized(t, 3, 1),
		t.profiled("calls", h.turn(callers(manyCallers), calls)),
		t.profiled("transfers", b.turn(ctx, t, calls, b.anyAccount)),
		t.profiled("to one", b.turn(ctx, t, calls, func() int { return 0 })),
		t.profiled("fan-out", fanOut))
	if err != nil {
		return err
	}
	took, err := interleave(sized(t, 3, 1),
		t.profiled("idle", whenIdle(ctx, t, func() (float64, error) { return b.lag(ctx, f.paying(ctx, transferWatched)) })),
		whenIdle(ctx, t, timed(func() error { return h.call(b.anyAccount()) })))
	if err != nil {
		return err
	}
	if err := cmp.Or(audit(b), prove(h)); err != nil {
		return err
	}
	t.report(row{"transfers, until credited: " + t.bankWork(), perSecond, rates[1], rates[0], "plain calls", atLeast(0.35)})
	t.report(row{"transfers, until credited: all to one account", perSecond, rates[2], rates[1], "to any", atLeast(1)})
	t.report(row{"from the sender's reply until a query shows the credit, when idle", seconds, took[0], took[1], "a call", atMost(2)})
	t.report(row{"credits from one call that sends to " + counted(accounts, "account"), perSecond, rates[3], rates[1], "64 callers' transfers", atLeast(1)})
	return nil
}

// messagesOnThree has two deliveries in three cross the network.
func messagesOnThree(ctx context.Context, t *trial, zooKeeper string) error {
	defer t.scope()()
	_, b, h, err := t.openBank(ctx, zooKeeper, t.newPath("store"), regionServers)
	if err != nil {
		return err
	}
	calls := sized(t, 6000, 256)
	rates, err := interleave(sized(t, 3, 1), t.profiled("on three", b.turn(ctx, t, calls, b.anyAccount)), h.turn(callers(manyCallers), calls))
	if err != nil {
		return err
	}
	if err := cmp.Or(audit(b), prove(h)); err != nil {
		return err
	}
	t.report(row{"transfers on three servers, until credited: " + t.bankWork(), perSecond, rates[0], rates[1], "plain calls", target{}})
	return nil
}

// idlePause is much longer than a delivery takes.
const idlePause = 4 * time.Millisecond

// whenIdle returns the median of some samples. Each follows a pause, so that both sides pay for waking the server.
func whenIdle(ctx context.Context, t *trial, sample side) side {
	return func() (_ float64, err error) {
		took := make([]float64, sized(t, 60, 10))
		for i := 0; err == nil && i < len(took); i++ {
			if err = sleep(ctx, idlePause); err == nil {
				took[i], err = sample()
			}
		}
		return median(took), err
	}
}

// lag makes a transfer that is watched, and returns the seconds from its reply until its credit was seen.
func (b *bank) lag(ctx context.Context, pay func(string, payment) error) (float64, error) {
	began := time.Now()
	if err := pay(b.book(b.anyAccount())); err != nil {
		return 0, err
	}
	replied := time.Now()
	if err := sleep(ctx, idlePause); err != nil { // Asking sooner would compete with the delivery.
		return 0, err
	}
	var now creditTally
	err := await(ctx, "the credit", idlePause, func() (_ bool, err error) {
		now, err = b.tally()
		return now.Seen.After(began), err
	})
	return max(0, now.Seen.Sub(replied).Seconds()), err
}
