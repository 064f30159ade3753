package main

import (
	"context"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/object"
)

// A payment is the argument of a transfer. Accounts start at nothing, and may be overdrawn.
type payment struct {
	To     string `json:"to"`
	Amount int64  `json:"amount"`
}

// A creditTally is what one process knows of the credits that it has run. Every process reads the same clock, so a
// turn can end at the time of its last credit, however seldom the tally is asked for.
type creditTally struct {
	Credits int64     `json:"credits"`
	Last    time.Time `json:"last"`
	// Seen is when a query showed the last credit that was watched.
	Seen time.Time `json:"seen"`
}

// Accounts share the table of addSpread, so that plain calls and transfers meet the same objects and regions.
var (
	// transfer debits an account, and sends the credit. transferWatched sends creditWatched instead.
	transfer        = object.NewMethod[payment, struct{}](spreadCounters, "transfer")
	transferWatched = object.NewMethod[payment, struct{}](spreadCounters, "transfer-watched")
	// donate sends a credit with no debit, so its object has no entry.
	donate = object.NewMethod[payment, struct{}](spreadCounters, "donate")
	// payAll transfers 1 to each of the first so many accounts.
	payAll = object.NewMethod[int, struct{}](spreadCounters, "pay-all")
	// payLater sets timersAnAccount timers, which credit the account with 1, 2, 3 and so on at a time.
	payLater = object.NewMethod[time.Time, struct{}](spreadCounters, "pay-later")

	credit        = object.NewMethod[int64, struct{}](spreadCounters, "credit")
	creditWatched = object.NewMethod[int64, struct{}](spreadCounters, "credit-watched")
	getBalance    = object.NewQuery[struct{}, int64](spreadCounters, "balance")
	// getTally returns that of the process that serves it.
	getTally = object.NewQuery[struct{}, creditTally](spreadCounters, "tally")

	credited struct {
		sync.Mutex
		creditTally
	}
)

const timersAnAccount = 100

var accountHandlers = []object.Handler{
	transfer.Handle(debitAndSend(credit)),
	transferWatched.Handle(debitAndSend(creditWatched)),
	donate.Handle(func(_ context.Context, o *object.Object, p payment) (struct{}, error) {
		credit.Send(o, p.To, p.Amount)
		return struct{}{}, nil
	}),
	payAll.Handle(func(_ context.Context, o *object.Object, accounts int) (struct{}, error) {
		deposit(o, -int64(accounts))
		for i := range accounts {
			credit.Send(o, rowKey(i), 1)
		}
		return struct{}{}, nil
	}),
	payLater.Handle(func(_ context.Context, o *object.Object, due time.Time) (struct{}, error) {
		for i := range timersAnAccount {
			credit.Send(o, o.Key(), int64(i+1), object.At(due), object.Named(rowKey(i)))
		}
		return struct{}{}, nil
	}),
	credit.Handle(func(_ context.Context, o *object.Object, amount int64) (struct{}, error) {
		deposit(o, amount)
		credited.Lock()
		defer credited.Unlock()
		credited.Credits, credited.Last = credited.Credits+1, time.Now()
		return struct{}{}, nil
	}),
	creditWatched.Handle(func(ctx context.Context, o *object.Object, amount int64) (struct{}, error) {
		go watch(context.WithoutCancel(ctx), o.Key(), deposit(o, amount))
		return struct{}{}, nil
	}),
	getBalance.Handle(func(_ context.Context, o *object.Object, _ struct{}) (int64, error) { return balanceOf(o).Get(), nil }),
	getTally.Handle(func(context.Context, *object.Object, struct{}) (creditTally, error) {
		credited.Lock()
		defer credited.Unlock()
		return credited.creditTally, nil
	}),
}

func balanceOf(o *object.Object) object.Entry[int64] { return object.Value[int64](o, "balance") }

func deposit(o *object.Object, amount int64) (balance int64) {
	balance = balanceOf(o).Get() + amount
	balanceOf(o).Set(balance)
	return balance
}

func debitAndSend(m object.Method[int64, struct{}]) func(context.Context, *object.Object, payment) (struct{}, error) {
	return func(_ context.Context, o *object.Object, p payment) (struct{}, error) {
		deposit(o, -p.Amount)
		m.Send(o, p.To, p.Amount)
		return struct{}{}, nil
	}
}

// watch notes when a query first shows a balance, which is then durable. It starts as the credit runs, so that
// no query competes with the delivery, and the first travels while the credit is being written.
func watch(ctx context.Context, key string, want int64) {
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	for ctx.Err() == nil {
		if balance, err := getBalance.Call(ctx, object.Client(ctx), key, struct{}{}); err == nil && balance == want {
			credited.Lock()
			credited.Seen = time.Now()
			credited.Unlock()
			return
		}
	}
}
