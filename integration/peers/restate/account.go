package main

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"

	restate "github.com/restatedev/sdk-go"
)

// Account is the service of transfers. An account starts at nothing, and may be overdrawn.
type Account struct{}

// A Payment is the argument of a transfer.
type Payment struct {
	To     string `json:"to"`
	Amount int64  `json:"amount"`
}

// tally lets the benchmark see when all is credited, at no cost to Restate's server.
var tally struct {
	mu      sync.Mutex
	Credits int64     `json:"credits"`
	Last    time.Time `json:"last"`
}

// Transfer debits the account, and has the other credited by a one-way call.
func (Account) Transfer(ctx restate.ObjectContext, p Payment) error {
	if err := deposit(ctx, -p.Amount); err != nil {
		return err
	}
	restate.ObjectSend(ctx, "Account", p.To, "Credit").Send(p.Amount)
	return nil
}

// Credit adds to the balance.
func (Account) Credit(ctx restate.ObjectContext, amount int64) error {
	if err := deposit(ctx, amount); err != nil {
		return err
	}
	tally.mu.Lock()
	defer tally.mu.Unlock()
	tally.Credits, tally.Last = tally.Credits+1, time.Now()
	return nil
}

// Balance returns it.
func (Account) Balance(ctx restate.ObjectSharedContext, _ struct{}) (int64, error) {
	return restate.Get[int64](ctx, "balance")
}

func deposit(ctx restate.ObjectContext, amount int64) error {
	balance, err := restate.Get[int64](ctx, "balance")
	if err != nil {
		return err
	}
	restate.Set(ctx, "balance", balance+amount)
	return nil
}

func serveTally(w http.ResponseWriter, _ *http.Request) {
	tally.mu.Lock()
	defer tally.mu.Unlock()
	_ = json.NewEncoder(w).Encode(&tally) // The caller sees a reply that is cut short.
}
