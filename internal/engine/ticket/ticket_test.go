package ticket

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/rootmeta/rootmeta/internal/wire"
)

func TestATicketIsRecentUntilItsPairIsForgotten(t *testing.T) {
	g, from := NewGate(), &wire.Sender{Key: []byte("a")}
	early, begun, good := g.Ticket(), g.Begin(), g.Ticket()
	other := NewGate()
	other.Begin()
	for what, ticket := range map[string]*wire.Ticket{"none": nil, "one from before the region": early, "another server's": other.Ticket()} {
		if g.Recent(ticket, begun, from, "b") {
			t.Errorf("%s is recent", what)
		}
	}
	if !g.Recent(good, begun, from, "b") {
		t.Error("a new ticket is not recent")
	}
	if g.Forget(from, "b"); g.Recent(good, begun, from, "b") || !g.Recent(g.Ticket(), begun, from, "b") {
		t.Error("a forget does not divide the tickets before it from those after")
	}
	refused := 0
	for i := range 100 {
		if !g.Recent(good, begun, from, strconv.Itoa(i)) {
			refused++
		}
	}
	if refused > 5 { // A few may share the slot.
		t.Errorf("%d of 100 other pairs are refused", refused)
	}
}

func TestAWalletTakesATicketOnlyOnceItsServerIsConfirmed(t *testing.T) {
	var w Wallet
	var confirmations int
	var dead error
	w.Confirm = func(context.Context) error {
		confirmations++
		return dead
	}
	add := func(process, count uint64) error {
		return w.Add(t.Context(), "s", &wire.Ticket{Process: process, Count: count})
	}
	expect := func(err error, count uint64, confirmed int) {
		t.Helper()
		if got := w.Tickets()["s"].GetCount(); !errors.Is(err, dead) || got != count || confirmations != confirmed {
			t.Fatalf("%v, with count %d after %d confirmations; want %v, %d and %d", err, got, confirmations, dead, count, confirmed)
		}
	}
	expect(add(1, 5), 5, 1)
	before := w.Tickets()
	expect(add(1, 4), 5, 1)
	expect(add(1, 6), 6, 2)
	expect(add(3, 1), 1, 3) // The server has started again.
	dead = errors.New("declared dead")
	expect(add(3, 9), 1, 4)
	if before["s"].GetCount() != 5 {
		t.Error("tickets that were taken before a read have changed since")
	}
}

func TestAWalletIsBounded(t *testing.T) {
	w, full := Wallet{Confirm: func(context.Context) error { return nil }}, map[string]*wire.Ticket{}
	for i := range maxServers {
		full[strconv.Itoa(i)] = &wire.Ticket{Process: 1}
	}
	w.tickets.Store(&full)
	if err := w.Add(t.Context(), "new", &wire.Ticket{Process: 1}); err != nil || len(w.Tickets()) > maxServers || w.Tickets()["new"] == nil {
		t.Errorf("it has %d tickets, and the new one is %v: %v", len(w.Tickets()), w.Tickets()["new"], err)
	}
}
