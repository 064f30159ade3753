// Bank keeps accounts that pay each other. No money is made or lost, whatever is killed meanwhile.
//
//	go run . standalone
//	rootmeta call account ann deposit 100
//	rootmeta call account ann transfer '{"to": "bob", "amount": 30}'
//	rootmeta call account bob balance
package main

import (
	"context"
	"math"
	"time"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/server"
)

const longest = 365 * 24 * time.Hour

// An Order asks for a transfer. The money leaves at once, and arrives after the delay, if there is one.
type Order struct {
	To          string `json:"to"`
	Amount      int64  `json:"amount"`
	AfterMillis int64  `json:"after_ms,omitempty"`
}

// A Payment is money on its way.
type Payment struct {
	From   string `json:"from"`
	Amount int64  `json:"amount"`
}

var (
	Deposit  = object.NewMethod[int64, int64]("account", "deposit")
	Transfer = object.NewMethod[Order, int64]("account", "transfer")
	Credit   = object.NewMethod[Payment, struct{}]("account", "credit")
	Balance  = object.NewQuery[struct{}, int64]("account", "balance")

	ErrAmount    = &object.Error{Code: "bad_amount", Message: "the amount must be above zero"}
	ErrDelay     = &object.Error{Code: "bad_delay", Message: "after_ms must be from zero to a year"}
	ErrOverdrawn = &object.Error{Code: "overdrawn", Message: "the account does not have that much"}
	ErrFull      = &object.Error{Code: "full", Message: "the account cannot hold that much"}
)

func funds(o *object.Object) object.Entry[int64] { return object.Value[int64](o, "balance") }

func deposit(_ context.Context, o *object.Object, amount int64) (int64, error) {
	held := funds(o).Get()
	switch {
	case amount <= 0:
		return 0, ErrAmount
	case amount > math.MaxInt64-held:
		return 0, ErrFull
	}
	funds(o).Set(held + amount)
	return held + amount, nil
}

func transfer(_ context.Context, o *object.Object, order Order) (int64, error) {
	held := funds(o).Get()
	switch {
	case order.Amount <= 0:
		return 0, ErrAmount
	case order.AfterMillis < 0 || order.AfterMillis > longest.Milliseconds():
		return 0, ErrDelay
	case order.Amount > held:
		return 0, ErrOverdrawn
	}
	var when []object.SendOption
	if order.AfterMillis > 0 {
		when = append(when, object.After(time.Duration(order.AfterMillis)*time.Millisecond))
	}
	funds(o).Set(held - order.Amount)
	Credit.Send(o, order.To, Payment{From: o.Key(), Amount: order.Amount}, when...)
	return held - order.Amount, nil
}

// credit sends back what the account cannot hold. If the payer is full by then too, that deposit is kept as failed.
func credit(ctx context.Context, o *object.Object, p Payment) (struct{}, error) {
	if p.Amount > math.MaxInt64-funds(o).Get() {
		Deposit.Send(o, p.From, p.Amount)
		return struct{}{}, nil
	}
	_, err := deposit(ctx, o, p.Amount)
	return struct{}{}, err
}

func balance(_ context.Context, o *object.Object, _ struct{}) (int64, error) {
	return funds(o).Get(), nil
}

var handlers = []object.Handler{
	Deposit.Handle(deposit), Transfer.Handle(transfer), Credit.Handle(credit), Balance.Handle(balance),
}

func main() { server.Main(handlers...) }
